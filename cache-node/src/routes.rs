//! The topology as this node acts on it.

use std::sync::Arc;

use rapidhash::v3::rapidhash_v3;
use ringcache_control::duty::Duty;
use ringcache_control::{BootId, Epoch, Member, Move, Shard, ShardId, SlotSet, Topology};
use ringcache_store::Cursor;

use crate::forward::copies;

#[derive(Clone)]
pub struct Routes {
    topology: Option<Arc<Topology>>,
    /// By slot.
    owners: Arc<[ShardId]>,
    /// The slots whose requests run here. Unlike `owners`, it stays in the CPU's cache.
    served: SlotSet,
    /// Those that it may be read for, as a replica.
    copied: SlotSet,
    serves_all: bool,
    /// It serves just what the ring gives its shard: no slot is changing hands.
    is_settled: bool,
    ring_digest: u32,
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
        Self {
            topology: None,
            owners: Arc::default(),
            served: SlotSet::EMPTY,
            copied: SlotSet::EMPTY,
            serves_all: false,
            is_settled: false,
            ring_digest: 0,
            role: Role::None,
        }
    }
}

impl Routes {
    pub fn new(topology: Arc<Topology>, duty: Duty, served: SlotSet) -> Self {
        let ring = topology.ring_in_force();
        let owners = ring.owners();
        let numbers = owners.iter().map(|owner| owner.0).chain([topology.shards.len() as u16]);
        Self {
            ring_digest: rapidhash_v3(&numbers.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
                as u32,
            is_settled: matches!(duty, Duty::Serve { shard, .. } if ring.slots_of(shard) == served),
            copied: match duty {
                Duty::Follow { shard, .. } if copies::are_whole(&topology, shard) => {
                    ring.slots_of(shard)
                }
                _ => SlotSet::EMPTY,
            },
            serves_all: served == SlotSet::ALL,
            topology: Some(topology),
            owners: owners.into(),
            served,
            role: duty.into(),
        }
    }

    /// Requests for these slots wait, since they are still routed here.
    pub fn without(&self, slots: &SlotSet) -> Self {
        let served = self.served.clone() - slots;
        Self { served, serves_all: false, is_settled: false, ..self.clone() }
    }

    /// What a primary goes by while it has no lease, or is handing over.
    #[cold]
    pub fn without_role(&self) -> Self {
        Self { role: Role::None, copied: SlotSet::EMPTY, ..self.without(&SlotSet::ALL) }
    }

    pub fn served(&self) -> &SlotSet {
        &self.served
    }

    #[inline]
    pub fn copied(&self) -> &SlotSet {
        &self.copied
    }

    /// Equal on nodes that agree on every slot's shard.
    pub fn ring_digest(&self) -> u32 {
        self.ring_digest
    }

    /// It can answer for its shard's part of that ring.
    pub fn is_settled_on(&self, ring_digest: u32) -> bool {
        self.is_settled && self.ring_digest == ring_digest
    }

    /// The move for which it is the source.
    pub fn export(&self) -> Option<&Move> {
        let Role::Primary { shard, since } = self.role else { return None };
        Duty::Serve { shard, since }.export(self.topology()?)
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
        self.serves_all || self.served.contains(slot)
    }

    pub fn is_primary(&self) -> bool {
        matches!(self.role, Role::Primary { .. })
    }

    pub fn serves_all(&self) -> bool {
        self.serves_all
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

    /// It is a primary or a guard, as one that has handed over is.
    pub fn is_in_good_standing(&self, boot: BootId) -> bool {
        self.topology().is_some_and(|topology| {
            topology.led_by(boot).is_some() || topology.shards.iter().any(|it| it.has_guard(boot))
        })
    }

    fn led_shard(&self, shard: ShardId) -> Option<&Shard> {
        self.topology()?.shards.get(shard.index()).filter(|shard| shard.phase.has_primary())
    }
}

/// The cursor itself, or the start of the next of these slots.
pub fn first_within(slots: &SlotSet, cursor: Cursor) -> Option<Cursor> {
    Some(cursor.max(Cursor::start_of(slots.next_from(cursor.slot())?)?))
}
