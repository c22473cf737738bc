//! Which template the pods should have, and which of them do not.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringcache_control::planner::Shortfall;
use ringcache_control::{ShardView, View, memory};

use crate::children::stateful_set::{memory_bytes_of, revision_in};
use crate::cluster::Cluster;

/// Why the pods keep more memory than the spec asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Hold {
    WouldEvict(Shortfall),
    /// It is not known yet what each shard will hold.
    Unsure,
}

/// What a pod would get if it were made now. `None` while the StatefulSets differ in that.
pub fn revision_in_force(sets: &[Arc<StatefulSet>]) -> Option<&str> {
    let mut revisions = sets.iter().map(|set| {
        let is_seen = set.status.as_ref()?.observed_generation == set.metadata.generation;
        revision_in(set.spec.as_ref()?.template.metadata.as_ref()?).filter(|_| is_seen)
    });
    let first = revisions.next()?;
    first.filter(|_| revisions.all(|revision| revision == first))
}

pub fn is_outdated(pod: &Pod, revision: &str) -> bool {
    revision_in(&pod.metadata) != Some(revision)
}

/// Those that the planner has released, and those that it cannot see since they have no address.
pub fn due<'a>(pods: &'a [Arc<Pod>], sets: &[Arc<StatefulSet>], view: &View) -> Vec<&'a Pod> {
    let Some(revision) = revision_in_force(sets) else { return Vec::new() };
    let is_due = |pod: &&Pod| {
        let has_address = pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some());
        is_outdated(pod, revision)
            && pod.metadata.deletion_timestamp.is_none()
            && (!has_address || view.fleet.restarts.contains(&pod.name_any()))
    };
    pods.iter().map(Arc::as_ref).filter(is_due).collect()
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
