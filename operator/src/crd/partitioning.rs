//! The fields that say which shard has a key.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("(self.strategy == 'Range') == (oldSelf.strategy == 'Range')").message(
        "Range cannot be turned on or off, since every key would change its slot; create another CacheCluster"
    ),
    validation = Rule::new("self.strategy == 'Range' || size(self.boundaries) == 0")
        .message("boundaries are only for the strategy Range"),
)]
pub struct Partitioning {
    /// ConsistentHash moves the fewest keys when shards changes. Modulo gives slot s to shard s mod
    /// shards. Range goes by a key's leading characters, or its hash tag's. Redis Cluster clients
    /// assume CRC16 and would send keys to the wrong node, so with Range the cluster port is off.
    #[serde(default)]
    pub strategy: Strategy,

    /// For Range: where each range but the first begins, as one or two ASCII characters, in
    /// ascending order of bytes. With [G, M, S] there are four shards, and "Mary" is in the third.
    #[schemars(length(max = 127), inner(length(min = 1, max = 2), pattern("^[ -~]+$")))]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    #[x_kube(validation = Rule::new("self.isSorted() && self.all(b, self.indexOf(b) == self.lastIndexOf(b))")
        .message("boundaries must ascend with no repeat; digits come before capitals, and those before small letters"))]
    #[serde(default)]
    pub boundaries: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    #[default]
    ConsistentHash,
    Modulo,
    Range,
}
