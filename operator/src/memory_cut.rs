//! Whether a cut in `memory` has to wait, since the keys would not fit.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use ringcache_control::planner::Shortfall;
use ringcache_control::{ShardView, View, memory};

use crate::children::stateful_set::memory_bytes_of;
use crate::cluster::Cluster;

/// Why the pods keep more memory than the spec asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Hold {
    WouldEvict(Shortfall),
    /// It is not known yet what each shard will hold.
    Unsure,
}

/// The memory for the templates. A cut stays out of them until it fits, or any pod that is made
/// again meanwhile would evict.
pub fn memory_bytes(
    cluster: &Cluster,
    sets: &[Arc<StatefulSet>],
    view: &View,
) -> (u64, Option<Hold>) {
    // A size that no primary has come to use, such as one that cannot be scheduled, is not kept.
    let used = holders(view).map(|shard| shard.memory_bytes).collect::<Option<Vec<_>>>();
    let used = used.and_then(|sizes| sizes.into_iter().max()).unwrap_or(u64::MAX);
    let templates = sets.iter().filter_map(|it| memory_bytes_of(it));
    let (wanted, present) = (cluster.memory_bytes, templates.min().map(|least| least.min(used)));
    let hold = present.filter(|&present| wanted < present).zip(hold(cluster, view));
    hold.map_or((wanted, None), |(present, hold)| (present, Some(hold)))
}

fn holders(view: &View) -> impl Iterator<Item = &ShardView> {
    view.shards.iter().filter(|shard| shard.slots > 0)
}

fn hold(cluster: &Cluster, view: &View) -> Option<Hold> {
    if cluster.spec.allows_eviction || view.informed && view.epoch.is_none() {
        return None;
    }
    let is_settled =
        view.informed && view.spec.as_ref() == Some(&cluster.spec) && view.fleet.slots_to_move == 0;
    let shrinks =
        |shard: &&ShardView| shard.memory_bytes.is_none_or(|it| it > cluster.memory_bytes);
    let held = holders(view).filter(shrinks).map(|shard| shard.data_bytes.0);
    let Some(held) = held.collect::<Option<Vec<_>>>().filter(|_| is_settled) else {
        return Some(Hold::Unsure);
    };
    let (needed_bytes, capacity_bytes) =
        (held.into_iter().max()?, memory::capacity_bytes(cluster.memory_bytes));
    (needed_bytes > capacity_bytes)
        .then_some(Hold::WouldEvict(Shortfall { needed_bytes, capacity_bytes }))
}
