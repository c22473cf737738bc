//! Tells the control loop where a cluster's nodes may be.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use ringcache_control::{BootId, Candidate, ClientAddress, Inputs, ports};

use crate::children::NODE_CONTAINER;
use crate::cluster::Cluster;
use crate::rollout;
use crate::watches::{self, Watches};

pub fn gather(cluster: &Cluster, watches: &Watches, leads: bool) -> Inputs {
    let pods = watches::children_of(&watches.pods, cluster);
    let sets = watches::children_of(&watches.stateful_sets, cluster);
    let revision = rollout::revision_in_force(&sets);
    let mut exited: Vec<_> = pods.iter().flat_map(|pod| exits(pod)).collect();
    exited.sort();
    let candidates = pods.iter().filter_map(|pod| {
        let service = watches::named(&watches.services, cluster, &pod.name_any());
        let candidate = candidate(cluster, pod, service.as_deref())?;
        Some(Candidate {
            zone: candidate.machine.as_ref().and_then(|name| watches.machine(name)?.zone),
            outdated: revision.is_some_and(|it| rollout::is_outdated(pod, it)),
            ..candidate
        })
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by(|a, b| a.name.cmp(&b.name));
    let leads = leads && !cluster.declared.paused;
    Inputs { spec: cluster.spec.clone(), candidates, exited, leads }
}

fn candidate(cluster: &Cluster, pod: &Pod, service: Option<&Service>) -> Option<Candidate> {
    let name = pod.name_any();
    let place = cluster.place_of(&name)?;
    let status = pod.status.as_ref()?;
    // A pod that has ended still shows its address, which may be another's by now.
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let ip: IpAddr = status.pod_ip.as_ref()?.parse().ok()?;
    // A missing Service must not keep a pod from its role.
    let service = service.filter(|service| cluster.owns(*service));
    let client_ip = service.and_then(cluster_ip).unwrap_or(ip);
    // A certificate has names, and cannot know the addresses.
    let host = match cluster.declared.tls {
        Some(_) => format!("{name}.{}.svc", cluster.namespace),
        None => client_ip.to_string(),
    };
    let internal = [ports::ADMIN, ports::PEER].map(|port| SocketAddr::new(ip, port));
    let client = ClientAddress { host, port: ports::CLUSTER };
    Some(Candidate {
        machine: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        departing: pod.metadata.deletion_timestamp.is_some(),
        ..Candidate::new(name, place, internal, client)
    })
}

/// A node writes its boot id to the termination log, which the kubelet reads once it has exited.
fn exits(pod: &Pod) -> impl Iterator<Item = BootId> {
    let containers = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    let nodes = containers.filter(|it| it.name == NODE_CONTAINER);
    let states = nodes.flat_map(|it| [&it.state, &it.last_state]).flatten();
    states.filter_map(|it| it.terminated.as_ref()?.message.as_ref()?.parse().ok()).map(BootId)
}

fn cluster_ip(service: &Service) -> Option<IpAddr> {
    service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::children::service;

    fn pod(status: serde_json::Value) -> Pod {
        from_value(json!({"metadata": {"name": "demo-1-0"}, "status": status})).unwrap()
    }

    #[test]
    fn clients_are_told_the_pods_own_service_or_else_the_pod() {
        let (cluster, pod) = (Cluster::example(), pod(json!({"podIP": "127.0.0.2"})));
        let mut service = service::for_pod(&cluster, pod.name_any());
        service.spec.as_mut().unwrap().cluster_ip = Some("127.0.0.3".into());
        let host = |service: Option<&_>| candidate(&cluster, &pod, service).unwrap().client.host;

        assert_eq!(host(Some(&service)), "127.0.0.3");
        assert_eq!(host(None), "127.0.0.2");
        service.metadata.owner_references = None;
        assert_eq!(host(Some(&service)), "127.0.0.2");
    }

    #[test]
    fn under_tls_clients_are_told_a_name() {
        let cluster = Cluster::example_with(json!({"tls": {"secretName": "mine"}}));
        let found = candidate(&cluster, &pod(json!({"podIP": "127.0.0.2"})), None).unwrap();
        assert_eq!(found.client.host, "demo-1-0.apps.svc");
    }

    #[test]
    fn only_an_exit_that_names_its_process_is_proof() {
        let ended = |message| json!({"terminated": {"exitCode": 137, "message": message}});
        let unknown = ended("The container could not be located when the pod was terminated");
        let container = json!({"name": "node", "state": unknown, "lastState": ended("42")});
        let added = json!({"name": "added", "state": ended("7")});
        let pod = pod(json!({"containerStatuses": [added, container]}));
        assert_eq!(exits(&pod).collect::<Vec<_>>(), [BootId(42)]);
    }

    #[test]
    fn a_pod_is_a_candidate_only_while_it_holds_an_address() {
        for status in
            [json!({"phase": "Pending"}), json!({"phase": "Failed", "podIP": "127.0.0.2"})]
        {
            assert_eq!(candidate(&Cluster::example(), &pod(status), None), None);
        }
    }
}
