//! Decides the next topology. It has no I/O, no clock and no memory of its own.
//!
//! A plan is one epoch, and is complete in itself: whoever stores it may die straight after.

mod check;
mod failover;
mod formation;
mod membership;
mod situation;
#[cfg(test)]
mod tests;

pub use check::Violation;
pub use situation::Situation;

use crate::{Epoch, Event, Topology};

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
    let mut shards = Vec::with_capacity(topology.shards.len());
    for (id, shard) in topology.shards_by_id() {
        let mut shard = shard.clone();
        membership::update(situation, id, &mut shard, &mut events);
        events.extend(failover::replace_primary(situation, id, &mut shard));
        shards.push(shard);
    }
    if shards == topology.shards {
        return None;
    }
    let epoch = Epoch(topology.epoch.0.saturating_add(1));
    Some(Plan { topology: Topology { epoch, shards, ..topology.clone() }, events })
}
