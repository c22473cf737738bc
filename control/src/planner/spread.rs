//! Evens out the primaries over machines, and then over zones, one switchover at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::situation::Outlook;
use super::{Situation, switchover};
use crate::{Candidate, Event, Member, Motive, Phase, Shard, ShardId, Topology};

/// A switchover that could be made.
struct Choice<'a> {
    shard: ShardId,
    heir: &'a Member,
    from: &'a Candidate,
    to: &'a Candidate,
}

type Place = fn(&Candidate) -> Option<&str>;

/// How many primaries each machine, or each zone, has.
struct Loads<'a>(BTreeMap<&'a str, usize>, Place);

pub(super) fn step(
    situation: &Situation,
    stored: &Topology,
    shards: &mut [Shard],
) -> Option<Event> {
    let is_calm = stored.moves.is_empty()
        && stored.shards.iter().all(|shard| shard.phase == Phase::Serving)
        && situation.inputs.candidates.iter().all(|pod| !pod.departing && !pod.outdated);
    if !is_calm {
        return None;
    }
    let mut choices = Vec::new();
    let mut primaries = Vec::new();
    for (id, shard) in stored.shards_by_id() {
        let from = situation.pod_of(&shard.primary)?;
        primaries.push(from);
        for heir in switchover::heirs(situation, shard).filter(|it| is_proven(situation, it)) {
            choices.push(Choice { shard: id, heir, from, to: situation.pod_of(heir)? });
        }
    }
    let machines = Loads::new(&primaries, |pod| pod.machine.as_deref());
    let zones = Loads::new(&primaries, |pod| pod.zone.as_deref());
    let evens_zones = |it: &&Choice| {
        zones.of(it.to) + 1 < zones.of(it.from) && machines.of(it.to) < machines.of(it.from)
    };
    let chosen = machines.end_of_chain(&choices).or_else(|| choices.iter().find(evens_zones))?;
    let (id, heir) = (chosen.shard, chosen.heir.clone());
    Some(switchover::switch(situation, id, &mut shards[id.index()], heir, Motive::Crowded))
}

fn is_proven(situation: &Situation, heir: &Member) -> bool {
    let following = situation.answer_of(heir).map_or(0, |status| status.change.following_ms);
    situation.outlook(heir) == Outlook::Stays
        && Duration::from_millis(following) >= situation.timeout().probation()
}

impl<'a> Loads<'a> {
    fn new(primaries: &[&'a Candidate], place: Place) -> Self {
        let mut loads = BTreeMap::new();
        primaries
            .iter()
            .filter_map(|pod| place(pod))
            .for_each(|it| *loads.entry(it).or_insert(0) += 1);
        Self(loads, place)
    }

    /// A pod in no known place neither crowds one nor relieves one.
    fn of(&self, pod: &Candidate) -> usize {
        self.1(pod).map_or(1, |place| self.0.get(place).copied().unwrap_or(0))
    }

    /// The last step of the shortest chain that leads from a place to one with two primaries fewer.
    /// Taking it leaves a shorter chain, so this ends.
    fn end_of_chain<'o>(&self, choices: &'o [Choice<'a>]) -> Option<&'o Choice<'a>> {
        let levels: BTreeSet<_> = self.0.values().copied().filter(|&load| load >= 2).collect();
        levels.into_iter().rev().find_map(|level| {
            let mut reached: BTreeSet<_> =
                self.0.iter().filter(|(_, load)| **load >= level).map(|(&at, _)| at).collect();
            loop {
                let is_reached = |pod| self.1(pod).map(|place| reached.contains(place));
                let leads_on = |it: &&Choice<'a>| {
                    (is_reached(it.from), is_reached(it.to)) == (Some(true), Some(false))
                };
                let steps: Vec<_> = choices.iter().filter(leads_on).collect();
                let best = steps.iter().min_by_key(|it| self.of(it.to))?;
                if self.of(best.to) + 2 <= level {
                    return Some(*best);
                }
                reached.extend(steps.iter().filter_map(|it| self.1(it.to)));
            }
        })
    }
}
