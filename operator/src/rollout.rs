//! Which template the pods should have, and which of them do not.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringcache_control::View;

use crate::children::stateful_set::revision_in;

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
