//! What the planner needs the platform to do with pods.
//!
//! None of it has to be timely: a pod that is deleted hands over before its process ends.

use super::Situation;
use super::layout::{Layout, Shortfall};
use super::situation::Outlook;
use crate::observation::Observation;
use crate::{Candidate, Phase, Shard, ShardId, Topology, Unwatched};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    /// How many pods each shard should have. Later shards should have none.
    pub pods: Vec<u16>,
    /// Outdated pods that should be deleted now.
    pub restarts: Vec<String>,
    pub slots_to_move: usize,
    /// Why the slots wait.
    pub shortfall: Option<Unwatched<Shortfall>>,
}

impl Fleet {
    pub fn new(situation: &Situation, is_fenced: impl Fn(&Candidate) -> bool) -> Self {
        let (spec, candidates) = (&situation.inputs.spec, situation.inputs.candidates.iter());
        let mut pods = vec![spec.replicas + 1; spec.shards.into()];
        // Waiting for such a pod would make a revert wait for the image that it reverts.
        let is_broken = |pod: &&Candidate| match situation.observations.get(&pod.admin) {
            Some(Observation::Unanswered(time)) => *time >= situation.timeout().silence(),
            _ => false,
        };
        let broken = candidates.filter(|pod| pod.outdated && !pod.departing).filter(is_broken);
        let broken = broken.filter(|pod| situation.topology.is_none() || is_fenced(pod));
        let mut restarts: Vec<_> = broken.map(|pod| pod.name.clone()).collect();
        let Some(topology) = situation.topology else {
            return Self { pods, restarts, ..Self::default() };
        };

        let layout = Layout::new(situation, topology);
        pods.resize(pods.len().max(topology.shards.len()), spec.replicas + 1);
        for (id, shard) in topology.shards_by_id() {
            pods[id.index()] = size(situation, topology, &layout, id, shard);
        }
        restarts.extend(next_restarts(situation, topology, &pods).map(|pod| pod.name.clone()));
        let moving: usize = topology.moves.iter().map(|it| it.slots.len()).sum();
        Self {
            pods,
            restarts,
            slots_to_move: layout.misplaced_slots() + moving,
            shortfall: layout.shortfall.filter(|_| moving == 0).map(Unwatched),
        }
    }
}

/// Pods go by the highest ordinal, whatever they hold, so they wait for a primary that stays.
fn size(
    situation: &Situation,
    topology: &Topology,
    layout: &Layout,
    id: ShardId,
    shard: &Shard,
) -> u16 {
    let wanted = situation.inputs.spec.replicas + 1;
    if topology.is_spare(id) {
        return wanted;
    }
    let holders = shard.members().filter_map(|member| situation.pod_of(member));
    let is_safe = situation.is_serving(shard);
    let held = holders.take(if is_safe { 1 } else { usize::MAX }).map(|pod| pod.ordinal + 1);
    // A lone pod that cannot give its slots away gets a stand-in.
    let needs_heir = shard.phase.has_primary()
        && situation.outlook(&shard.primary) >= Outlook::Outdated
        && !layout.emptying.contains(&id)
        && !awaits_turn(situation, layout, id, shard);
    held.fold(if needs_heir { wanted.max(2) } else { wanted }, u16::max)
}

/// Lone pods are replaced one at a time, and not while another is down.
fn awaits_turn(situation: &Situation, layout: &Layout, id: ShardId, shard: &Shard) -> bool {
    let is_outdated = |shard: &Shard| situation.outlook(&shard.primary) == Outlook::Outdated;
    let others = situation.topology.iter().flat_map(|it| it.shards_by_id());
    let mut others = others.filter(|&(other, _)| other != id);
    is_outdated(shard)
        && situation.staying_in(id).count() == 1
        && (!layout.emptying.is_empty()
            || others.any(|(other, it)| {
                other < id && is_outdated(it) || situation.answer_of(&it.primary).is_none()
            }))
}

/// One for each shard. Until a new pod has shown that it works, one for the whole cluster.
fn next_restarts<'s>(
    situation: &'s Situation,
    topology: &'s Topology,
    sizes: &'s [u16],
) -> impl Iterator<Item = &'s Candidate> {
    let working = move |shard: &'s Shard| {
        let primary = situation.answer_of(&shard.primary).map(|_| &shard.primary);
        let members = situation.followers(shard).map(|(member, _)| member).chain(primary);
        members.filter_map(|member| situation.pod_of(member)).filter(|pod| !pod.departing)
    };
    let is_proven = topology.shards.iter().flat_map(working).any(|pod| !pod.outdated);
    let shortage = move |id: ShardId, shard| {
        let working = working(shard).filter(|pod| pod.ordinal < sizes[id.index()]);
        usize::from(sizes[id.index()]).saturating_sub(working.count())
    };
    let is_whole = topology.shards_by_id().all(|(id, shard)| shortage(id, shard) == 0);
    let shards = topology.shards_by_id().filter(move |_| is_proven || is_whole);
    let next = shards.filter_map(move |(id, shard)| {
        let is_free = |pod: &&Candidate| match pod.name == shard.primary.name {
            true => topology.is_spare(id) && shard.replicas.is_empty(),
            false => shard.phase == Phase::Serving,
        };
        let is_working = |pod: &Candidate| working(shard).any(|it| it.name == pod.name);
        let outdated =
            situation.staying_in(id).filter(|pod| pod.outdated && pod.ordinal < sizes[id.index()]);
        let pod = outdated.filter(is_free).min_by_key(|pod| is_working(pod))?;
        let takes_no_copy = !is_working(pod) && situation.answer_of(&shard.primary).is_some();
        (topology.move_of(id).is_none() && (takes_no_copy || shortage(id, shard) == 0))
            .then_some(pod)
    });
    next.take(if is_proven { usize::MAX } else { 1 })
}
