//! The one document that says who serves what.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    BootId, ClusterId, Epoch, FailoverTimeout, Locations, Member, Move, Phase, Reads, Ring, Shard,
    ShardId,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// The version of this document's format. Nodes pass on only the fields that they know, so a
    /// field that changes what they do needs a new one.
    pub format: u32,
    pub cluster: ClusterId,
    pub epoch: Epoch,
    #[serde(default, rename = "failoverTimeoutMs")]
    pub failover_timeout: FailoverTimeout,
    /// Requests go by [`ring_in_force`](Self::ring_in_force).
    pub ring: Ring,
    /// Indexed by [`ShardId`].
    pub shards: Vec<Shard>,
    #[serde(default)]
    pub moves: Vec<Move>,
    /// `Modulo` has shaped the ring. That is balanced, but has a range for every slot.
    #[serde(default)]
    pub interleaved: bool,
    #[serde(default, skip_serializing_if = "Reads::is_primary")]
    pub reads: Reads,
    #[serde(default, skip_serializing_if = "Locations::is_empty")]
    pub locations: Locations,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTopology {
    #[error("the topology has format {0}, which this release cannot read")]
    UnknownFormat(u32),
    #[error("the ring gives slots to shard {0}, which the topology does not have")]
    MissingShard(ShardId),
    #[error("the process with boot id {0} has two roles")]
    TwoRoles(BootId),
    #[error("every shard on the ring has lent its slots to the others")]
    AllLent,
    #[error("shard {0} has part in two moves, or moves slots to itself")]
    TwoMoves(ShardId),
}

impl Topology {
    pub const FORMAT: u32 = 1;

    /// The first of a cluster.
    pub fn new(cluster: ClusterId, ring: Ring, shards: Vec<Shard>) -> Self {
        Self {
            format: Self::FORMAT,
            cluster,
            epoch: Epoch(1),
            failover_timeout: FailoverTimeout::default(),
            ring,
            shards,
            moves: Vec::new(),
            interleaved: false,
            reads: Reads::default(),
            locations: Locations::new(),
        }
    }

    /// Checks what decoding cannot. After this, any owner on the ring is an index into `shards`.
    pub fn validate(&self) -> Result<(), InvalidTopology> {
        if self.format != Self::FORMAT {
            return Err(InvalidTopology::UnknownFormat(self.format));
        }
        let (mut moving, mut seen) =
            (self.moves.iter().flat_map(|it| [it.from, it.to]), HashSet::new());
        let mut owners =
            self.ring.virtual_nodes().iter().map(|&(_, owner)| owner).chain(moving.clone());
        if let Some(shard) = moving.find(|&shard| !seen.insert(shard)) {
            return Err(InvalidTopology::TwoMoves(shard));
        }
        if let Some(owner) = owners.find(|owner| owner.index() >= self.shards.len()) {
            return Err(InvalidTopology::MissingShard(owner));
        }
        if self.ring.virtual_nodes().iter().all(|&(_, owner)| self.is_lent(owner)) {
            return Err(InvalidTopology::AllLent);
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

    /// The members, and the neighbours, which may have lost their own roles. Some come twice.
    pub fn named(&self) -> impl Iterator<Item = &Member> {
        let neighbours = self.shards.iter().flat_map(|shard| &shard.neighbour);
        self.members().chain(neighbours.map(|neighbour| &neighbour.member))
    }

    /// The shard of which that process is the primary.
    pub fn led_by(&self, boot: BootId) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.primary.boot == boot && shard.phase.has_primary())
    }

    /// The ring without the shards that have lent their slots.
    ///
    /// # Panics
    /// If the topology is not [valid](Self::validate).
    pub fn ring_in_force(&self) -> Ring {
        let present = self.ring.virtual_nodes().iter().filter(|&&(_, owner)| !self.is_lent(owner));
        Ring::try_from(present.copied().collect::<Vec<_>>()).expect("some shard is not lent")
    }

    pub fn move_of(&self, shard: ShardId) -> Option<&Move> {
        self.moves.iter().find(|it| it.involves(shard))
    }

    /// It has no slots, and is not still serving any that it has given away.
    pub fn is_spare(&self, shard: ShardId) -> bool {
        self.ring.virtual_nodes().iter().all(|&(_, owner)| owner != shard)
            && !self.move_of(shard).is_some_and(Move::is_committed)
    }

    /// Slots, a copy or a lease depend on that process.
    pub fn relies_on(&self, boot: BootId) -> bool {
        self.shards_by_id().any(|(id, shard)| {
            let is_busy = || !self.is_spare(id) || self.move_of(id).is_some();
            shard.grantors().any(|(member, _)| member.boot == boot)
                || shard.primary.boot == boot && shard.phase.has_primary() && is_busy()
        })
    }

    fn is_lent(&self, shard: ShardId) -> bool {
        self.shards[shard.index()].phase == Phase::Lent
    }

    pub fn shards_by_id(&self) -> impl Iterator<Item = (ShardId, &Shard)> {
        (0..=u16::MAX).map(ShardId).zip(&self.shards)
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;
    use crate::ClientAddress;

    fn topology(ring: Ring, primaries: &[u64]) -> Topology {
        let address = SocketAddr::from(([127, 0, 0, 1], 1));
        let shard = |&boot| {
            let primary = Member {
                name: format!("node-{boot}"),
                boot: BootId(boot),
                admin: address,
                peer: address,
                client: ClientAddress { host: "localhost".into(), port: 1 },
            };
            Shard::new(primary, [])
        };
        Topology::new(ClusterId("test".into()), ring, primaries.iter().map(shard).collect())
    }

    #[test]
    fn validation_names_what_is_wrong() {
        use InvalidTopology::*;
        let good = topology(Ring::balanced(2), &[1, 2]);
        assert_eq!(good.validate(), Ok(()));
        assert_eq!(Topology { format: 9, ..good }.validate(), Err(UnknownFormat(9)));
        assert_eq!(topology(Ring::balanced(2), &[1]).validate(), Err(MissingShard(ShardId(1))));
        assert_eq!(topology(Ring::balanced(2), &[1, 1]).validate(), Err(TwoRoles(BootId(1))));
        let mut lent = topology(Ring::balanced(1), &[1]);
        lent.shards[0].phase = Phase::Lent;
        assert_eq!(lent.validate(), Err(AllLent));
    }

    #[test]
    fn a_document_without_a_timeout_has_the_default_and_one_out_of_range_is_refused() {
        let topology = topology(Ring::balanced(1), &[1]);
        let mut document = serde_json::to_value(&topology).unwrap();
        document["failoverTimeoutMs"] = 0.into();
        assert!(serde_json::from_value::<Topology>(document.clone()).is_err());
        document.as_object_mut().unwrap().remove("failoverTimeoutMs");
        assert_eq!(serde_json::from_value::<Topology>(document).unwrap(), topology);
    }
}
