//! What a committed topology changed, and why.

use std::fmt;
use std::time::Duration;

use crate::ShardId;

/// Displays as a sentence for a log or a Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The first topology.
    Formed {
        shards: usize,
    },
    /// The stored topology was missing, unreadable or behind the nodes', and has been put back.
    Rebuilt,
    /// A replica with a whole copy took over.
    Promoted {
        shard: ShardId,
        from: String,
        to: String,
        evidence: Evidence,
    },
    /// A primary handed over to a replica, as planned.
    Switched {
        shard: ShardId,
        from: String,
        to: String,
        motive: Motive,
    },
    ShardAdded {
        shard: ShardId,
    },
    ShardRemoved {
        shard: ShardId,
    },
    /// A move has ended, and its target serves the slots.
    Moved {
        slots: usize,
        from: ShardId,
        to: ShardId,
    },
    /// The primary failed, and no in-sync copy of its keys is left.
    Lost {
        shard: ShardId,
        name: String,
        evidence: Evidence,
    },
    /// A process took over a lost shard, with no keys.
    StartedEmpty {
        shard: ShardId,
        name: String,
    },
    /// A lost shard's slots passed to its neighbours on the ring.
    Lent {
        shard: ShardId,
    },
    Joined {
        shard: ShardId,
        name: String,
    },
    InSync {
        shard: ShardId,
        name: String,
    },
    OutOfSync {
        shard: ShardId,
        name: String,
    },
    Left {
        shard: ShardId,
        name: String,
        evidence: Evidence,
    },
}

/// Why a primary hands over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motive {
    Departing,
    Outdated,
    Surplus,
    Crowded,
}

/// Why a process is taken to have failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Another process holds the file lock that it held.
    Succeeded,
    /// It said that it has stopped serving. Also, in an event only, a replica that is to end.
    Released,
    /// The kubelet, or its parent, saw it exit.
    Exited,
    /// Its pod is terminating or deleted, and probes have failed for this long. Only for replicas.
    Departed { unanswered: Duration },
    /// Its pod is deleted, and probes have failed for so long that it is given up.
    Abandoned { unanswered: Duration },
    /// Probes have failed for `unanswered`, and it has asked no guard for a lease for `unheard`.
    Silent { unanswered: Duration, unheard: Duration },
}

impl Evidence {
    /// The process is known gone.
    pub fn is_proof(self) -> bool {
        matches!(self, Self::Succeeded | Self::Released | Self::Exited)
    }

    /// For a metric's label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "restarted",
            Self::Released => "released",
            Self::Exited => "exited",
            Self::Departed { .. } | Self::Abandoned { .. } => "deleted",
            Self::Silent { .. } => "silent",
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Formed { shards } => write!(f, "formed the cluster; shards: {shards}"),
            Self::Rebuilt => write!(f, "rebuilt the stored topology"),
            Self::Promoted { shard, from, to, evidence } => {
                write!(f, "shard {shard}: promoted {to}, because primary {from} {evidence}")
            }
            Self::Switched { shard, from, to, motive } => {
                let why = match motive {
                    Motive::Departing => "it is shutting down",
                    Motive::Outdated => "it is to be replaced",
                    Motive::Surplus => "its shard is to have fewer pods",
                    Motive::Crowded => "that spreads the primaries",
                };
                write!(f, "shard {shard}: {from} handed over to {to}, because {why}")
            }
            Self::ShardAdded { shard } => write!(f, "added shard {shard}"),
            Self::ShardRemoved { shard } => write!(f, "removed shard {shard}"),
            Self::Moved { slots, from, to } => {
                write!(f, "moved {slots} slots from shard {from} to shard {to}")
            }
            Self::Lost { shard, name, evidence } => {
                write!(f, "shard {shard}: lost its keys, because primary {name} {evidence}")
            }
            Self::StartedEmpty { shard, name } => write!(f, "shard {shard}: {name} starts empty"),
            Self::Lent { shard } => write!(f, "shard {shard}: its neighbours serve its slots"),
            Self::Joined { shard, name } => write!(f, "shard {shard}: {name} joined as a replica"),
            Self::InSync { shard, name } => write!(f, "shard {shard}: replica {name} is in sync"),
            Self::OutOfSync { shard, name } => {
                write!(f, "shard {shard}: replica {name} is no longer in sync")
            }
            Self::Left { shard, name, evidence } => {
                write!(f, "shard {shard}: replica {name} left, because it {evidence}")
            }
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => write!(f, "was replaced by a new process"),
            Self::Released => write!(f, "is shutting down"),
            Self::Exited => write!(f, "has exited"),
            Self::Departed { unanswered } | Self::Abandoned { unanswered } => {
                write!(f, "was removed and has not answered for {} ms", unanswered.as_millis())
            }
            Self::Silent { unanswered, unheard } => write!(
                f,
                "has not answered probes for {} ms, nor been heard by a guard for {} ms",
                unanswered.as_millis(),
                unheard.as_millis()
            ),
        }
    }
}
