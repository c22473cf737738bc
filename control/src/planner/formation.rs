//! Which shards there are.

use super::{Plan, Situation};
use crate::observation::Observation;
use crate::{Event, Member, Partitioning, Shard, ShardId, Slot, Topology};

/// Forms the cluster once every shard has a node that answers.
pub(super) fn form(situation: &Situation) -> Option<Plan> {
    let count = situation.inputs.spec.shards;
    // A node not heard from yet may hold a lost topology, or be the better primary.
    let undecided = situation.inputs.candidates.iter().any(|candidate| {
        match situation.observations.get(&candidate.admin) {
            Some(Observation::Answered { .. }) => false,
            Some(Observation::Unanswered(time)) => *time < situation.timeout().silence(),
            None => true,
        }
    });
    if undecided || !(1..=Slot::COUNT).contains(&count.into()) {
        return None;
    }

    let members = (0..count).map(|shard| answering(situation, ShardId(shard)));
    let mut members = members.collect::<Option<Vec<_>>>()?;
    // The other pods are probably about to start, and give a better choice of primaries.
    let is_short = members.iter().any(|it| it.len() <= usize::from(situation.inputs.spec.replicas));
    let mut answers = members.iter().flatten().filter_map(|member| situation.answer_of(member));
    if is_short && !answers.any(|status| situation.is_warm(status)) {
        return None;
    }
    put_primaries_first(situation, &mut members);

    let shards = members.into_iter().map(|mut members| Shard::new(members.remove(0), members));
    let partitioning = &situation.inputs.spec.partitioning;
    let topology = Topology {
        failover_timeout: situation.timeout(),
        interleaved: *partitioning == Partitioning::Modulo,
        ..Topology::new(situation.cluster.clone(), partitioning.first_ring(count), shards.collect())
    };
    Some(Plan { topology, events: vec![Event::Formed { shards: count.into() }] })
}

/// Adds shards, with no slots yet, and removes those that have none left.
pub(super) fn resize(
    situation: &Situation,
    stored: &Topology,
    next: &mut Topology,
    events: &mut Vec<Event>,
) {
    let wanted = situation.inputs.spec.shards;
    for id in (stored.shards.len() as u16..wanted).map(ShardId) {
        let Some(mut members) = answering(situation, id) else { break };
        let primaries = next.shards.iter().map(|shard| &shard.primary);
        members.sort_by_key(|member| situation.sharing_machine(member, primaries.clone()));
        let since = situation.next_epoch();
        next.shards.push(Shard { since, ..Shard::new(members.remove(0), members) });
        events.push(Event::ShardAdded { shard: id });
    }
    for id in (wanted..stored.shards.len() as u16).rev().map(ShardId) {
        if !stored.is_spare(id) || stored.move_of(id).is_some() {
            break;
        }
        next.shards.pop();
        events.push(Event::ShardRemoved { shard: id });
    }
}

fn answering(situation: &Situation, shard: ShardId) -> Option<Vec<Member>> {
    let pods = situation.staying_in(shard);
    let mut members: Vec<_> = pods.filter_map(|pod| situation.process_at(pod)).collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    (!members.is_empty()).then_some(members)
}

/// Takes the machine with the fewest primaries, and then the one that later shards need least.
fn put_primaries_first(situation: &Situation, shards: &mut [Vec<Member>]) {
    let mut least_choice_first: Vec<_> = shards.iter_mut().collect();
    least_choice_first.sort_by_key(|members| members.len());
    for turn in 0..least_choice_first.len() {
        let (decided, open) = least_choice_first.split_at(turn);
        let best = (0..open[0].len()).min_by_key(|&index| {
            let member = &open[0][index];
            let primaries =
                situation.sharing_machine(member, decided.iter().map(|shard| &shard[0]));
            let demand =
                situation.sharing_machine(member, open.iter().flat_map(|shard| shard.iter()));
            (primaries, demand)
        });
        least_choice_first[turn].swap(0, best.unwrap_or(0));
    }
}
