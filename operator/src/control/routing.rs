//! Labels the pods that can serve, for the cluster's Service, and says which are primaries.
//!
//! Readiness would not do: it takes 50 s to show a dead machine, and after an outage of the API
//! server Kubernetes marks healthy pods unready. Every operator does this, since the leader may have
//! died with the pod.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use ringcache_control::{Role, View};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, ROLE_LABEL, SERVING_LABEL};
use crate::watches::{Watches, children_of};

const PATCH_TIMEOUT: Duration = Duration::from_secs(3);
/// For the watch to show a patch. It also slows two operators that disagree for a moment.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

/// Says whether every label was right already.
pub async fn relabel(client: &Client, cluster: &Cluster, watches: &Watches, view: &View) -> bool {
    let api = Api::<Pod>::namespaced(client.clone(), &cluster.namespace);
    let pods = children_of(&watches.pods, cluster);
    let is_staying = |pod: &&Arc<Pod>| pod.metadata.deletion_timestamp.is_none();
    let has_others =
        pods.iter().filter(is_staying).any(|it| it.labels().contains_key(SERVING_LABEL));
    let wrong = pods.iter().filter_map(|pod| {
        let wanted = labels(pod, view, has_others)?;
        let present =
            [SERVING_LABEL, ROLE_LABEL].map(|it| pod.labels().get(it).map(String::as_str));
        (wanted != present).then_some((pod, wanted))
    });
    let patched = join_all(wrong.map(|(pod, wanted)| set_labels(&api, pod, wanted))).await;
    if !patched.is_empty() {
        sleep(if patched.contains(&false) { RETRY } else { PAUSE }).await;
    }
    patched.is_empty()
}

/// The values of the serving label and of the role label.
type Labels = [Option<&'static str>; 2];

/// `None` leaves them. Silence alone never takes them off: this operator may be the one cut off.
fn labels(pod: &Pod, view: &View, has_others: bool) -> Option<Labels> {
    const NONE: Labels = [None; 2];
    let name = pod.name_any();
    let node = view.nodes.iter().find(|node| view.informed && node.name == name);
    let role = node.and_then(|node| match node.role? {
        Role::Primary => Some("primary"),
        Role::Replica { in_sync } => in_sync.then_some("replica"),
    });
    // The last pod stays in the Service for as long as it serves.
    if pod.metadata.deletion_timestamp.is_some() && (has_others || role != Some("primary")) {
        return Some(NONE);
    }
    if node?.reachable {
        return role
            .filter(|_| node.and_then(|it| it.epoch) == view.epoch)
            .map(|it| [Some("true"), Some(it)]);
    }
    let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
    let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    (role.is_none() || !is_ready).then_some(NONE)
}

async fn set_labels(api: &Api<Pod>, pod: &Pod, [serving, role]: Labels) -> bool {
    let labels = json!({SERVING_LABEL: serving, ROLE_LABEL: role});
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
        let view = View { epoch: node.epoch, nodes: vec![node], informed: true, ..View::default() };
        labels(&pod, &view, true).map(|[serving, _]| serving.is_some())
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
