//! What this operator has done since it started.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{HistogramVec, IntCounterVec, register_histogram_vec, register_int_counter_vec};
use ringcache_control::Event;

use super::{CACHE_LABELS, labelled};
use crate::cluster::Cluster;

static FAILOVERS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Failed primaries that this operator deposed.";
    per_cache("ringcache_operator_failovers_total", help, &["primary", "evidence", "keys"])
});

static MOVES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    per_cache("ringcache_operator_moves_total", "Moves of slots that this operator ended.", &[])
});

static MOVED_SLOTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    per_cache("ringcache_operator_moved_slots_total", "The slots that those moves took.", &[])
});

static RECONCILES: LazyLock<HistogramVec> = LazyLock::new(|| {
    let reconciles = register_histogram_vec!(
        "ringcache_operator_reconcile_duration_seconds",
        "How long it took to bring a cluster's children and status in line.",
        &["outcome"],
        vec![0.01, 0.05, 0.25, 1.0, 5.0, 30.0]
    );
    let reconciles = reconciles.expect("the names are valid");
    for has_succeeded in [true, false] {
        reconciles.with_label_values(&[outcome(has_succeeded)]);
    }
    reconciles
});

fn per_cache(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, &labelled(labels)).expect("the names are valid")
}

fn outcome(has_succeeded: bool) -> &'static str {
    if has_succeeded { "ok" } else { "error" }
}

pub fn reconciled(has_succeeded: bool, took: Duration) {
    RECONCILES.with_label_values(&[outcome(has_succeeded)]).observe(took.as_secs_f64());
}

/// A cluster's series, which end with this, or every cluster ever deleted would stay on the page.
pub struct Tally([String; 2]);

impl Tally {
    pub fn new(cluster: &Cluster) -> Self {
        let cache = [cluster.namespace.clone(), cluster.name.clone()];
        // Prometheus sees no increase in a series that begins above zero.
        for counters in [&MOVES, &MOVED_SLOTS] {
            counters.with_label_values(&cache);
        }
        Self(cache)
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        for counters in [&FAILOVERS, &MOVES, &MOVED_SLOTS] {
            for series in counters.collect().iter().flat_map(|family| family.get_metric()) {
                let labels: HashMap<_, _> =
                    series.get_label().iter().map(|label| (label.name(), label.value())).collect();
                if CACHE_LABELS.map(|name| labels[name]) == self.0 {
                    let _ = counters.remove(&labels);
                }
            }
        }
    }
}

pub fn count(cluster: &Cluster, event: &Event) {
    let cache = [&*cluster.namespace, &*cluster.name];
    let failover = |labels: [&str; 3]| {
        FAILOVERS.with_label_values(&[&cache[..], &labels].concat()).inc();
    };
    match event {
        Event::Promoted { from, evidence, .. } => failover([from, evidence.name(), "kept"]),
        Event::Lost { name, evidence, .. } => failover([name, evidence.name(), "lost"]),
        Event::Moved { slots, .. } => {
            MOVES.with_label_values(&cache).inc();
            MOVED_SLOTS.with_label_values(&cache).inc_by(*slots as u64);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use ringcache_control::ShardId;

    use super::*;

    #[test]
    fn a_clusters_series_end_with_it() {
        let (gone, kept) =
            (Cluster::example(), Cluster { name: "kept".into(), ..Cluster::example() });
        let (ended, _running) = (Tally::new(&gone), Tally::new(&kept));
        for cluster in [&gone, &kept] {
            count(cluster, &Event::Moved { slots: 7, from: ShardId(0), to: ShardId(1) });
        }
        drop(ended);
        let page = prometheus::TextEncoder.encode_to_string(&prometheus::gather()).unwrap();
        assert!(page.contains(r#"moved_slots_total{cache="kept",cache_namespace="apps"} 7"#));
        assert!(!page.contains("demo"), "{page}");
    }
}
