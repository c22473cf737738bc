//! One shard's part of the topology.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{BootId, Epoch};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shard {
    /// A failed primary stays here until it is replaced, so that every slot always has an address.
    pub primary: Member,
    /// When `primary` got that role. One process can have it twice, with other keys.
    #[serde(default)]
    pub since: Epoch,
    #[serde(default)]
    pub phase: Phase,
    /// The former primary whose keys `primary` took over. With `None` it started empty.
    pub inherits: Option<BootId>,
    pub replicas: Vec<Replica>,
    #[serde(default)]
    pub neighbour: Option<Neighbour>,
}

/// ```text
///     ┌─ Switching
///     ▼           ⇅
/// TakingOver ⇄ Serving ─▶ Fencing ─▶ Vacant ─▶ Lent ⇄ Returning ─▶ Serving
///     └───────────┴────────────────────┘└─▶ Serving
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// Every earlier primary has stopped for good.
    #[default]
    Serving,
    /// The primary was a guard of those before it, and serves once its grants have run out.
    TakingOver,
    /// The same, but as planned: it serves as soon as the one before it has ended its stream.
    Switching,
    /// The primary is deposed with no heir, and may not know it yet.
    Fencing,
    /// The primary has stopped for good, and no copy is left.
    Vacant,
    /// The ring neighbours serve its slots.
    Lent,
    /// The neighbours are giving its slots up, and the primary waits for that.
    Returning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    #[serde(flatten)]
    pub member: Member,
    #[serde(default)]
    pub standing: Standing,
}

/// Another shard's primary, which guards a shard that has no replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Neighbour {
    #[serde(flatten)]
    pub member: Member,
    pub standing: Standing,
}

/// The steps by which a process becomes a guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// The primary asks it for leases, and serves without them too.
    #[default]
    Asked,
    /// The primary is to need its lease. A replica must also reach `offset` of the stream.
    Needed { offset: u64 },
    /// The primary is known to need its lease. A replica is in sync, and may be promoted.
    Guard,
}

/// One process with a role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The pod's name, which outlives the process.
    pub name: String,
    pub boot: BootId,
    pub admin: SocketAddr,
    pub peer: SocketAddr,
    pub client: ClientAddress,
}

/// Where cluster clients are told to find a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientAddress {
    pub host: String,
    pub port: u16,
}

impl Shard {
    /// A shard as it first forms.
    pub fn new(primary: Member, replicas: impl IntoIterator<Item = Member>) -> Self {
        Self {
            primary,
            since: Epoch::default(),
            phase: Phase::Serving,
            inherits: None,
            replicas: replicas.into_iter().map(Replica::new).collect(),
            neighbour: None,
        }
    }

    /// The primary, then the replicas.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::once(&self.primary).chain(self.replicas.iter().map(|replica| &replica.member))
    }

    pub fn has_guard(&self, boot: BootId) -> bool {
        self.replicas.iter().any(|replica| replica.member.boot == boot && replica.in_sync())
    }

    /// Those that the primary asks for leases.
    pub fn grantors(&self) -> impl Iterator<Item = (&Member, Standing)> {
        let replicas = self.replicas.iter().map(|replica| (&replica.member, replica.standing));
        replicas.chain(self.neighbour.iter().map(|it| (&it.member, it.standing)))
    }
}

impl Phase {
    /// Whether the process that is named as the primary has that role.
    pub fn has_primary(self) -> bool {
        self == Self::Serving || self.is_changing_hands()
    }

    /// An earlier primary may still be serving.
    pub fn is_changing_hands(self) -> bool {
        matches!(self, Self::TakingOver | Self::Switching)
    }

    /// No primary has been serving, and no copy is left.
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Vacant | Self::Lent | Self::Returning)
    }
}

impl Replica {
    pub fn new(member: Member) -> Self {
        Self { member, standing: Standing::Asked }
    }

    pub fn in_sync(&self) -> bool {
        self.standing == Standing::Guard
    }
}
