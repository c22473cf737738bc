//! Which replicas a shard has, and which of them are in sync.

use std::time::Duration;

use super::Situation;
use super::situation::Health;
use crate::admin::Holding;
use crate::{Event, Member, Replica, Shard, ShardId, Topology, timing};

pub(super) fn update(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
    events: &mut Vec<Event>,
) {
    let Shard { primary, replicas, .. } = shard;
    replicas.retain_mut(|replica| {
        let name = || replica.member.name.clone();
        match situation.health(&replica.member) {
            Health::Gone(evidence) => {
                events.push(Event::Left { shard: id, name: name(), evidence });
                return false;
            }
            Health::Answering(holding) => {
                let in_sync = is_in_sync(situation, primary, replica, holding);
                match (replica.in_sync, in_sync) {
                    (false, true) => events.push(Event::InSync { shard: id, name: name() }),
                    (true, false) => events.push(Event::OutOfSync { shard: id, name: name() }),
                    _ => {}
                }
                replica.in_sync = in_sync;
            }
            Health::Unsure | Health::Silent(_) => {}
        }
        true
    });

    for process in situation.staying_in(id).filter_map(|pod| situation.process_at(pod)) {
        let replicas = shard.replicas.iter_mut().map(|replica| &mut replica.member);
        let mut members = std::iter::once(&mut shard.primary).chain(replicas);
        let mut anywhere = situation.topology.into_iter().flat_map(Topology::members);
        if let Some(member) = members.find(|member| member.boot == process.boot) {
            // Its addresses may have changed.
            *member = process;
        } else if !anywhere.any(|member| member.boot == process.boot) {
            events.push(Event::Joined { shard: id, name: process.name.clone() });
            shard.replicas.push(Replica { member: process, in_sync: false });
        }
    }
}

fn is_in_sync(
    situation: &Situation,
    primary: &Member,
    replica: &Replica,
    holding: Holding,
) -> bool {
    let Holding::Whole { source, silent_ms, .. } = holding else { return false };
    let unheard = Duration::from_millis(silent_ms);
    if source != primary.boot {
        false
    } else if replica.in_sync {
        // A copy falls behind only if the primary goes on without it.
        unheard < timing::OUT_OF_SYNC || !matches!(situation.health(primary), Health::Answering(_))
    } else {
        unheard < timing::FAILURE
    }
}
