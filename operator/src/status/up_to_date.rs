//! `UpToDate`: the pods are as the spec asks.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::ResourceExt;

use super::{Verdict, unmet};

/// A shard after its StatefulSet has been applied.
pub struct AppliedShard {
    pub stateful_set: Arc<StatefulSet>,
    /// Why it has more pods than the spec asks for.
    pub held: Option<String>,
}

pub fn judge(shards: &[AppliedShard]) -> Verdict {
    if let Some(why) = shards.iter().find_map(|shard| shard.held.as_ref()) {
        return unmet("ScaleDownHeld", why);
    }
    shards.iter().try_for_each(|shard| pods_match(&shard.stateful_set))
}

fn pods_match(set: &StatefulSet) -> Verdict {
    let name = set.name_any();
    let wanted = set.spec.as_ref().and_then(|spec| spec.replicas);
    let status = set.status.as_ref().filter(|s| s.observed_generation == set.metadata.generation);
    match status.filter(|status| Some(status.replicas) == wanted) {
        None => unmet("Scaling", format!("StatefulSet {name} is adding or removing pods")),
        Some(status) if status.updated_replicas != wanted => unmet(
            "PodsOutdated",
            format!(
                "pods of StatefulSet {name} have an earlier memory size or image; \
                 delete them one at a time, each when the cluster is Ready"
            ),
        ),
        Some(_) => Ok(()),
    }
}
