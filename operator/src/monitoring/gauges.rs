//! How each cluster stands, worked out at a scrape.

use kube::ResourceExt;
use prometheus::proto::MetricFamily;
use prometheus::{IntGauge, IntGaugeVec, Opts, Registry, Result};
use ringcache_control::{ClusterId, View};

use super::labelled;
use crate::control::ControlLoops;
use crate::crd::Manifest;
use crate::status::READY;

pub fn gather(
    manifests: &[impl AsRef<Manifest>],
    loops: &ControlLoops,
    leads: bool,
) -> Result<Vec<MetricFamily>> {
    let registry = Registry::new_custom(Some("ringcache_operator".into()), None)?;
    let leader = IntGauge::new("leader", "1 while this operator applies manifests.")?;
    leader.set(leads.into());
    registry.register(Box::new(leader))?;
    let per_cache = |name: &str, help: &str| {
        let gauges = IntGaugeVec::new(Opts::new(name, help), &labelled(&[]))?;
        registry.register(Box::new(gauges.clone())).map(|()| gauges)
    };
    let ready = per_cache("cluster_ready", "1 while the cluster's condition Ready is true.")?;
    let unwatched = per_cache("cluster_unwatched", "1 while it cannot probe the cluster's nodes.")?;
    let down = per_cache("shards_down", "Shards with slots whose primary is not seen to serve.")?;
    let missing = per_cache("replicas_missing", "Replicas that are wanted and not in sync.")?;
    let to_move = per_cache("slots_to_move", "Slots that have yet to reach their shard.")?;

    for manifest in manifests.iter().map(AsRef::as_ref) {
        let cache = [manifest.namespace().unwrap_or_default(), manifest.name_any()];
        let status = manifest.0.as_ref().ok().and_then(|object| object.status.as_ref());
        ready.with_label_values(&cache).set(status.is_some_and(|it| it.holds(READY)).into());

        let view = loops.view(&ClusterId(manifest.uid().unwrap_or_default()));
        // One that has never formed has nothing to fail over. One that does not decode may have.
        let has_formed = manifest.0.is_err() || status.is_some_and(|it| !it.primaries.is_empty());
        unwatched.with_label_values(&cache).set((has_formed && !view.informed).into());
        let View { informed: true, spec: Some(spec), shards, fleet, .. } = view else { continue };
        let holders = shards.iter().filter(|shard| shard.slots > 0);
        let wanted = usize::from(spec.replicas);
        for (gauges, value) in [
            (&down, holders.clone().filter(|shard| !shard.serving).count()),
            (&missing, holders.map(|shard| wanted.saturating_sub(shard.replicas_in_sync)).sum()),
            (&to_move, fleet.slots_to_move),
        ] {
            gauges.with_label_values(&cache).set(value as i64);
        }
    }
    Ok(registry.gather())
}
