//! Which replicas a shard has.

use super::Situation;
use super::situation::{Health, Outlook};
use crate::{Event, Evidence, Replica, Shard, ShardId, Topology};

pub(super) fn update(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
    events: &mut Vec<Event>,
) {
    let is_safe = situation.is_serving(shard);
    let is_copy_needed = shard.phase.has_primary() && !is_safe;
    shard.replicas.retain(|Replica { member, .. }| {
        let evidence = match situation.health(member) {
            Health::Gone(evidence) => evidence,
            // Removing a replica needs no proof, and this one could never be promoted.
            Health::Silent(unanswered) if !situation.is_staying(member) => {
                Evidence::Departed { unanswered }
            }
            // It ends once it is out.
            Health::Answering(_)
                if situation.outlook(member) == Outlook::Departs && !is_copy_needed =>
            {
                Evidence::Released
            }
            _ => return true,
        };
        events.push(Event::Left { shard: id, name: member.name.clone(), evidence });
        false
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
            shard.replicas.push(Replica::new(process));
        }
    }
}
