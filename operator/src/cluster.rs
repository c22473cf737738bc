//! A `CacheCluster` that has been checked, with the names and labels of its children.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use ringcache_control::{ClusterId, FailoverTimeout, Partitioning, Reads, ShardId, Spec};

use crate::crd::{self, CacheCluster, CacheClusterSpec, Manifest, Strategy};
use crate::error::Error;

/// Of every label and annotation that is the operator's to set.
pub const OWN_PREFIX: &str = "ringcache.dev/";
/// The cluster's name. The operator watches only what has this label.
pub const CLUSTER_LABEL: &str = "ringcache.dev/cluster";
/// The cluster's uid, which sets its pods apart from those of a deleted cluster of that name.
pub const ID_LABEL: &str = "ringcache.dev/cluster-id";
/// On the pods that the cluster's Service leads to.
pub const SERVING_LABEL: &str = "ringcache.dev/serving";
pub const ROLE_LABEL: &str = "ringcache.dev/role";
const SHARD_LABEL: &str = "ringcache.dev/shard";
/// On a manifest. Each new value asks for a new authority.
const RENEW_ANNOTATION: &str = "ringcache.dev/renew-authority";

/// From a pod's start until every machine routes its Service.
const WARM_UP: Duration = Duration::from_secs(3);

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub namespace: String,
    pub name: String,
    pub id: ClusterId,
    pub spec: Spec,
    pub memory_bytes: u64,
    pub millicores: Option<u64>,
    pub renewal_request: Option<String>,
    /// For the fields that are passed on as they were written.
    pub declared: Arc<CacheClusterSpec>,
}

impl Cluster {
    pub fn validate(manifest: &Manifest) -> Result<Self, Error> {
        let object = manifest.0.as_ref().map_err(|e| Error::InvalidSpec(e.to_string()))?;
        let ObjectMeta { namespace: Some(namespace), name: Some(name), uid: Some(uid), .. } =
            object.metadata.clone()
        else {
            return Err(Error::InvalidSpec("it lacks a namespace, a name or a uid".into()));
        };
        let spec = &object.spec;
        if spec.shards == 0 {
            return Err(Error::InvalidSpec("spec.shards must be at least 1".into()));
        }
        let invalid = |error: anyhow::Error| Error::InvalidSpec(format!("{error:#}"));
        Ok(Self {
            namespace,
            name,
            id: ClusterId(uid),
            spec: control_spec(spec).map_err(invalid)?,
            memory_bytes: spec.memory.bytes().map_err(invalid)?,
            millicores: spec.cpu.as_ref().map(|it| it.millicores()).transpose().map_err(invalid)?,
            renewal_request: object.annotations().get(RENEW_ANNOTATION).cloned(),
            declared: Arc::new(spec.clone()),
        })
    }

    pub fn has_cluster_port(&self) -> bool {
        !self.spec.partitioning.is_range()
    }

    /// Of its StatefulSet and its disruption budget.
    pub fn shard_name(&self, shard: ShardId) -> String {
        format!("{}-{shard}", self.name)
    }

    /// Of a pod and of its Service.
    pub fn pod_name(&self, shard: ShardId, ordinal: u16) -> String {
        format!("{}-{shard}-{ordinal}", self.name)
    }

    /// The inverse of [`Self::shard_name`].
    pub fn shard_named(&self, name: &str) -> Option<ShardId> {
        name.strip_prefix(&self.name)?.strip_prefix('-')?.parse().ok().map(ShardId)
    }

    /// The inverse of [`Self::pod_name`].
    pub fn place_of(&self, pod: &str) -> Option<(ShardId, u16)> {
        let (shard, ordinal) = pod.strip_prefix(&self.name)?.strip_prefix('-')?.split_once('-')?;
        Some((ShardId(shard.parse().ok()?), ordinal.parse().ok()?))
    }

    pub fn auth_secret_name(&self) -> String {
        format!("{}-auth", self.name)
    }

    pub fn ca_secret_name(&self) -> String {
        format!("{}-ca", self.name)
    }

    pub fn identity_secret_name(&self) -> String {
        format!("{}-identity", self.name)
    }

    /// Not the cluster's plain name, which its users give to policies of their own.
    pub fn network_policy_name(&self) -> String {
        format!("{}-ringcache", self.name)
    }

    pub fn topology_name(&self) -> String {
        format!("{}-topology", self.name)
    }

    pub fn selector(&self) -> Labels {
        [(CLUSTER_LABEL.into(), self.name.clone()), (ID_LABEL.into(), self.id.0.clone())].into()
    }

    pub fn shard_selector(&self, shard: ShardId) -> Labels {
        let mut labels = self.selector();
        labels.insert(SHARD_LABEL.into(), shard.to_string());
        labels
    }

    /// None come from the manifest: a GitOps tool prunes whatever carries its labels.
    pub fn labels(&self) -> Labels {
        let mut labels = self.selector();
        labels.insert("app.kubernetes.io/name".into(), "ringcache".into());
        labels.insert("app.kubernetes.io/managed-by".into(), "cache-operator".into());
        labels
    }

    pub fn child_metadata(&self, name: String) -> ObjectMeta {
        ObjectMeta {
            name: Some(name),
            namespace: Some(self.namespace.clone()),
            labels: Some(self.labels()),
            owner_references: Some(vec![OwnerReference {
                api_version: CacheCluster::api_version(&()).into(),
                kind: CacheCluster::kind(&()).into(),
                name: self.name.clone(),
                uid: self.id.0.clone(),
                controller: Some(true),
                block_owner_deletion: Some(true),
            }]),
            ..ObjectMeta::default()
        }
    }

    pub fn owns(&self, object: &impl Resource) -> bool {
        object.meta().owner_references.iter().flatten().any(|owner| owner.uid == self.id.0)
    }

    pub fn must_own<K: Resource<DynamicType = ()>>(&self, object: &K) -> Result<(), Error> {
        if self.owns(object) {
            return Ok(());
        }
        let name = object.meta().name.clone().unwrap_or_default();
        Err(Error::NameTaken { kind: K::kind(&()).into(), name })
    }
}

fn control_spec(spec: &CacheClusterSpec) -> anyhow::Result<Spec> {
    let boundaries = &spec.partitioning.boundaries;
    let partitioning = match spec.partitioning.strategy {
        Strategy::ConsistentHash => Partitioning::ConsistentHash,
        Strategy::Modulo => Partitioning::Modulo,
        Strategy::Range => {
            ensure!(boundaries.len() + 1 == usize::from(spec.shards), "each shard needs a range");
            Partitioning::range(boundaries)?
        }
    };
    let rate = u64::from(spec.resize.mib_per_second) << 20;
    Ok(Spec {
        shards: spec.shards,
        replicas: spec.replicas_per_shard,
        failover_timeout: failover_timeout(&spec.failover.timeout)
            .context("spec.failover.timeout")?,
        partitioning,
        allows_eviction: spec.resize.allow_eviction,
        move_bytes_per_second: (rate > 0).then_some(rate),
        warm_up: WARM_UP,
        reads: match spec.reads {
            crd::Reads::Primary => Reads::Primary,
            crd::Reads::Spread => Reads::Spread,
            crd::Reads::Nearest => Reads::Nearest,
        },
    })
}

fn failover_timeout(text: &str) -> anyhow::Result<FailoverTimeout> {
    let duration = Duration::from(text.parse::<kube::core::Duration>()?);
    Ok(u64::try_from(duration.as_millis())?.try_into()?)
}

#[cfg(test)]
impl Cluster {
    pub fn example() -> Self {
        Self::example_with(serde_json::json!({}))
    }

    pub fn example_with(spec: serde_json::Value) -> Self {
        let mut object = CacheCluster::new("demo", serde_json::from_value(spec).unwrap());
        object.metadata.namespace = Some("apps".into());
        object.metadata.uid = Some("uid".into());
        Self::validate(&kube::core::DeserializeGuard(Ok(object))).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_pods_names_give_a_place() {
        let cluster = Cluster::example();
        assert_eq!(cluster.place_of(&cluster.pod_name(ShardId(12), 3)), Some((ShardId(12), 3)));
        for name in ["demo", "demo-1", "demo-1-2-3", "demo2-1-2", "other-1-2"] {
            assert_eq!(cluster.place_of(name), None, "{name}");
        }
    }
}
