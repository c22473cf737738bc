//! What a process does under a topology, and what becomes of its keys when that changes.

use std::sync::Arc;
use std::time::Duration;

use crate::lease::Leases;
use crate::{BootId, Epoch, Phase, ShardId, Topology};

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

pub struct Change {
    pub topology: Arc<Topology>,
    pub duty: Duty,
    /// What it holds may have been overwritten elsewhere, and has to go before `duty` begins.
    pub drops_keys: bool,
    /// It is waiting to take over, and should look again at this time.
    pub again_at: Option<Duration>,
}

impl Duty {
    /// What follows this duty. `None` until there is a topology.
    pub fn next(self, leases: &Leases, now: Duration) -> Option<Change> {
        let topology = leases.topology()?.clone();
        let (mut duty, mut again_at) = (Self::of(leases.boot(), &topology), None);
        let mut starts_empty = false;
        if let Self::Serve { shard, .. } = duty
            && duty != self
        {
            let shard = &topology.shards[shard.index()];
            if shard.phase == Phase::TakingOver && now < leases.owes_until() {
                (duty, again_at) = (Self::Idle, Some(leases.owes_until()));
            } else {
                starts_empty = shard.inherits.is_none();
            }
        }
        let steps_down = matches!(self, Self::Serve { .. }) && duty != self;
        Some(Change { topology, duty, drops_keys: steps_down || starts_empty, again_at })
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
