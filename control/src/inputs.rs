//! What the platform tells the control loop.

use std::net::SocketAddr;

use crate::{BootId, ClientAddress, FailoverTimeout, ShardId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inputs {
    pub spec: Spec,
    /// Every pod that has an address, ready or not. The list must be complete from the start:
    /// a member that is missing from it and does not answer is given up, with its keys.
    pub candidates: Vec<Candidate>,
    /// Processes whose exit the kubelet, or their parent, has seen. This is taken as proof.
    pub exited: Vec<BootId>,
}

impl Inputs {
    /// The name of the pod that has this admin address.
    pub fn pod_at(&self, admin: SocketAddr) -> Option<&str> {
        self.candidates.iter().find(|pod| pod.admin == admin).map(|pod| &*pod.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    /// Read when the first topology forms. After that the topology's own count holds.
    pub shards: u16,
    /// Beside each primary. Every candidate gets a role; this says how many make a shard complete.
    pub replicas: u16,
    pub failover_timeout: FailoverTimeout,
}

/// A place where a node may be running: a pod, or a child process of local mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The name that the node there reports.
    pub name: String,
    pub shard: ShardId,
    pub admin: SocketAddr,
    pub peer: SocketAddr,
    pub client: ClientAddress,
    /// For spreading primaries.
    pub machine: Option<String>,
    /// It is terminating, and gets no new role.
    pub departing: bool,
}
