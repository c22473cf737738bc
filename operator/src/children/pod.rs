//! A node's pod, before the manifest's `podTemplate` is laid over it.

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource,
    HTTPGetAction, KeyToPath, LocalObjectReference, ObjectFieldSelector, PodAffinityTerm,
    PodAntiAffinity, PodSecurityContext, PodSpec, Probe, ProjectedVolumeSource,
    ResourceRequirements, SeccompProfile, SecretProjection, SecretVolumeSource, SecurityContext,
    TopologySpreadConstraint, Volume, VolumeMount, VolumeProjection, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ringcache_control::{ShardId, Spec, ports, quantity};

use super::secret::{IDENTITY_KEY, PASSWORD_KEY, TLS_KEYS};
use super::{METRICS_PORT, NODE_CONTAINER, OPEN_PORTS, matching};
use crate::cluster::Cluster;
use crate::crd::{CacheClusterSpec, EvictionPolicy};
use crate::installation::Installation;
use crate::machine::ZONE_LABEL;

const MACHINE_LABEL: &str = "kubernetes.io/hostname";

const AUTH_VOLUME: &str = "auth";
const IDENTITY_VOLUME: &str = "identity";
const LOCK_VOLUME: &str = "lock";
const TLS_VOLUME: &str = "tls";

/// Before a password's key or file, it names the second password of a rotation.
const OTHER: &str = "other-";

const DEFAULT_MILLICORES: u64 = 100;

/// For a replica to sync from it, or for its slots to move at half the default pace.
fn leave_seconds(cluster: &Cluster) -> u64 {
    60 + 2 * cluster.memory_bytes / Spec::MOVE_BYTES_PER_SECOND
}

pub fn build(cluster: &Cluster, shard: ShardId, installation: &Installation) -> PodSpec {
    let volumes = volumes(cluster);
    PodSpec {
        containers: vec![container(cluster, installation, &volumes)],
        image_pull_secrets: pull_secrets(cluster, installation),
        volumes: Some(volumes),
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

fn pull_secrets(
    cluster: &Cluster,
    installation: &Installation,
) -> Option<Vec<LocalObjectReference>> {
    let defaults = installation.node_image_pull_secrets.iter().cloned();
    let defaults = defaults.map(|name| LocalObjectReference { name }).collect();
    [cluster.declared.image_pull_secrets.clone(), defaults].into_iter().find(|it| !it.is_empty())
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

fn container(cluster: &Cluster, installation: &Installation, volumes: &[Volume]) -> Container {
    let ports = OPEN_PORTS.into_iter().chain([("admin", ports::ADMIN), ("peer", ports::PEER)]);
    Container {
        name: NODE_CONTAINER.into(),
        image: Some(cluster.declared.image.as_ref().unwrap_or(&installation.node_image).clone()),
        image_pull_policy: Some(installation.node_image_pull_policy.clone()),
        command: Some(vec!["/cache-node".into(), "serve".into()]),
        args: Some(arguments(cluster, installation)),
        env: Some(vec![pod_name_variable()]),
        ports: Some(ports.map(container_port).collect()),
        volume_mounts: Some(volumes.iter().map(|it| mount(&it.name)).collect()),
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

fn arguments(cluster: &Cluster, installation: &Installation) -> Vec<String> {
    let mut arguments = vec![
        format!("--cluster-id={}", cluster.id),
        "--name=$(POD_NAME)".into(),
        format!("--memory={}", cluster.memory_bytes),
        // Not the pod's IP, which `kubectl port-forward` does not reach.
        format!("--bind={}", installation.listen_address()),
        format!("--password-file={}/{PASSWORD_KEY}", mount_path(AUTH_VOLUME)),
        format!("--other-password-file={}/{OTHER}{PASSWORD_KEY}", mount_path(AUTH_VOLUME)),
        format!("--identity-file={}/{IDENTITY_KEY}", mount_path(IDENTITY_VOLUME)),
        format!("--lock-file={}/node.json", mount_path(LOCK_VOLUME)),
        "--boot-id-file=/dev/termination-log".into(),
        format!("--leave-seconds={}", leave_seconds(cluster)),
        "--log-format=json".into(),
    ];
    arguments.extend(cluster.spec.partitioning.is_range().then(|| "--range-partitioning".into()));
    let CacheClusterSpec { tls, memcached, eviction_policy, .. } = &*cluster.declared;
    arguments.extend(tls.is_some().then(|| format!("--tls-dir={}", mount_path(TLS_VOLUME))));
    arguments.extend(memcached.without_password.then(|| "--memcached-without-password".into()));
    match eviction_policy {
        // The node's default. A flag for it would replace the pods of every existing cluster.
        EvictionPolicy::Lru => {}
        EvictionPolicy::S3Fifo => arguments.push("--eviction-policy=S3FIFO".into()),
    }
    arguments
}

fn resources(cluster: &Cluster) -> ResourceRequirements {
    let memory = ("memory".to_owned(), Quantity(quantity::format(cluster.memory_bytes)));
    let cpu = |millicores: u64| ("cpu".to_owned(), Quantity(format!("{millicores}m")));
    // The node runs a worker for each core of its limit. Less than a core for each would throttle
    // it, and hold up its leases.
    let cpu_limit = cluster.millicores.map(|request| cpu(request.next_multiple_of(1000)));
    ResourceRequirements {
        requests: Some(
            [memory.clone(), cpu(cluster.millicores.unwrap_or(DEFAULT_MILLICORES))].into(),
        ),
        limits: Some([memory].into_iter().chain(cpu_limit).collect()),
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

fn volumes(cluster: &Cluster) -> Vec<Volume> {
    let identity = secret_volume(IDENTITY_VOLUME, cluster.identity_secret_name(), None);
    let tls = cluster.declared.tls.iter().map(|tls| {
        let items = TLS_KEYS.map(|key| item(key.into(), key.into()));
        secret_volume(TLS_VOLUME, tls.secret_name.clone(), Some(items.into()))
    });
    [auth_volume(cluster), identity, lock_volume()].into_iter().chain(tls).collect()
}

/// Projected, since only so can one key be optional while the other is not.
fn auth_volume(cluster: &Cluster) -> Volume {
    let (name, key) = match &cluster.declared.password_secret {
        Some(theirs) => (theirs.name.clone(), &*theirs.key),
        None => (cluster.auth_secret_name(), PASSWORD_KEY),
    };
    let sources = [("", false), (OTHER, true)].map(|(prefix, is_optional)| VolumeProjection {
        secret: Some(SecretProjection {
            name: name.clone(),
            items: Some(vec![item(format!("{prefix}{key}"), format!("{prefix}{PASSWORD_KEY}"))]),
            optional: Some(is_optional),
        }),
        ..Default::default()
    });
    Volume {
        name: AUTH_VOLUME.into(),
        projected: Some(ProjectedVolumeSource {
            sources: Some(sources.into()),
            default_mode: None,
        }),
        ..Default::default()
    }
}

fn item(key: String, path: String) -> KeyToPath {
    KeyToPath { key, path, mode: None }
}

fn secret_volume(name: &str, secret: String, items: Option<Vec<KeyToPath>>) -> Volume {
    Volume {
        name: name.into(),
        secret: Some(SecretVolumeSource { secret_name: Some(secret), items, ..Default::default() }),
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
