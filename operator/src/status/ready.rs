//! `Ready`: a client can connect through the Services at once, and every replica is in sync.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use ringcache_control::{Role, ShardId, View};

use super::{Verdict, unmet};
use crate::cluster::Cluster;

/// Nothing reports when each machine's kube-proxy has acted on an endpoint. By default it does so
/// at most once a second.
pub const SETTLING_TIME: Duration = Duration::from_secs(2);

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

pub struct Observed<'a> {
    pub view: &'a View,
    pub pods: &'a [Arc<Pod>],
    pub endpoints: &'a [Arc<EndpointSlice>],
}

pub fn judge(cluster: &Cluster, observed: &Observed) -> Verdict {
    let view = observed.view;
    if view.epoch.is_none() {
        let pod = pod_names(cluster).find_map(|name| observed.running(&name).err());
        return unmet("Starting", pod.map_or("waiting for nodes to answer".into(), |u| u.message));
    }
    if let Some(shard) = view.shards.iter().find(|shard| !shard.serving && shard.slots > 0) {
        return unmet("PrimaryDown", format!("primary {} is not serving", shard.primary));
    }
    for name in pod_names(cluster) {
        observed.running(&name)?;
        observed.has_its_keys(&name)?;
        observed.routed(&cluster.name, &name)?;
        if cluster.has_cluster_port() {
            observed.routed(&name, &name)?;
        }
    }
    if !view.whole {
        return unmet("Syncing", "waiting for every node to follow the latest topology");
    }
    Ok(())
}

/// Of the pods that the spec asks for.
fn pod_names(cluster: &Cluster) -> impl Iterator<Item = String> {
    (0..cluster.spec.shards).map(ShardId).flat_map(move |shard| {
        (0..=cluster.spec.replicas).map(move |ordinal| cluster.pod_name(shard, ordinal))
    })
}

impl Observed<'_> {
    fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().map(Arc::as_ref).find(|pod| pod.metadata.name.as_deref() == Some(name))
    }

    fn running(&self, name: &str) -> Verdict {
        let trouble = match self.pod(name) {
            None => {
                Some("does not exist; if that lasts, its StatefulSet's events say why".to_owned())
            }
            Some(pod) => trouble(pod),
        };
        trouble.map_or(Ok(()), |trouble| unmet("PodDown", format!("pod {name} {trouble}")))
    }

    fn has_its_keys(&self, name: &str) -> Verdict {
        match self.view.nodes.iter().find(|node| node.name == name && node.reachable) {
            None => unmet("PodDown", format!("pod {name} does not answer the operator")),
            Some(node) => match node.role {
                Some(Role::Primary | Role::Replica { in_sync: true }) => Ok(()),
                _ => unmet("Syncing", format!("replica {name} is not in sync")),
            },
        }
    }

    fn routed(&self, service: &str, pod: &str) -> Verdict {
        // By uid, or the endpoint of a deleted pod would stand for its successor.
        let uid = self.pod(pod).and_then(|pod| pod.metadata.uid.as_ref());
        let routed = (self.endpoints.iter())
            .filter(|slice| slice.labels().get(SERVICE_LABEL).is_some_and(|name| name == service))
            .flat_map(|slice| &slice.endpoints)
            .filter(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready) != Some(false))
            .any(|endpoint| endpoint.target_ref.as_ref().is_some_and(|to| to.uid.as_ref() == uid));
        if routed {
            return Ok(());
        }
        unmet("Routing", format!("Service {service} does not lead to pod {pod} yet"))
    }
}

/// In Kubernetes' own words, where it has any.
fn trouble(pod: &Pod) -> Option<String> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("is terminating".into());
    }
    let status = pod.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    if let Some(condition) = conditions.find(|c| c.type_ == "PodScheduled" && c.status == "False") {
        let why = condition.message.as_deref().unwrap_or_default();
        return Some(format!("is not scheduled: {why}"));
    }
    let mut containers = status.container_statuses.iter().flatten();
    let reason = containers.find_map(|c| c.state.as_ref()?.waiting.as_ref()?.reason.as_ref())?;
    Some(format!("is waiting: {reason}"))
}

/// Keeps `Ready` from turning true until all else has held for [`SETTLING_TIME`].
#[derive(Default)]
pub struct Settling {
    since: Option<Instant>,
}

impl Settling {
    pub fn filter(&mut self, verdict: Verdict, was_ready: bool, now: Instant) -> Verdict {
        let since = self.since.take().unwrap_or(now);
        verdict?;
        if was_ready {
            return Ok(());
        }
        self.since = Some(since);
        if now < since + SETTLING_TIME {
            return unmet("Routing", "waiting for every machine to route the Services");
        }
        Ok(())
    }

    pub fn remaining(&self, now: Instant) -> Option<Duration> {
        Some((self.since? + SETTLING_TIME).saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use ringcache_control::{Epoch, ShardView, Spec};
    use serde_json::{from_value, json};

    use super::*;
    use crate::control::example_node;

    /// One shard, with nothing wrong.
    struct World {
        view: View,
        pods: Vec<Arc<Pod>>,
        endpoints: Vec<Arc<EndpointSlice>>,
    }

    fn pod(name: &str, uid: &str) -> Arc<Pod> {
        Arc::new(from_value(json!({"metadata": {"name": name, "uid": uid}})).unwrap())
    }

    fn slice(service: &str, uid: &str, ready: bool) -> Arc<EndpointSlice> {
        let endpoint = json!({"conditions": {"ready": ready}, "targetRef": {"uid": uid}});
        let metadata = json!({"labels": {SERVICE_LABEL: service}});
        Arc::new(from_value(json!({"metadata": metadata, "endpoints": [endpoint]})).unwrap())
    }

    fn reason_after(change: impl FnOnce(&mut World)) -> Option<&'static str> {
        let view = View {
            epoch: Some(Epoch(1)),
            shards: vec![ShardView {
                primary: "demo-0-0".into(),
                serving: true,
                replicas_in_sync: 1,
                slots: 16384,
                data_bytes: Default::default(),
                memory_bytes: None,
            }],
            nodes: vec![
                example_node("demo-0-0", Role::Primary),
                example_node("demo-0-1", Role::Replica { in_sync: true }),
            ],
            whole: true,
            informed: true,
            ..View::default()
        };
        let routes = [("demo", "a"), ("demo", "b"), ("demo-0-0", "a"), ("demo-0-1", "b")];
        let mut world = World {
            view,
            pods: vec![pod("demo-0-0", "a"), pod("demo-0-1", "b")],
            endpoints: routes.map(|(service, uid)| slice(service, uid, true)).into(),
        };
        change(&mut world);
        let observed =
            Observed { view: &world.view, pods: &world.pods, endpoints: &world.endpoints };
        judge(&Cluster { spec: Spec::new(1, 1), ..Cluster::example() }, &observed)
            .err()
            .map(|u| u.reason)
    }

    #[test]
    fn ready_needs_every_copy() {
        assert_eq!(reason_after(|_| {}), None);
        assert_eq!(reason_after(|w| w.view.shards[0].serving = false), Some("PrimaryDown"));
        assert_eq!(reason_after(|w| w.view.nodes[1].reachable = false), Some("PodDown"));
        assert_eq!(reason_after(|w| w.pods.truncate(1)), Some("PodDown"));
        let behind = Some(Role::Replica { in_sync: false });
        assert_eq!(reason_after(|w| w.view.nodes[1].role = behind), Some("Syncing"));
    }

    #[test]
    fn ready_needs_every_route() {
        assert_eq!(reason_after(|w| w.endpoints[1] = slice("demo", "b", false)), Some("Routing"));
        assert_eq!(reason_after(|w| w.endpoints.truncate(3)), Some("Routing"));
        assert_eq!(reason_after(|w| w.pods[1] = pod("demo-0-1", "successor")), Some("Routing"));
    }

    #[test]
    fn settling_starts_again_after_a_setback() {
        let (mut settling, start) = (Settling::default(), Instant::now());
        let mut passes =
            |verdict, n| settling.filter(verdict, false, start + SETTLING_TIME * n).is_ok();
        assert!(!passes(Ok(()), 0));
        assert!(!passes(unmet("PodDown", ""), 1));
        assert!(!passes(Ok(()), 2));
        assert!(passes(Ok(()), 3));
    }

    #[test]
    fn a_restarted_operator_leaves_a_ready_cluster_ready() {
        assert_eq!(Settling::default().filter(Ok(()), true, Instant::now()), Ok(()));
    }
}
