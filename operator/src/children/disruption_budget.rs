//! A shard's PodDisruptionBudget.

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ringcache_control::ShardId;

use super::matching;
use crate::cluster::Cluster;

/// A replica is ready only while it could be promoted, so a drain waits for each sync before it goes on.
pub fn build(cluster: &Cluster, shard: ShardId) -> PodDisruptionBudget {
    PodDisruptionBudget {
        metadata: cluster.child_metadata(cluster.shard_name(shard)),
        spec: Some(PodDisruptionBudgetSpec {
            selector: Some(matching(cluster.shard_selector(shard))),
            max_unavailable: Some(IntOrString::Int(1)),
            ..Default::default()
        }),
        status: None,
    }
}
