//! The topology as this node acts on it.

use std::sync::Arc;

use ringcache_control::duty::Duty;
use ringcache_control::{BootId, Epoch, Member, Shard, ShardId, Slot, Topology};

#[derive(Clone)]
pub struct Routes {
    topology: Option<Arc<Topology>>,
    /// By slot.
    owners: Arc<[ShardId]>,
    /// A bit for each slot whose requests run here. Unlike `owners`, it stays in the CPU's cache.
    served: [u64; Slot::COUNT / 64],
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It only forwards: it is new, waiting to take over, or about to exit.
    None,
    Primary {
        shard: ShardId,
        since: Epoch,
    },
    Replica(ShardId),
}

impl From<Duty> for Role {
    fn from(duty: Duty) -> Self {
        match duty {
            Duty::Idle => Self::None,
            Duty::Follow { shard, .. } => Self::Replica(shard),
            Duty::Serve { shard, since } => Self::Primary { shard, since },
        }
    }
}

impl Default for Routes {
    fn default() -> Self {
        Self { topology: None, owners: Arc::default(), served: [0; _], role: Role::None }
    }
}

impl Routes {
    pub fn new(topology: Arc<Topology>, role: Role) -> Self {
        let mut owners = vec![ShardId(0); Slot::COUNT];
        for (range, shard) in topology.ring_in_force().ranges() {
            owners[range.start().index()..=range.end().index()].fill(shard);
        }
        let mut served = [0; _];
        for (slot, &owner) in owners.iter().enumerate() {
            let is_own = matches!(role, Role::Primary { shard, .. } if shard == owner);
            served[slot / 64] |= u64::from(is_own) << (slot % 64);
        }
        Self { topology: Some(topology), owners: owners.into(), served, role }
    }

    /// What a primary goes by while it has no lease.
    #[cold]
    pub fn without_role(&self) -> Self {
        Self { served: [0; _], role: Role::None, ..self.clone() }
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    pub fn epoch(&self) -> Option<Epoch> {
        self.topology().map(|topology| topology.epoch)
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// The shard in which it has a role.
    pub fn home(&self) -> Option<ShardId> {
        match self.role {
            Role::Primary { shard, .. } | Role::Replica(shard) => Some(shard),
            Role::None => None,
        }
    }

    /// The primary that it is a replica of.
    pub fn source(&self) -> Option<&Member> {
        let Role::Replica(shard) = self.role else { return None };
        self.primary(shard)
    }

    #[inline]
    pub fn serves(&self, slot: u16) -> bool {
        self.served[usize::from(slot) % Slot::COUNT / 64] >> (slot % 64) & 1 != 0
    }

    pub fn serves_any(&self) -> bool {
        matches!(self.role, Role::Primary { .. })
    }

    pub fn serves_all(&self) -> bool {
        self.serves_any() && self.topology().is_some_and(|topology| topology.shards.len() == 1)
    }

    /// `None` until there is a topology.
    #[inline]
    pub fn owner(&self, slot: u16) -> Option<ShardId> {
        self.owners.get(usize::from(slot)).copied()
    }

    /// The shard's first slot from `from` on.
    pub fn next_slot_of(&self, shard: ShardId, from: u16) -> Option<u16> {
        (from..self.owners.len() as u16).find(|&slot| self.owners[usize::from(slot)] == shard)
    }

    pub fn primary(&self, shard: ShardId) -> Option<&Member> {
        self.led_shard(shard).map(|shard| &shard.primary)
    }

    /// When the shard's primary got that role.
    pub fn since(&self, shard: ShardId) -> Option<Epoch> {
        self.led_shard(shard).map(|shard| shard.since)
    }

    pub fn is_primary(&self, boot: BootId) -> bool {
        self.topology().is_some_and(|topology| topology.led_by(boot).is_some())
    }

    fn led_shard(&self, shard: ShardId) -> Option<&Shard> {
        self.topology()?.shards.get(shard.index()).filter(|shard| shard.phase.has_primary())
    }
}
