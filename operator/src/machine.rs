//! The little that the operator needs to know of a Kubernetes Node.

use k8s_openapi::api::core::v1::{Node, NodeStatus};
use kube::ResourceExt;

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub name: String,
    pub zone: Option<String>,
    /// Kubernetes hears from it.
    pub is_alive: bool,
    /// The scheduler would consider it.
    pub is_open: bool,
}

impl From<&Node> for Machine {
    fn from(node: &Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        let is_alive = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
        let mut taints = node.spec.iter().flat_map(|it| it.taints.iter().flatten());
        Self {
            name: node.name_any(),
            zone: node.labels().get(ZONE_LABEL).cloned(),
            is_alive,
            is_open: is_alive && taints.all(|taint| taint.effect == "PreferNoSchedule"),
        }
    }
}

/// A Node's list of images alone can take tens of KiB.
pub fn trim(node: &mut Node) {
    node.metadata.annotations = None;
    node.labels_mut().retain(|label, _| label == ZONE_LABEL);
    let conditions = node.status.take().and_then(|status| status.conditions);
    node.status = Some(NodeStatus { conditions, ..Default::default() });
}
