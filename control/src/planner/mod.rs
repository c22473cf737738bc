//! Decides the next topology. It has no I/O, no clock and no memory of its own.
//!
//! A plan is one epoch, and is complete in itself: whoever stores it may die straight after.

mod check;
mod failover;
mod fleet;
mod formation;
mod guards;
mod layout;
mod membership;
mod moving;
mod situation;
mod spread;
mod switchover;
#[cfg(test)]
mod tests;
mod vacancy;

pub use check::Violation;
pub use fleet::Fleet;
pub use layout::Shortfall;
pub use situation::Situation;

use crate::{Event, Phase, Topology, reads};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub topology: Topology,
    pub events: Vec<Event>,
}

/// The next topology, or `None` if the present one should stay. An error is a bug in the planner,
/// caught before it could cost any keys.
pub fn plan(situation: &Situation) -> Result<Option<Plan>, Violation> {
    if situation.a_node_is_ahead() {
        return Ok(None);
    }
    let plan = match situation.topology {
        None => formation::form(situation),
        Some(topology) => revise(situation, topology),
    };
    if let Some(plan) = &plan {
        check::check(situation, &plan.topology)?;
    }
    Ok(plan)
}

fn revise(situation: &Situation, stored: &Topology) -> Option<Plan> {
    let (mut next, mut events) = (stored.clone(), Vec::new());
    next.failover_timeout = situation.inputs.spec.failover_timeout;
    for (id, before) in stored.shards_by_id() {
        let shard = &mut next.shards[id.index()];
        membership::update(situation, id, shard, &mut events);
        if !before.phase.has_primary() {
            events.extend(vacancy::advance(situation, stored, id, &mut next.shards));
            continue;
        }
        guards::update(situation, stored, id, shard, &mut events);
        events.extend(failover::replace_primary(situation, id, shard));
    }
    let lent = |it: &Topology| {
        it.shards.iter().map(|shard| shard.phase == Phase::Lent).collect::<Vec<_>>()
    };
    let has_same_loans = lent(stored) == lent(&next);
    for ((id, before), shard) in stored.shards_by_id().zip(&mut next.shards) {
        if has_same_loans && shard == before {
            events.extend(switchover::relieve(situation, stored, id, shard));
        }
    }
    if situation.inputs.leads {
        formation::resize(situation, stored, &mut next, &mut events);
        (next.reads, next.locations) =
            (situation.inputs.spec.reads, reads::locations(situation.inputs));
    }
    moving::step(situation, stored, &mut next, &mut events);
    if situation.inputs.leads && next == *stored {
        events.extend(spread::step(situation, stored, &mut next.shards));
    }
    (next != *stored)
        .then(|| Plan { topology: Topology { epoch: situation.next_epoch(), ..next }, events })
}
