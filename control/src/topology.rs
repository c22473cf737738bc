//! The one document that says who serves what.

use std::collections::HashSet;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{BootId, ClusterId, Epoch, Ring, ShardId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// The version of this document's format.
    pub format: u32,
    pub cluster: ClusterId,
    pub epoch: Epoch,
    pub ring: Ring,
    /// Indexed by [`ShardId`].
    pub shards: Vec<Shard>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shard {
    /// A failed primary stays here until it is replaced, so that every slot always has an owner.
    pub primary: Member,
    /// The former primary whose keys `primary` took over. A node that becomes primary keeps
    /// its keys only if they are a copy of this process's; otherwise it starts empty.
    pub inherits: Option<BootId>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    #[serde(flatten)]
    pub member: Member,
    /// It holds a whole copy of the primary's keys.
    pub in_sync: bool,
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

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTopology {
    #[error("the topology has format {0}, which this release cannot read")]
    UnknownFormat(u32),
    #[error("the ring gives slots to shard {0}, which the topology does not have")]
    MissingShard(ShardId),
    #[error("the process with boot id {0} has two roles")]
    TwoRoles(BootId),
}

impl Topology {
    pub const FORMAT: u32 = 1;

    /// Checks what decoding cannot. After this, any owner on the ring is an index into `shards`.
    pub fn validate(&self) -> Result<(), InvalidTopology> {
        if self.format != Self::FORMAT {
            return Err(InvalidTopology::UnknownFormat(self.format));
        }
        let mut owners = self.ring.virtual_nodes().iter().map(|&(_, owner)| owner);
        if let Some(owner) = owners.find(|owner| owner.index() >= self.shards.len()) {
            return Err(InvalidTopology::MissingShard(owner));
        }
        let mut seen = HashSet::new();
        match self.members().find(|member| !seen.insert(member.boot)) {
            Some(member) => Err(InvalidTopology::TwoRoles(member.boot)),
            None => Ok(()),
        }
    }

    /// Every process with a role.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.shards.iter().flat_map(Shard::members)
    }

    pub fn shards_by_id(&self) -> impl Iterator<Item = (ShardId, &Shard)> {
        (0..=u16::MAX).map(ShardId).zip(&self.shards)
    }
}

impl Shard {
    /// The primary, then the replicas.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::once(&self.primary).chain(self.replicas.iter().map(|replica| &replica.member))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topology(ring: Ring, primaries: &[u64]) -> Topology {
        let address = SocketAddr::from(([127, 0, 0, 1], 1));
        let shard = |&boot| Shard {
            primary: Member {
                name: format!("node-{boot}"),
                boot: BootId(boot),
                admin: address,
                peer: address,
                client: ClientAddress { host: "localhost".into(), port: 1 },
            },
            inherits: None,
            replicas: Vec::new(),
        };
        Topology {
            format: Topology::FORMAT,
            cluster: ClusterId("test".into()),
            epoch: Epoch(1),
            ring,
            shards: primaries.iter().map(shard).collect(),
        }
    }

    #[test]
    fn validation_names_what_is_wrong() {
        use InvalidTopology::*;
        let good = topology(Ring::balanced(2), &[1, 2]);
        assert_eq!(good.validate(), Ok(()));
        assert_eq!(Topology { format: 9, ..good }.validate(), Err(UnknownFormat(9)));
        assert_eq!(topology(Ring::balanced(2), &[1]).validate(), Err(MissingShard(ShardId(1))));
        assert_eq!(topology(Ring::balanced(2), &[1, 1]).validate(), Err(TwoRoles(BootId(1))));
    }
}
