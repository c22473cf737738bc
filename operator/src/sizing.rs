//! How many pods a shard may shrink to now.

use ringcache_control::{ShardId, View};

use crate::cluster::Cluster;

#[derive(Debug, PartialEq, Eq)]
pub struct Size {
    pub pods: u16,
    /// Why that is more than the spec asks for.
    pub held: Option<String>,
}

/// A StatefulSet sheds its highest ordinals, whatever they hold. Only a serving primary is certain
/// to have all of a shard's keys, so pods go only while one stays behind.
pub fn size(cluster: &Cluster, shard: ShardId, current_pods: u16, view: &View) -> Size {
    let wanted = cluster.pods_per_shard();
    if current_pods <= wanted {
        return Size { pods: wanted, held: None };
    }
    let serving = view.shards.get(shard.index()).filter(|shard| shard.serving);
    match serving.and_then(|shard| cluster.place_of(&shard.primary)) {
        Some((_, ordinal)) if ordinal < wanted => Size { pods: wanted, held: None },
        Some((_, ordinal)) => Size {
            pods: current_pods.min(ordinal.saturating_add(1)),
            held: Some(format!(
                "{} would go, but is a primary; delete that pod while the cluster is Ready, \
                 and a replica takes over",
                cluster.pod_name(shard, ordinal)
            )),
        },
        None => Size {
            pods: current_pods,
            held: Some(format!("shard {shard} keeps its pods until it has a serving primary")),
        },
    }
}

#[cfg(test)]
mod tests {
    use ringcache_control::ShardView;

    use super::*;

    /// The spec asks for two pods.
    fn size_from(current_pods: u16, primary: &str, serving: bool) -> (u16, bool) {
        let shard = ShardView { primary: primary.into(), serving, replicas_in_sync: 0 };
        let view = View { shards: vec![shard], ..View::default() };
        let size = size(&Cluster::example(), ShardId(0), current_pods, &view);
        (size.pods, size.held.is_some())
    }

    #[test]
    fn growth_waits_for_nothing() {
        assert_eq!(size_from(1, "demo-0-0", false), (2, false));
    }

    #[test]
    fn a_shard_shrinks_when_its_primary_stays() {
        assert_eq!(size_from(4, "demo-0-1", true), (2, false));
    }

    #[test]
    fn a_shard_shrinks_no_further_than_its_primary() {
        assert_eq!(size_from(4, "demo-0-2", true), (3, true));
    }

    #[test]
    fn no_pod_goes_while_a_replica_may_hold_the_only_copy() {
        assert_eq!(size_from(4, "demo-0-0", false), (4, true));
        assert_eq!(size(&Cluster::example(), ShardId(0), 4, &View::default()).pods, 4);
    }
}
