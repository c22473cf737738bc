//! What a manifest asks for.

use k8s_openapi::api::core::v1::LocalObjectReference;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{Memcached, NetworkPolicy, PasswordSecret, Service, Tls};
use super::amounts::{Cpu, Memory};
use super::partitioning::Partitioning;
use super::pod_template::PodTemplate;
use super::status::CacheClusterStatus;

/// The cache that is wanted. Every field is optional.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "ringcache.dev",
    version = "v1alpha1",
    kind = "CacheCluster",
    namespaced,
    status = "CacheClusterStatus",
    scale(
        spec_replicas_path = ".spec.shards",
        status_replicas_path = ".status.shards",
        label_selector_path = ".status.selector"
    ),
    doc = "A sharded, replicated in-memory cache for Redis, memcached and HTTP clients.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Shards", type_ = "integer", json_path = ".spec.shards"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicasPerShard"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".spec.memory"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    // A StatefulSet's name has at most 52 characters, and the last shard's ends in "-127".
    validation = Rule::new("size(self.metadata.name) <= 48")
        .message("metadata.name must have at most 48 characters, to leave room for its pods' names"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("metadata.name names a Service, so it must start with a letter and have no dots"),
)]
#[x_kube(validation = Rule::new(
    "!has(self.partitioning) || self.partitioning.strategy != 'Range' \
    || self.shards == size(self.partitioning.boundaries) + 1"
).message("with Range partitioning, shards must be one more than the number of boundaries"))]
#[x_kube(validation = Rule::new(
    "has(self.passwordSecret) == has(oldSelf.passwordSecret) \
    && (!has(self.passwordSecret) || self.passwordSecret == oldSelf.passwordSecret)"
).message("passwordSecret cannot change, since old and new pods would differ in their password; create another CacheCluster"))]
#[x_kube(validation = Rule::new("has(self.tls) == has(oldSelf.tls)").message(
    "tls cannot be turned on or off, since no client could reach both old and new pods; create another CacheCluster"
))]
#[serde(rename_all = "camelCase")]
pub struct CacheClusterSpec {
    /// How many primaries share the keys. When it changes, slots move with their keys while they
    /// are served. `kubectl scale` sets it too.
    #[schemars(range(min = 1, max = 128), extend("format" = "int32"))]
    #[serde(default = "default_shards")]
    pub shards: u16,

    /// How many copies each shard has beside its primary. With 0, a shard's keys are lost when
    /// its pod fails.
    #[schemars(range(min = 0, max = 8), extend("format" = "int32"))]
    #[serde(default = "default_replicas_per_shard")]
    pub replicas_per_shard: u16,

    /// Each pod's memory request and limit, such as 256Mi, 1G or 1.5Gi, and at least 32Mi. A
    /// change replaces the pods, one per shard at a time.
    #[serde(default = "default_memory")]
    pub memory: Memory,

    /// Each pod's CPU request, such as 500m or 2. Rounded up to whole cores, it is the pod's limit
    /// and its number of workers. Without it a pod requests 100m, has no limit and runs one worker.
    #[schemars(with = "Cpu")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,

    /// Which keys a full node gives up. LRU takes those that were used least recently. S3FIFO first
    /// takes those that were not used again soon after they came. A change replaces the pods.
    #[serde(default)]
    pub eviction_policy: EvictionPolicy,

    /// Which copy of a shard answers the reads that a node forwards. Primary gives the latest
    /// write. Spread uses each copy that is in sync, and Nearest prefers those in the forwarder's
    /// zone; both may give an older value. A change restarts nothing.
    #[serde(default)]
    pub reads: Reads,

    /// How a failed primary is replaced.
    #[serde(default)]
    pub failover: Failover,

    /// Which shard a key belongs to.
    #[serde(default)]
    pub partitioning: Partitioning,

    /// How changes of shards and memory are made.
    #[serde(default)]
    pub resize: Resize,

    /// The nodes' image, if it is not to be the operator's own. A change replaces the pods.
    #[schemars(pattern(r"^\S+$"))]
    pub image: Option<String>,

    /// The Secrets with which the nodes' image is pulled, if not those that the chart names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalObjectReference>,

    /// Laid over the nodes' pods: tolerations, affinity, a priority class, annotations, more
    /// containers. A change replaces the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,

    /// A Secret of your own with the clients' password. Without it, one is generated in the Secret
    /// NAME-auth. The field cannot change once the cluster exists, but what the Secret holds can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<PasswordSecret>,

    /// With this, the client ports take only TLS. It cannot be added or removed once the cluster
    /// exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,

    /// The memcached port.
    #[serde(default)]
    pub memcached: Memcached,

    /// The Service that has the cluster's name.
    #[serde(default)]
    pub service: Service,

    /// The NetworkPolicy that keeps the internal ports to the cluster's nodes and the operator.
    #[serde(default)]
    pub network_policy: NetworkPolicy,

    /// While it is true, the operator applies no child, deletes no pod and begins no planned
    /// change. Failed primaries are still replaced.
    #[serde(default)]
    pub paused: bool,
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    /// Fewer shards, less memory or another partitioning wait while the keys would not fit. With
    /// this they go ahead, and keys are evicted.
    #[serde(default)]
    pub allow_eviction: bool,

    /// How many MiB a second each move of slots copies, or 0 for no limit.
    #[schemars(range(min = 0), extend("format" = "int32"))]
    #[serde(default = "default_mib_per_second")]
    pub mib_per_second: u32,
}

impl Default for Resize {
    fn default() -> Self {
        Self { allow_eviction: false, mib_per_second: default_mib_per_second() }
    }
}

fn default_mib_per_second() -> u32 {
    (ringcache_control::Spec::MOVE_BYTES_PER_SECOND >> 20) as u32
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
pub struct Failover {
    /// About how long a shard takes no writes when its primary fails, from 500ms to 30s. Raise it
    /// where the network or the machines pause for more than half of it. It can change at any time.
    #[schemars(length(max = 16))]
    #[x_kube(validation = Rule::new(
        "self.matches('^([0-9]*[.]?[0-9]+(ms|s|m))+$') \
        && duration(self) >= duration('500ms') && duration(self) <= duration('30s')"
    ).message("timeout must be from 500ms to 30s, written like 800ms, 2s or 1.5s"))]
    #[serde(default = "default_timeout")]
    pub timeout: String,
}

impl Default for Failover {
    fn default() -> Self {
        Self { timeout: default_timeout() }
    }
}

fn default_timeout() -> String {
    "1s".into()
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum EvictionPolicy {
    #[default]
    Lru,
    S3Fifo,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum Reads {
    #[default]
    Primary,
    Spread,
    Nearest,
}

fn default_shards() -> u16 {
    3
}

fn default_replicas_per_shard() -> u16 {
    1
}

fn default_memory() -> Memory {
    Memory::Quantity("256Mi".into())
}
