//! What the control loop and a node's admin port say to each other, as JSON over HTTP/1.1.
//!
//! | request | answer |
//! | --- | --- |
//! | `GET /v1/status` | [`NodeStatus`] |
//! | `GET /v1/topology` | the node's `Topology`, or 404 |
//! | `PUT /v1/topology` | [`NodeStatus`]; 409 and the reason if it is older, another cluster's or not valid |

use serde::{Deserialize, Serialize};

use crate::{BootId, ClusterId, Epoch};

pub const STATUS_PATH: &str = "/v1/status";
pub const TOPOLOGY_PATH: &str = "/v1/topology";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub cluster: ClusterId,
    pub name: String,
    pub boot: BootId,
    /// Of the topology that it follows, once it has one.
    pub epoch: Option<Epoch>,
    pub holding: Holding,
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
