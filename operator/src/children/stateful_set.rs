//! A shard's StatefulSet.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource,
    HTTPGetAction, ObjectFieldSelector, PodAffinityTerm, PodAntiAffinity, PodSecurityContext,
    PodSpec, PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile, SecretVolumeSource,
    SecurityContext, TopologySpreadConstraint, Volume, VolumeMount, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rapidhash::v3::rapidhash_v3;
use ringcache_control::{ShardId, Spec, ports, quantity};

use super::secret::{IDENTITY_KEY, PASSWORD_KEY};
use super::{METRICS_PORT, OPEN_PORTS, matching};
use crate::cluster::Cluster;
use crate::machine::ZONE_LABEL;

const MACHINE_LABEL: &str = "kubernetes.io/hostname";

const REVISION_ANNOTATION: &str = "ringcache.dev/revision";
const AUTH_VOLUME: &str = "auth";
const IDENTITY_VOLUME: &str = "identity";
const LOCK_VOLUME: &str = "lock";

#[derive(Clone, Debug, clap::Args)]
pub struct NodeImage {
    /// The image that holds /cache-node
    #[arg(long = "node-image", value_name = "IMAGE")]
    pub name: String,
    /// When the kubelet pulls it
    #[arg(
        long = "node-image-pull-policy",
        default_value = "IfNotPresent",
        value_parser = ["Always", "IfNotPresent", "Never"]
    )]
    pub pull_policy: String,
}

pub fn build(cluster: &Cluster, shard: ShardId, pods: u16, image: &NodeImage) -> StatefulSet {
    let mut labels = cluster.labels();
    labels.extend(cluster.shard_selector(shard));
    StatefulSet {
        metadata: cluster.child_metadata(cluster.shard_name(shard)),
        spec: Some(StatefulSetSpec {
            replicas: Some(pods.into()),
            selector: matching(cluster.shard_selector(shard)),
            pod_management_policy: Some("Parallel".into()),
            // A rolling update knows nothing of roles, and would restart every shard at once.
            update_strategy: Some(StatefulSetUpdateStrategy {
                type_: Some("OnDelete".into()),
                rolling_update: None,
            }),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta {
                    labels: Some(labels),
                    annotations: Some(
                        [(REVISION_ANNOTATION.into(), revision(cluster, image))].into(),
                    ),
                    ..Default::default()
                }),
                spec: Some(pod(cluster, shard, image)),
            },
            ..Default::default()
        }),
        status: None,
    }
}

/// Unlike a StatefulSet's own, it is the same for every shard, and known before it is applied.
pub fn revision(cluster: &Cluster, image: &NodeImage) -> String {
    let template =
        serde_json::to_vec(&pod(cluster, ShardId(0), image)).expect("it has only string keys");
    format!("{:016x}", rapidhash_v3(&template))
}

/// Of a pod, or of a template.
pub fn revision_in(metadata: &ObjectMeta) -> Option<&str> {
    metadata.annotations.as_ref()?.get(REVISION_ANNOTATION).map(String::as_str)
}

pub fn memory_bytes_of(set: &StatefulSet) -> Option<u64> {
    let container = set.spec.as_ref()?.template.spec.as_ref()?.containers.first()?;
    quantity::parse(&container.resources.as_ref()?.limits.as_ref()?.get("memory")?.0)
}

/// For a replica to sync from it, or for its slots to move at half the default pace.
fn leave_seconds(cluster: &Cluster) -> u64 {
    60 + 2 * cluster.memory_bytes / Spec::MOVE_BYTES_PER_SECOND
}

fn pod(cluster: &Cluster, shard: ShardId, image: &NodeImage) -> PodSpec {
    PodSpec {
        containers: vec![container(cluster, image)],
        volumes: Some(vec![
            secret_volume(AUTH_VOLUME, cluster.auth_secret_name()),
            secret_volume(IDENTITY_VOLUME, cluster.identity_secret_name()),
            lock_volume(),
        ]),
        affinity: Some(apart_from_own_shard(cluster, shard)),
        topology_spread_constraints: Some(vec![TopologySpreadConstraint {
            label_selector: Some(matching(cluster.selector())),
            topology_key: MACHINE_LABEL.into(),
            max_skew: 1,
            when_unsatisfiable: "ScheduleAnyway".into(),
            ..Default::default()
        }]),
        // The rest is for closing its connections.
        termination_grace_period_seconds: Some(leave_seconds(cluster) as i64 + 10),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        // The user is the image's, so that a platform may assign its own.
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// A preference, so that a cluster of one machine works too.
fn apart_from_own_shard(cluster: &Cluster, shard: ShardId) -> Affinity {
    let terms = [MACHINE_LABEL, ZONE_LABEL].map(|label| WeightedPodAffinityTerm {
        weight: 100,
        pod_affinity_term: PodAffinityTerm {
            label_selector: Some(matching(cluster.shard_selector(shard))),
            topology_key: label.into(),
            ..Default::default()
        },
    });
    Affinity {
        pod_anti_affinity: Some(PodAntiAffinity {
            preferred_during_scheduling_ignored_during_execution: Some(terms.into()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn container(cluster: &Cluster, image: &NodeImage) -> Container {
    let ports = OPEN_PORTS.into_iter().chain([("admin", ports::ADMIN), ("peer", ports::PEER)]);
    Container {
        name: "node".into(),
        image: Some(cluster.image.as_ref().unwrap_or(&image.name).clone()),
        image_pull_policy: Some(image.pull_policy.clone()),
        command: Some(vec!["/cache-node".into(), "serve".into()]),
        args: Some(arguments(cluster)),
        env: Some(vec![pod_name_variable()]),
        ports: Some(ports.map(container_port).collect()),
        volume_mounts: Some([AUTH_VOLUME, IDENTITY_VOLUME, LOCK_VOLUME].map(mount).into()),
        resources: Some(resources(cluster)),
        readiness_probe: Some(Probe { failure_threshold: Some(1), ..probe("/readyz", 1) }),
        // Slow, because a restart costs the node's keys and failover does not wait for it.
        liveness_probe: Some(probe("/healthz", 10)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn arguments(cluster: &Cluster) -> Vec<String> {
    let mut arguments = vec![
        format!("--cluster-id={}", cluster.id),
        "--name=$(POD_NAME)".into(),
        format!("--memory={}", cluster.memory_bytes),
        // Not the pod's IP, which `kubectl port-forward` does not reach.
        "--bind=0.0.0.0".into(),
        format!("--password-file={}/{PASSWORD_KEY}", mount_path(AUTH_VOLUME)),
        format!("--identity-file={}/{IDENTITY_KEY}", mount_path(IDENTITY_VOLUME)),
        format!("--lock-file={}/node.json", mount_path(LOCK_VOLUME)),
        "--boot-id-file=/dev/termination-log".into(),
        format!("--leave-seconds={}", leave_seconds(cluster)),
        "--log-format=json".into(),
    ];
    arguments.extend(cluster.spec.partitioning.is_range().then(|| "--range-partitioning".into()));
    arguments
}

fn resources(cluster: &Cluster) -> ResourceRequirements {
    let memory = ("memory".to_owned(), Quantity(quantity::format(cluster.memory_bytes)));
    let cpu = ("cpu".to_owned(), Quantity("100m".into()));
    ResourceRequirements {
        requests: Some([memory.clone(), cpu].into()),
        limits: Some([memory].into()),
        claims: None,
    }
}

fn pod_name_variable() -> EnvVar {
    let field = ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None };
    EnvVar {
        name: "POD_NAME".into(),
        value_from: Some(EnvVarSource { field_ref: Some(field), ..Default::default() }),
        value: None,
    }
}

fn container_port((name, number): (&str, u16)) -> ContainerPort {
    ContainerPort { name: Some(name.into()), container_port: number.into(), ..Default::default() }
}

fn probe(path: &str, period_seconds: i32) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: IntOrString::String(METRICS_PORT.0.into()),
            ..Default::default()
        }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(3),
        ..Default::default()
    }
}

fn secret_volume(name: &str, secret: String) -> Volume {
    Volume {
        name: name.into(),
        secret: Some(SecretVolumeSource { secret_name: Some(secret), ..Default::default() }),
        ..Default::default()
    }
}

/// In memory, so that it outlasts a restart of the container and not a reboot.
fn lock_volume() -> Volume {
    Volume {
        name: LOCK_VOLUME.into(),
        empty_dir: Some(EmptyDirVolumeSource {
            medium: Some("Memory".into()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn mount(volume: &str) -> VolumeMount {
    VolumeMount {
        name: volume.into(),
        mount_path: mount_path(volume),
        read_only: Some(volume != LOCK_VOLUME),
        ..Default::default()
    }
}

fn mount_path(volume: &str) -> String {
    format!("/etc/ringcache/{volume}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(cluster: &Cluster, pods: u16) -> PodTemplateSpec {
        let image = NodeImage { name: "ringcache".into(), pull_policy: "Never".into() };
        build(cluster, ShardId(0), pods, &image).spec.unwrap().template
    }

    #[test]
    fn a_node_is_never_given_the_authoritys_key() {
        let cluster = Cluster::example();
        let json = serde_json::to_string(&template(&cluster, 2)).unwrap();
        assert!(json.contains(&cluster.identity_secret_name()));
        assert!(!json.contains(&cluster.ca_secret_name()));
    }

    #[test]
    fn more_shards_and_replicas_leave_running_pods_up_to_date() {
        let larger = Cluster { spec: Spec::new(5, 2), ..Cluster::example() };
        assert_eq!(template(&Cluster::example(), 2), template(&larger, 3));
    }
}
