//! What the platform tells the control loop.

use std::net::SocketAddr;
use std::time::Duration;

use crate::{BootId, ClientAddress, FailoverTimeout, Partitioning, Reads, ShardId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inputs {
    pub spec: Spec,
    /// Every pod that has an address, ready or not. The list must be complete from the start:
    /// a member that is missing from it and does not answer is given up, with its keys.
    pub candidates: Vec<Candidate>,
    /// Processes whose exit the kubelet, or their parent, has seen. This is taken as proof.
    pub exited: Vec<BootId>,
    /// This loop makes planned changes. Any loop handles failures and departures. Two that lead
    /// at once break no promise, but may undo each other's steps if they disagree on the spec.
    pub leads: bool,
}

impl Inputs {
    /// For a loop that has no rival.
    pub fn new(spec: Spec, candidates: Vec<Candidate>) -> Self {
        Self { spec, candidates, exited: Vec::new(), leads: true }
    }

    /// The name of the pod that has this admin address.
    pub fn pod_at(&self, admin: SocketAddr) -> Option<&str> {
        self.candidates.iter().find(|pod| pod.admin == admin).map(|pod| &*pod.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub shards: u16,
    /// Beside each primary. Every candidate gets a role; this says how many make a shard complete.
    pub replicas: u16,
    pub failover_timeout: FailoverTimeout,
    pub partitioning: Partitioning,
    pub reads: Reads,
    /// A scale-in goes ahead even if the keys will not fit.
    pub allows_eviction: bool,
    /// For each move. `None` is as fast as it goes.
    pub move_bytes_per_second: Option<u64>,
    /// How long after a process starts clients may still be unable to reach it.
    pub warm_up: Duration,
}

impl Spec {
    /// Leaves most of a core to clients, even with the smallest items.
    pub const MOVE_BYTES_PER_SECOND: u64 = 32 << 20;

    pub fn new(shards: u16, replicas: u16) -> Self {
        Self {
            shards,
            replicas,
            failover_timeout: FailoverTimeout::default(),
            partitioning: Partitioning::default(),
            reads: Reads::default(),
            allows_eviction: false,
            move_bytes_per_second: Some(Self::MOVE_BYTES_PER_SECOND),
            warm_up: Duration::ZERO,
        }
    }
}

/// A place where a node may be running: a pod, or a child process of local mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The name that the node there reports.
    pub name: String,
    pub shard: ShardId,
    /// Among its shard's pods. A shard shrinks by the highest.
    pub ordinal: u16,
    pub admin: SocketAddr,
    pub peer: SocketAddr,
    pub client: ClientAddress,
    /// For spreading primaries.
    pub machine: Option<String>,
    pub zone: Option<String>,
    /// It is terminating, and gets no new role.
    pub departing: bool,
    /// It was made from an earlier image, memory size or template, and is to be replaced.
    pub outdated: bool,
}

impl Candidate {
    /// One that is staying, on no known machine.
    pub fn new(
        name: String,
        (shard, ordinal): (ShardId, u16),
        [admin, peer]: [SocketAddr; 2],
        client: ClientAddress,
    ) -> Self {
        let (machine, zone, departing, outdated) = (None, None, false, false);
        Self { name, shard, ordinal, admin, peer, client, machine, zone, departing, outdated }
    }
}
