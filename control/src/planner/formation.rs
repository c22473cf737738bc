//! The first topology.

use super::{Plan, Situation};
use crate::observation::Observation;
use crate::{Epoch, Event, Member, Ring, Shard, ShardId, Slot, Topology};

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

    let answering = |shard| {
        let pods = situation.staying_in(ShardId(shard));
        let mut members: Vec<_> = pods.filter_map(|pod| situation.process_at(pod)).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        (!members.is_empty()).then_some(members)
    };
    let mut members = (0..count).map(answering).collect::<Option<Vec<_>>>()?;
    put_primaries_first(situation, &mut members);

    let shards = members.into_iter().map(|mut members| Shard::new(members.remove(0), members));
    let topology = Topology {
        format: Topology::FORMAT,
        cluster: situation.cluster.clone(),
        epoch: Epoch(1),
        failover_timeout: situation.timeout(),
        ring: Ring::balanced(count),
        shards: shards.collect(),
    };
    Some(Plan { topology, events: vec![Event::Formed { shards: count.into() }] })
}

/// Takes the machine with the fewest primaries, and then the one that later shards need least.
fn put_primaries_first(situation: &Situation, shards: &mut [Vec<Member>]) {
    let mut least_choice_first: Vec<_> = shards.iter_mut().collect();
    least_choice_first.sort_by_key(|members| members.len());
    for turn in 0..least_choice_first.len() {
        let (decided, open) = least_choice_first.split_at(turn);
        let best = (0..open[0].len()).min_by_key(|&index| {
            let member = &open[0][index];
            let primaries = situation.neighbours(member, decided.iter().map(|shard| &shard[0]));
            let demand = situation.neighbours(member, open.iter().flat_map(|shard| shard.iter()));
            (primaries, demand)
        });
        least_choice_first[turn].swap(0, best.unwrap_or(0));
    }
}
