//! The Services through which clients reach nodes.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{CLUSTER_PORT, METRICS_PORT, OPEN_PORTS};
use crate::cluster::{Cluster, SERVING_LABEL};
use crate::crd::ServiceType;

const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

pub fn for_cluster(cluster: &Cluster) -> Service {
    let declared = &cluster.declared.service;
    let ports = OPEN_PORTS.into_iter().filter(|&port| match port {
        CLUSTER_PORT => cluster.has_cluster_port(),
        // It asks for no password.
        METRICS_PORT => declared.type_ == ServiceType::ClusterIP,
        _ => true,
    });
    let mut service = to_any_node(cluster, cluster.name.clone(), ports);
    service.metadata.annotations = Some(declared.annotations.clone());
    // Unset by default, so that a type that someone has given the Service by hand stays.
    service.spec.get_or_insert_default().type_ = match declared.type_ {
        ServiceType::ClusterIP => None,
        ServiceType::NodePort => Some("NodePort".into()),
        ServiceType::LoadBalancer => Some("LoadBalancer".into()),
    };
    service
}

/// A cluster client that knows only the pods that a scale-in has taken still finds the others.
pub fn for_former_pod(cluster: &Cluster, pod: String) -> Service {
    to_any_node(cluster, pod, [CLUSTER_PORT].into_iter())
}

fn to_any_node(
    cluster: &Cluster,
    name: String,
    ports: impl Iterator<Item = (&'static str, u16)>,
) -> Service {
    let mut selector = cluster.selector();
    selector.insert(SERVING_LABEL.into(), "true".into());
    Service {
        metadata: cluster.child_metadata(name),
        spec: Some(ServiceSpec {
            selector: Some(selector),
            publish_not_ready_addresses: Some(true),
            ports: Some(ports.map(port).collect()),
            ..Default::default()
        }),
        status: None,
    }
}

/// The address that cluster clients are told. It outlives the pod, as some clients never ask again.
pub fn for_pod(cluster: &Cluster, pod: String) -> Service {
    let mut selector = cluster.selector();
    selector.insert(POD_NAME_LABEL.into(), pod.clone());
    Service {
        metadata: cluster.child_metadata(pod),
        spec: Some(ServiceSpec {
            selector: Some(selector),
            ports: Some(vec![port(CLUSTER_PORT)]),
            // The topology says where clients go. Readiness lags it, and there is no other pod.
            publish_not_ready_addresses: Some(true),
            ..Default::default()
        }),
        status: None,
    }
}

fn port((name, number): (&str, u16)) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number.into(),
        target_port: Some(IntOrString::String(name.into())),
        ..Default::default()
    }
}
