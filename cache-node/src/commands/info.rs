//! `INFO`, about the node that the client reached.

use ringcache_control::admin::Holding;
use ringcache_store::Space;

use super::cluster::node_id;
use super::{COMMANDS, Call, Error, is_word};
use crate::session::Port;

/// Clients choose their commands by this.
pub const REDIS_VERSION: &str = "7.2.4";

struct Stats {
    store: ringcache_store::Stats,
    /// All the keys of each, and those with an expiry.
    databases: Vec<(u64, u64)>,
}

type Section = fn(&Call, &Stats) -> Vec<String>;

const SECTIONS: [(&str, Section); 9] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", |_, _| vec!["loading:0".into(), "aof_enabled:0".into()]),
    ("Stats", stats),
    ("Replication", replication),
    ("Commandstats", command_stats),
    ("Cluster", |call, _| {
        vec![format!("cluster_enabled:{}", u8::from(call.session.port == Port::Cluster))]
    }),
    ("Keyspace", keyspace),
];

pub fn info(call: &mut Call) -> Result<(), Error> {
    let asks_for = |name: &str| call.args.from(1).any(|word| is_word(word, name));
    let all = asks_for("all") || asks_for("everything");
    let usual = call.args.len() == 1 || asks_for("default");
    let wanted =
        |title: &str| all || asks_for(&title.to_lowercase()) || (usual && title != "Commandstats");
    let databases = Space::databases().map(|space| call.store.key_counts(space)).collect();
    let stats = Stats { store: call.store.stats(), databases };
    let sections = SECTIONS.iter().filter(|(title, _)| wanted(title)).map(|(title, lines)| {
        lines(call, &stats).iter().fold(format!("# {title}\r\n"), |text, line| text + line + "\r\n")
    });
    let text = sections.collect::<Vec<_>>().join("\r\n");
    call.reply.text(&text);
    Ok(())
}

/// On the plain port every node takes writes, and clients would not send them to a replica.
pub fn mode_and_role(call: &Call) -> (&'static str, &'static str) {
    match (call.session.port, call.routes.source()) {
        (Port::Cluster, Some(_)) => ("cluster", "slave"),
        (Port::Cluster, None) => ("cluster", "master"),
        _ => ("standalone", "master"),
    }
}

fn server(call: &Call, _: &Stats) -> Vec<String> {
    vec![
        format!("redis_version:{REDIS_VERSION}"),
        format!("redis_mode:{}", mode_and_role(call).0),
        format!("ringcache_version:{}", env!("CARGO_PKG_VERSION")),
        format!("ringcache_node:{}", call.worker.node.settings.name.escape_debug()),
        format!("ringcache_workers:{}", call.worker.node.workers.len()),
        format!("arch_bits:{}", usize::BITS),
        format!("process_id:{}", std::process::id()),
        format!("run_id:{}", node_id(call.worker.node.boot)),
        format!("uptime_in_seconds:{}", call.worker.node.started.elapsed().as_secs()),
    ]
}

fn clients(call: &Call, _: &Stats) -> Vec<String> {
    vec![
        format!("connected_clients:{}", call.worker.node.clients.count()),
        format!("maxclients:{}", call.worker.node.limits.connections),
    ]
}

fn memory(call: &Call, stats: &Stats) -> Vec<String> {
    let budget = call.worker.node.store.budget();
    vec![
        format!("used_memory:{}", budget.used()),
        format!("used_memory_dataset:{}", stats.store.item_bytes),
        format!("used_memory_index:{}", stats.store.index_bytes),
        format!("maxmemory:{}", budget.limit()),
        format!("maxmemory_policy:{}", call.worker.node.settings.maxmemory_policy()),
        format!("number_of_cached_scripts:{}", call.worker.node.scripts.count()),
    ]
}

fn stats(call: &Call, stats: &Stats) -> Vec<String> {
    let node = call.worker.node;
    let commands: u64 =
        (0..COMMANDS.len()).map(|index| node.total(|worker| &worker.calls[index])).sum();
    vec![
        format!("total_connections_received:{}", node.total(|worker| &worker.accepted_connections)),
        format!("rejected_connections:{}", node.total(|worker| &worker.rejected_connections)),
        format!("total_commands_processed:{commands}"),
        format!("total_commands_forwarded:{}", node.total(|worker| &worker.forwarded)),
        format!("sync_full:{}", node.total(|worker| &worker.full_syncs)),
        format!("sync_partial_ok:{}", node.total(|worker| &worker.resumed_syncs)),
        format!("expired_keys:{}", stats.store.expired),
        format!("evicted_keys:{}", stats.store.evicted),
        format!("keyspace_hits:{}", stats.store.hits),
        format!("keyspace_misses:{}", stats.store.misses),
    ]
}

fn replication(call: &Call, _: &Stats) -> Vec<String> {
    let role = mode_and_role(call).1;
    let (offset, connected) = match call.worker.node.status().holding {
        Holding::Original { offset } => (offset, true),
        Holding::Whole { offset, connected, .. } => (offset, connected),
        Holding::Nothing | Holding::Partial { .. } => (0, false),
    };
    let mut lines = vec![format!("role:{role}")];
    if let Some(primary) = call.routes.source().filter(|_| role == "slave") {
        lines.push(format!("master_host:{}", primary.client.host));
        lines.push(format!("master_port:{}", primary.client.port));
        lines.push(format!("master_link_status:{}", if connected { "up" } else { "down" }));
    }
    // A client of the plain port would look for replicas that it cannot use.
    let replicas = if call.session.port == Port::Cluster {
        call.worker.node.backlog.replica_lags().len()
    } else {
        0
    };
    lines.extend([format!("connected_slaves:{replicas}"), format!("master_repl_offset:{offset}")]);
    lines
}

fn command_stats(call: &Call, _: &Stats) -> Vec<String> {
    let line = |(index, command): (usize, &super::Command)| {
        let calls = call.worker.node.total(|worker| &worker.calls[index]);
        let failed = call.worker.node.total(|worker| &worker.failed_calls[index]);
        (calls > 0).then(|| format!("cmdstat_{}:calls={calls},failed_calls={failed}", command.name))
    };
    COMMANDS.iter().enumerate().filter_map(line).collect()
}

fn keyspace(_: &Call, stats: &Stats) -> Vec<String> {
    // Parsers expect `avg_ttl`, and Redis too gives 0 until it has an estimate.
    let used = stats.databases.iter().enumerate().filter(|(_, (keys, _))| *keys > 0);
    used.map(|(db, (keys, expiring))| format!("db{db}:keys={keys},expires={expiring},avg_ttl=0"))
        .collect()
}
