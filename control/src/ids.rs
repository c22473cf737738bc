//! Identifiers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Tells clusters apart, also one that was deleted from one made again under its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub String);

/// A shard's position in [`Topology::shards`](crate::Topology::shards).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardId(pub u16);

/// Orders a cluster's topologies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Names one run of one process. Roles go to these, so a restarted pod has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BootId(pub u64);

impl ShardId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl BootId {
    /// Below 2^53, so that every JSON reader shows it exactly.
    pub fn random() -> Self {
        Self(rand::random::<u64>() >> 11)
    }
}

macro_rules! display_inner {
    ($($id:ty),*) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

display_inner!(ClusterId, ShardId, Epoch, BootId);
