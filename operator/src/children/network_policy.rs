//! The NetworkPolicy that keeps the internal ports to the cluster's nodes and the operator.

use k8s_openapi::api::core::v1::{ContainerPort, PodSpec};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ringcache_control::ports;

use super::{METRICS_PORT, NODE_CONTAINER, OPEN_PORTS, matching};
use crate::cluster::Cluster;

/// As the chart labels the operator's pods.
const OPERATOR_LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "ringcache"), ("app.kubernetes.io/component", "operator")];

pub fn build(cluster: &Cluster, pod: &PodSpec, operator_namespace: &str) -> NetworkPolicy {
    let nodes = NetworkPolicyPeer {
        pod_selector: Some(matching(cluster.selector())),
        ..Default::default()
    };
    let namespace = [("kubernetes.io/metadata.name".into(), operator_namespace.into())];
    let operators = NetworkPolicyPeer {
        namespace_selector: Some(matching(namespace.into())),
        pod_selector: Some(matching(OPERATOR_LABELS.map(|(k, v)| (k.into(), v.into())).into())),
        ip_block: None,
    };
    let client_ports = OPEN_PORTS.into_iter().filter(|&it| it != METRICS_PORT).map(|it| tcp(it.1));
    let ingress = vec![
        rule(vec![nodes], [ports::ADMIN, ports::PEER].map(tcp)),
        rule(vec![operators], [tcp(ports::ADMIN)]),
        rule(cluster.declared.network_policy.clients.clone(), client_ports),
        rule(Vec::new(), [tcp(ports::METRICS)].into_iter().chain(ports_of_added_containers(pod))),
    ];
    NetworkPolicy {
        metadata: cluster.child_metadata(cluster.network_policy_name()),
        spec: Some(NetworkPolicySpec {
            pod_selector: Some(matching(cluster.selector())),
            policy_types: Some(vec!["Ingress".into()]),
            ingress: Some(ingress),
            egress: None,
        }),
    }
}

/// With no peers, it lets anyone in.
fn rule(
    peers: Vec<NetworkPolicyPeer>,
    ports: impl IntoIterator<Item = NetworkPolicyPort>,
) -> NetworkPolicyIngressRule {
    let from = (!peers.is_empty()).then_some(peers);
    NetworkPolicyIngressRule { from, ports: Some(ports.into_iter().collect()) }
}

fn ports_of_added_containers(pod: &PodSpec) -> impl Iterator<Item = NetworkPolicyPort> {
    let containers = pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let added = containers.clone().filter(|container| container.name != NODE_CONTAINER);
    let declared = added.flat_map(|container| container.ports.iter().flatten());
    let is_the_nodes = |it: &&ContainerPort| {
        let own = containers.clone().filter(|container| container.name == NODE_CONTAINER);
        own.flat_map(|node| node.ports.iter().flatten())
            .any(|own| own.container_port == it.container_port)
    };
    let others = Vec::from_iter(declared.filter(|it| !is_the_nodes(it)));
    others.into_iter().map(|it| port(it.protocol.as_deref().unwrap_or("TCP"), it.container_port))
}

fn tcp(number: u16) -> NetworkPolicyPort {
    port("TCP", number.into())
}

fn port(protocol: &str, number: i32) -> NetworkPolicyPort {
    let port = Some(IntOrString::Int(number));
    NetworkPolicyPort { protocol: Some(protocol.into()), port, end_port: None }
}

#[cfg(test)]
mod tests {
    use ringcache_control::ShardId;
    use serde_json::{Value, json};

    use super::*;
    use crate::children::stateful_set;
    use crate::installation::Installation;

    fn open_to_anyone(pod: Value) -> Vec<Value> {
        let policy = json!({"clients": [{"podSelector": {}}]});
        let spec = json!({"networkPolicy": policy, "podTemplate": {"spec": pod}});
        let cluster = Cluster::example_with(spec);
        let template = stateful_set::template(&cluster, ShardId(0), &Installation::default());
        let policy = build(&cluster, &template.unwrap().spec.unwrap(), "operators");
        let rules = policy.spec.unwrap().ingress.unwrap().into_iter();
        let ports = rules.filter(|it| it.from.is_none()).flat_map(|it| it.ports.unwrap());
        ports.map(|it| json!(it.port)).collect()
    }

    #[test]
    fn a_pod_template_opens_its_own_ports_and_none_of_the_nodes() {
        let nodes = OPEN_PORTS.map(|it| it.1).into_iter().chain([ports::ADMIN, ports::PEER]);
        let declared = Vec::from_iter(nodes.chain([10090]).map(|it| json!({"containerPort": it})));
        for list in ["containers", "initContainers"] {
            let added = json!({list: [{"name": "added", "ports": declared}]});
            assert_eq!(open_to_anyone(added), [ports::METRICS, 10090], "{list}");
        }
        let node = json!({"containers": [{"name": NODE_CONTAINER, "ports": declared}]});
        assert_eq!(open_to_anyone(node), [ports::METRICS]);

        let emptied = json!({"name": NODE_CONTAINER, "ports": []});
        let both = json!({"containers": [emptied, {"name": "added", "ports": declared}]});
        assert_eq!(open_to_anyone(both), [ports::METRICS, 10090]);
    }
}
