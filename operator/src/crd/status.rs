//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CacheClusterStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,

    /// Ready: clients can connect through the Services, every replica is in sync, and no change is
    /// under way. Progressing: one is. Degraded: a shard lacks its primary or a replica. Spread: no
    /// two copies of a shard share a machine or a zone.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The pod that is each shard's primary, in the order of the shards.
    #[serde(default)]
    pub primaries: Vec<String>,

    /// How many shards there are now.
    #[schemars(extend("format" = "int32"))]
    #[serde(default)]
    pub shards: u16,

    /// Selects one pod of each shard, its primary, as a HorizontalPodAutoscaler needs.
    #[serde(default)]
    pub selector: String,

    /// What is left of a change, in a few words.
    #[serde(default)]
    pub progress: String,

    /// The authority for the internal ports. It is renewed every 90 days, and for each new value of
    /// the annotation ringcache.dev/renew-authority.
    pub authority: Option<AuthorityStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AuthorityStatus {
    /// When the newest authority was made.
    pub issued: Option<Time>,

    /// How far its renewal has come: TrustingNew, UsingNew, DroppingOld or Done.
    pub renewal: String,

    /// The pods that have yet to take that step.
    pub awaited: Vec<String>,

    /// Once the renewal is done, the last value of the annotation that asked for one.
    pub request: Option<String>,
}
