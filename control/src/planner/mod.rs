//! Decides the next topology. It has no I/O, no clock and no memory of its own.
//!
//! A plan is one epoch, and is complete in itself: whoever stores it may die straight after.

mod check;
mod failover;
mod formation;
mod guards;
mod membership;
mod situation;
#[cfg(test)]
mod tests;
mod vacancy;

pub use check::Violation;
pub use situation::Situation;

use crate::{Event, Topology};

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

fn revise(situation: &Situation, topology: &Topology) -> Option<Plan> {
    let mut events = Vec::new();
    let mut shards = topology.shards.clone();
    for (id, stored) in topology.shards_by_id() {
        let shard = &mut shards[id.index()];
        membership::update(situation, id, shard, &mut events);
        if stored.phase.has_primary() {
            guards::update(situation, topology, id, shard, &mut events);
            events.extend(failover::replace_primary(situation, id, shard));
        } else {
            events.extend(vacancy::advance(situation, topology, id, &mut shards));
        }
    }
    let failover_timeout = situation.inputs.spec.failover_timeout;
    if shards == topology.shards && failover_timeout == topology.failover_timeout {
        return None;
    }
    let epoch = situation.next_epoch();
    Some(Plan {
        topology: Topology { epoch, failover_timeout, shards, ..topology.clone() },
        events,
    })
}
