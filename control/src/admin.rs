//! What is said on a node's admin port, by the control loop and by other nodes, as JSON over HTTP/1.1.
//!
//! | request | answer |
//! | --- | --- |
//! | `GET /v1/status` | [`NodeStatus`] |
//! | `GET /v1/epoch` | the epoch of the node's topology, or null. Unlike the status, nodes ask this too |
//! | `GET /v1/topology` | the node's `Topology`, or 404 |
//! | `PUT /v1/topology` | [`NodeStatus`]; 409 and the reason if it is older, another cluster's or not valid |
//! | `POST /v1/lease`, with an [`Ask`] | [`Grant`] |

use serde::{Deserialize, Serialize};

use crate::{BootId, ClusterId, Epoch};

pub const STATUS_PATH: &str = "/v1/status";
pub const EPOCH_PATH: &str = "/v1/epoch";
pub const TOPOLOGY_PATH: &str = "/v1/topology";
pub const LEASE_PATH: &str = "/v1/lease";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub cluster: ClusterId,
    pub name: String,
    pub boot: BootId,
    /// Of the topology that all its workers have acted on, once there is one.
    pub epoch: Option<Epoch>,
    pub holding: Holding,
    #[serde(default)]
    pub leases: LeaseStatus,
    #[serde(default)]
    pub change: ChangeStatus,
    /// The [digest](crate::tls::Identity::digest) of the certificates that it uses.
    #[serde(default)]
    pub identity: u64,
}

/// What planned changes go by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeStatus {
    /// It has been asked to end, and will once nothing depends on it.
    pub leaving: bool,
    /// Of items and index.
    pub data_bytes: u64,
    pub memory_bytes: u64,
    /// How long its link to its primary has lasted.
    pub following_ms: u64,
    /// Those that read its stream and are too far behind to take over without a pause.
    pub lagging: Vec<BootId>,
    /// It has copied all of a move's keys, and is following their changes.
    pub import: Option<Import>,
    /// The last move that has ended in its keys, or in those of which it has a copy.
    pub imported: Epoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    pub id: Epoch,
    pub source: BootId,
    /// Where its own stream had come when the copy was whole.
    pub offset: u64,
}

impl NodeStatus {
    /// It is that process, or has succeeded it in its pod.
    pub fn stands_for(&self, boot: BootId) -> bool {
        self.boot == boot || self.leases.predecessors.contains(&boot)
    }
}

/// The keys that a node holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Holding {
    /// It has just started, or it was deposed and has dropped its keys.
    Nothing,
    /// It is a primary, and has put `offset` bytes of changes on its stream.
    Original { offset: u64 },
    /// A full sync from `source` has begun and not ended.
    Partial { source: BootId },
    /// All that `source` held at `offset`. `silent_ms` is how long ago it last heard from
    /// `source`, which sends something every 100 ms; `connected` is whether that link is open.
    Whole { source: BootId, offset: u64, silent_ms: u64, connected: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseStatus {
    pub uptime_ms: u64,
    /// Processes that held the file lock which this one holds now.
    pub predecessors: Vec<BootId>,
    /// It is about to exit, and has sent its last reply as a primary.
    pub released: bool,
    /// A primary that it no longer backs may still hold a lease from it.
    pub owes: bool,
    /// For each primary that it backs, how long ago that last asked.
    pub unheard_ms: Vec<(BootId, u64)>,
    /// Those that it asks, as a primary.
    pub grantors: Vec<Grantor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grantor {
    pub boot: BootId,
    pub leased: bool,
    /// How long it has been asked in vain.
    pub awaited_ms: u64,
}

/// A primary's request for a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub primary: BootId,
    pub guard: BootId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Of the guard's topology, so that whichever side is ahead can pass its own on.
    pub epoch: Option<Epoch>,
    /// `None` for a refusal.
    pub lease_ms: Option<u64>,
}
