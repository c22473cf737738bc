//! `Progressing` and `Degraded`: what is being changed, and what is missing meanwhile.

use ringcache_control::View;

use super::Finding;
use crate::cluster::Cluster;
use crate::memory_cut::Hold;

/// How the pods stand to the spec, once the children have been applied.
pub struct Pods {
    pub present: usize,
    pub outdated: usize,
    pub hold: Option<Hold>,
}

/// Also gives a few words for `kubectl get`.
pub fn progressing(cluster: &Cluster, view: &View, pods: &Pods) -> (Finding, String) {
    let under_way =
        |reason, message: String| (Finding::new(true, reason, message.clone()), message);
    let held = |what, shortfall| {
        let message = format!(
            "{what} waits, because {shortfall}; set spec.resize.allowEviction to true to go ahead and evict"
        );
        (Finding::new(false, "WouldEvict", message), "held: would evict".to_owned())
    };
    let (spec, fleet) = (&cluster.spec, &view.fleet);
    let wanted = usize::from(spec.shards) * usize::from(spec.replicas + 1);
    match (&pods.hold, fleet.shortfall) {
        _ if cluster.declared.paused => {
            (Finding::new(false, "Paused", "spec.paused is true"), "paused".into())
        }
        _ if view.epoch.is_none() => under_way("Starting", "forming".into()),
        _ if view.spec.as_ref() != Some(spec) => under_way("Scaling", "planning".into()),
        (_, None) if fleet.slots_to_move > 0 => {
            under_way("MovingSlots", format!("{} slots to move", fleet.slots_to_move))
        }
        _ if pods.outdated > 0 => {
            under_way("RollingOut", format!("{} pods to replace", pods.outdated))
        }
        (_, Some(shortfall)) => held("the move of slots", shortfall.0),
        (Some(Hold::WouldEvict(shortfall)), _) => held("the cut in memory", *shortfall),
        (Some(Hold::Unsure), _) => under_way("RollingOut", "measuring the shards".into()),
        _ if pods.present > wanted => {
            under_way("Scaling", format!("{} pods to remove", pods.present - wanted))
        }
        _ if pods.present < wanted => {
            under_way("Scaling", format!("{} pods to add", wanted - pods.present))
        }
        _ => (Finding::new(false, "Done", ""), String::new()),
    }
}

pub fn degraded(cluster: &Cluster, view: &View) -> Finding {
    let wanted = usize::from(cluster.spec.replicas);
    let mut shards = view.shards.iter().enumerate().filter(|(_, shard)| shard.slots > 0);
    if let Some((id, shard)) = shards.clone().find(|(_, shard)| !shard.serving) {
        let message = format!("shard {id}: primary {} is not serving", shard.primary);
        return Finding::new(true, "PrimaryDown", message);
    }
    match shards.find(|(_, shard)| shard.replicas_in_sync < wanted) {
        Some((id, shard)) => {
            let message =
                format!("shard {id} has {} of {wanted} replicas in sync", shard.replicas_in_sync);
            Finding::new(true, "ReplicaMissing", message)
        }
        None => Finding::new(false, "Whole", ""),
    }
}
