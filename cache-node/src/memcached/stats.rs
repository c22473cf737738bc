//! `stats`, about the node that the client reached.

use ringcache_store::Space;

use crate::commands::Call;

/// Clients choose their commands by this.
pub const VERSION: &str = "1.6.18";

/// `None` if memcached has no such group. There are no slabs, so theirs are empty.
pub fn of_group(call: &mut Call, group: &[u8]) -> Option<Vec<(&'static str, String)>> {
    let (node, stats) = (call.worker.node, call.store.stats());
    let limit = node.store.budget().limit() as u64;
    let numbers = match group {
        b"" => vec![
            ("pid", std::process::id().into()),
            ("uptime", node.started.elapsed().as_secs()),
            ("time", call.store.now() / 1000),
            ("pointer_size", usize::BITS.into()),
            ("max_connections", node.limits.connections as u64),
            ("curr_connections", node.clients.count() as u64),
            ("total_connections", node.total(|worker| &worker.accepted_connections)),
            ("rejected_connections", node.total(|worker| &worker.rejected_connections)),
            ("cmd_get", stats.hits + stats.misses),
            ("get_hits", stats.hits),
            ("get_misses", stats.misses),
            ("limit_maxbytes", limit),
            ("threads", node.workers.len() as u64),
            ("bytes", stats.item_bytes as u64),
            ("curr_items", call.store.key_counts(Space::FIRST).0),
            ("evictions", stats.evicted),
            ("reclaimed", stats.expired),
        ],
        b"settings" => vec![
            ("maxbytes", limit),
            ("maxconns", node.limits.connections as u64),
            ("item_size_max", node.limits.value_bytes() as u64),
        ],
        b"items" | b"slabs" | b"sizes" => Vec::new(),
        _ => return None,
    };
    let version = group.is_empty().then(|| ("version", VERSION.into()));
    Some(
        numbers
            .into_iter()
            .map(|(name, number)| (name, number.to_string()))
            .chain(version)
            .collect(),
    )
}
