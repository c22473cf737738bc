//! Keeps the label that the cluster's Service selects on the pods that can serve.
//!
//! Readiness would not do: it takes 50 s to show a dead machine, and after an outage of the API
//! server Kubernetes marks healthy pods unready. Every operator does this, since the leader may have
//! died with the pod.

use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use ringcache_control::{Role, View};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, SERVING_LABEL};
use crate::watches::{Watches, children_of};

const PATCH_TIMEOUT: Duration = Duration::from_secs(3);
/// For the watch to show a patch. It also slows two operators that disagree for a moment.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

/// Says whether every label was right already.
pub async fn relabel(client: &Client, cluster: &Cluster, watches: &Watches, view: &View) -> bool {
    let api = Api::<Pod>::namespaced(client.clone(), &cluster.namespace);
    let pods = children_of(&watches.pods, cluster);
    let wrong = pods.iter().filter_map(|pod| {
        let wanted = should_serve(pod, view)?;
        (wanted != pod.labels().contains_key(SERVING_LABEL)).then_some((pod, wanted))
    });
    let patched = join_all(wrong.map(|(pod, wanted)| set_label(&api, pod, wanted))).await;
    if !patched.is_empty() {
        sleep(if patched.contains(&false) { RETRY } else { PAUSE }).await;
    }
    patched.is_empty()
}

/// `None` leaves the label. Silence alone never takes it off: this operator may be the one cut off.
fn should_serve(pod: &Pod, view: &View) -> Option<bool> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some(false);
    }
    let name = pod.name_any();
    let node = view.nodes.iter().find(|node| view.informed && node.name == name)?;
    let holds_keys = matches!(node.role, Some(Role::Primary | Role::Replica { in_sync: true }));
    if node.reachable {
        return holds_keys.then_some(true);
    }
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    (!holds_keys || !is_ready).then_some(false)
}

async fn set_label(api: &Api<Pod>, pod: &Pod, serves: bool) -> bool {
    let labels = json!({SERVING_LABEL: serves.then_some("true")});
    // The uid keeps it off the pod's successor.
    let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid(), "labels": labels}}));
    let (name, params) = (pod.name_any(), PatchParams::default());
    let error = match timeout(PATCH_TIMEOUT, api.patch(&name, &params, &patch)).await {
        Ok(Ok(_)) => return true,
        Ok(Err(kube::Error::Api(status))) if status.is_not_found() => return true,
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    };
    tracing::warn!(pod = name, error, "cannot label a pod");
    false
}

#[cfg(test)]
mod tests {
    use ringcache_control::NodeView;
    use serde_json::from_value;

    use super::*;
    use crate::control::example_node;

    fn decide(role: Option<Role>, reachable: bool, ready: &str) -> Option<bool> {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        let pod = from_value(json!({"metadata": {"name": "demo-0-0"}, "status": status})).unwrap();
        let node = NodeView { role, reachable, ..example_node("demo-0-0", Role::Primary) };
        should_serve(&pod, &View { nodes: vec![node], informed: true, ..View::default() })
    }

    #[test]
    fn a_pod_leaves_the_service_on_the_word_of_two_witnesses() {
        assert_eq!(decide(Some(Role::Primary), false, "True"), None);
        assert_eq!(decide(Some(Role::Primary), false, "False"), Some(false));
        assert_eq!(decide(None, false, "True"), Some(false));
    }

    #[test]
    fn a_pod_that_answers_with_its_keys_serves_whatever_kubernetes_says() {
        assert_eq!(decide(Some(Role::Primary), true, "False"), Some(true));
        assert_eq!(decide(Some(Role::Replica { in_sync: false }), true, "False"), None);
    }
}
