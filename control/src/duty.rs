//! What a process does under a topology, and what becomes of its keys when that changes.

use std::sync::Arc;
use std::time::Duration;

use crate::lease::Leases;
use crate::{BootId, Epoch, Move, Phase, ShardId, SlotSet, Stage, Topology};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    /// It only forwards, and leaves its keys as they are.
    #[default]
    Idle,
    Follow {
        shard: ShardId,
        source: BootId,
    },
    Serve {
        shard: ShardId,
        since: Epoch,
    },
}

/// What has come with the streams that a process has read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Received {
    /// The primary whose stream it has read to the end. That has stopped serving.
    pub end_of: Option<BootId>,
    /// The last move that has ended in its keys.
    pub imported: Epoch,
}

pub struct Change {
    pub topology: Arc<Topology>,
    pub duty: Duty,
    pub keys: Keys,
    /// Those whose requests it runs.
    pub served: SlotSet,
    /// Other shards' slots, which start empty if it was not serving them already.
    pub borrowed: SlotSet,
    /// It is waiting to take over, and should look again at this time.
    pub again_at: Option<Duration>,
}

/// What must happen before a duty begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    Keep,
    /// What it holds may have been overwritten elsewhere.
    Drop,
    /// It stops serving and ends its stream. Its keys are then a whole copy of that stream.
    HandOver,
}

/// Where a primary's incoming slots get their keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intake {
    pub id: Epoch,
    pub slots: SlotSet,
    /// With `None` there are no keys to get, and the slots are only emptied.
    pub source: Option<BootId>,
}

impl Duty {
    /// What follows this duty. `None` until there is a topology.
    pub fn next(self, leases: &Leases, received: Received, now: Duration) -> Option<Change> {
        let topology = leases.topology()?.clone();
        let (mut duty, mut again_at) = (Self::of(leases.boot(), &topology), None);
        let (mut keys, mut has_word) = (Keys::Keep, false);
        if let Self::Serve { shard: id, .. } = duty
            && duty != self
        {
            let shard = &topology.shards[id.index()];
            let planned_from = shard.inherits.filter(|_| shard.phase == Phase::Switching);
            has_word = planned_from.is_some() && planned_from == received.end_of;
            if shard.phase.is_changing_hands() && !has_word && now < leases.owes_until() {
                duty = planned_from.map_or(Self::Idle, |source| Self::Follow { shard: id, source });
                again_at = Some(leases.owes_until());
            } else if shard.inherits.is_none() {
                keys = Keys::Drop;
            }
        }
        if let Self::Serve { shard, .. } = self
            && duty != self
        {
            let shard = topology.shards.get(shard.index());
            let is_guard = shard.is_some_and(|shard| shard.has_guard(leases.boot()));
            keys = if is_guard { Keys::HandOver } else { Keys::Drop };
        }
        let imported = if keys == Keys::Drop { Epoch::default() } else { received.imported };
        let served = duty.served(&topology, imported);
        // A switchover passes them on with the rest.
        let borrowed = match duty {
            Self::Serve { shard, .. } if !has_word => {
                served.clone() - &topology.ring.slots_of(shard)
            }
            _ => SlotSet::EMPTY,
        };
        Some(Change { topology, duty, keys, served, borrowed, again_at })
    }

    /// The move whose keys it has yet to get, if there is a way to get them now.
    pub fn intake(self, topology: &Topology, imported: Epoch) -> Option<Intake> {
        let Move { id, from, slots, stage, .. } = self.awaited(topology, imported)?;
        let source = &topology.shards[from.index()];
        let source = match stage {
            Stage::Forfeited => None,
            _ if source.phase.has_primary() => Some(source.primary.boot),
            _ => return None,
        };
        Some(Intake { id: *id, slots: slots.clone(), source })
    }

    /// The move for which it is the source.
    pub fn export(self, topology: &Topology) -> Option<&Move> {
        let Self::Serve { shard, .. } = self else { return None };
        topology.move_of(shard).filter(|it| it.from == shard)
    }

    /// The slots whose keys a primary has no use for.
    pub fn strays(self, topology: &Topology) -> SlotSet {
        let Self::Serve { shard, .. } = self else { return SlotSet::EMPTY };
        let others = SlotSet::ALL - &topology.ring_in_force().slots_of(shard);
        others - topology.move_of(shard).map_or(&SlotSet::EMPTY, |it| &it.slots)
    }

    fn served(self, topology: &Topology, imported: Epoch) -> SlotSet {
        let Self::Serve { shard, .. } = self else { return SlotSet::EMPTY };
        let awaited = self.awaited(topology, imported).map_or(&SlotSet::EMPTY, |it| &it.slots);
        topology.ring_in_force().slots_of(shard) - awaited
    }

    fn awaited(self, topology: &Topology, imported: Epoch) -> Option<&Move> {
        let Self::Serve { shard, .. } = self else { return None };
        topology.move_of(shard).filter(|it| it.to == shard && imported < it.id)
    }

    fn of(boot: BootId, topology: &Topology) -> Self {
        let mut shards = topology.shards_by_id().filter(|(_, shard)| shard.phase.has_primary());
        match shards.find(|(_, shard)| shard.members().any(|member| member.boot == boot)) {
            Some((id, shard)) if shard.primary.boot == boot => {
                Self::Serve { shard: id, since: shard.since }
            }
            Some((id, shard)) => Self::Follow { shard: id, source: shard.primary.boot },
            None => Self::Idle,
        }
    }
}
