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
    /// No copy of the shard's keys was left, so a process took over with none.
    StartedEmpty {
        shard: ShardId,
        from: String,
        to: String,
        evidence: Evidence,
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

/// Why a process is taken to have failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Another process answers in its place.
    Succeeded,
    /// Its pod is terminating or deleted, and probes have failed for this long.
    Departed { unanswered: Duration },
    /// Probes have failed for `unanswered`, and no replica has heard from it for `unheard`.
    Silent { unanswered: Duration, unheard: Duration },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Formed { shards } => write!(f, "formed the cluster; shards: {shards}"),
            Self::Rebuilt => write!(f, "rebuilt the stored topology"),
            Self::Promoted { shard, from, to, evidence } => {
                write!(f, "shard {shard}: promoted {to}, because primary {from} {evidence}")
            }
            Self::StartedEmpty { shard, from, to, evidence } => write!(
                f,
                "shard {shard}: {to} starts empty, because primary {from} {evidence} \
                 and no copy is left"
            ),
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
            Self::Departed { unanswered } => {
                write!(f, "was removed and has not answered for {} ms", unanswered.as_millis())
            }
            Self::Silent { unanswered, unheard } => write!(
                f,
                "has not answered probes for {} ms, nor been heard by a replica for {} ms",
                unanswered.as_millis(),
                unheard.as_millis()
            ),
        }
    }
}
