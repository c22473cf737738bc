//! Starts, advances and ends [moves](crate::moves).

use std::collections::BTreeMap;

use super::Situation;
use super::layout::Layout;
use crate::admin::NodeStatus;
use crate::{
    Event, Move, Partitioning, Phase, Shard, ShardId, Slot, Spec, Stage, Standing, Topology, memory,
};

/// A move takes at most this share of a node's capacity. Until it ends both sides hold its keys,
/// and a failover makes it start again.
const CAPACITY_SHARE: u64 = 4;

/// `next` has this plan's other steps already.
pub(super) fn step(
    situation: &Situation,
    stored: &Topology,
    next: &mut Topology,
    events: &mut Vec<Event>,
) {
    // Who borrows a lent slot follows from the ring, so the ring must not change meanwhile.
    let is_lent = |shard: &Shard| matches!(shard.phase, Phase::Lent | Phase::Returning);
    let is_lending = stored.shards.iter().chain(&next.shards).any(is_lent);
    let layout = situation.inputs.leads.then(|| Layout::new(situation, stored));
    let Topology { moves, shards, .. } = next;
    let untouched = |id: ShardId| {
        shards.get(id.index()).filter(|&shard| stored.shards.get(id.index()) == Some(shard))
    };
    let mut handed_over = Vec::new();
    moves.retain_mut(|it| {
        let (from, to) = (&shards[it.from.index()], &shards[it.to.index()]);
        if it.is_committed() {
            return !end(situation, it, from, to, events);
        }
        let is_possible = from.phase.has_primary() && to.phase.has_primary() && !is_lending;
        let Some(layout) = layout.as_ref().filter(|_| is_possible) else { return is_possible };
        if layout.aim == it.aim
            && let (Some(from), Some(to)) = (untouched(it.from), untouched(it.to))
            && is_copied(situation, it, from, to)
        {
            it.stage = Stage::HandingOver;
            handed_over.push(it.clone());
        }
        it.bytes_per_second = pace(situation, from);
        layout.aim == it.aim
    });
    if let Some(layout) = layout.as_ref().filter(|it| it.shortfall.is_none() && !is_lending) {
        start(situation, stored, layout, moves, untouched);
    }
    next.ring = stored.ring.with(handed_over.iter().map(|it| (&it.slots, it.to)));
    if let Some(layout) = layout {
        let is_in_place =
            layout.owners.is_empty() && layout.emptying.is_empty() && stored.moves.is_empty();
        next.interleaved = situation.inputs.spec.partitioning == Partitioning::Modulo
            || stored.interleaved && !is_in_place;
    }
}

/// The target and its replicas have the keys, and what is left takes only a moment.
fn is_copied(situation: &Situation, it: &Move, from: &Shard, to: &Shard) -> bool {
    let (Some(source), Some(target)) =
        (situation.settled_primary(from), situation.settled_primary(to))
    else {
        return false;
    };
    target.change.import.is_some_and(|import| {
        let copies = situation.followers(to).filter(|&(_, offset)| offset >= import.offset);
        (import.id, import.source) == (it.id, source.boot)
            && situation.is_warm(target)
            && !source.change.lagging.contains(&target.boot)
            && target.change.lagging.iter().all(|&boot| !to.has_guard(boot))
            && copies.count() >= usize::from(situation.inputs.spec.replicas)
    })
}

/// Says whether the source may now drop the keys.
fn end(
    situation: &Situation,
    it: &mut Move,
    from: &Shard,
    to: &Shard,
    events: &mut Vec<Event>,
) -> bool {
    if to.phase.is_empty() {
        return from.phase.is_empty() || situation.settled_primary(from).is_some();
    }
    if from.phase.is_empty() {
        it.stage = Stage::Forfeited;
    }
    let heirs = to.replicas.iter().filter(|replica| replica.standing != Standing::Asked);
    let mut copies = heirs.map(|replica| &replica.member).chain([&to.primary]);
    let has_ended = to.phase == Phase::Serving
        && copies
            .all(|member| situation.answer_of(member).is_some_and(|s| s.change.imported >= it.id));
    if has_ended {
        events.push(Event::Moved { slots: it.slots.len(), from: it.from, to: it.to });
    }
    has_ended
}

fn start<'s>(
    situation: &Situation,
    stored: &Topology,
    layout: &Layout,
    moves: &mut Vec<Move>,
    untouched: impl Fn(ShardId) -> Option<&'s Shard>,
) {
    let mut pairs = BTreeMap::<_, Vec<Slot>>::new();
    for (slot, &(from, to)) in Slot::all().zip(&layout.owners).filter(|(_, (a, b))| a != b) {
        pairs.entry((from, to)).or_default().push(slot);
    }
    let spec = &situation.inputs.spec;
    let shares = stored.ring.shares(stored.shards.len().max(spec.shards.into()));
    let mut pairs: Vec<_> = pairs.into_iter().collect();
    // From the fullest to the emptiest, so that no shard fills up before it has given anything.
    pairs.sort_by_key(|((from, to), _)| Slot::COUNT + shares[to.index()] - shares[from.index()]);

    // One whose copy this plan calls off must first hear of that.
    let mut is_busy = vec![false; shares.len()];
    let called_off = stored.moves.iter().filter(|it| !it.is_committed());
    for it in moves.iter().chain(called_off) {
        (is_busy[it.from.index()], is_busy[it.to.index()]) = (true, true);
    }
    for ((from, to), slots) in pairs {
        let free = |id: ShardId| untouched(id).filter(|_| !is_busy[id.index()]);
        if let (Some(giver), Some(target)) = (free(from), free(to))
            && situation.is_staying(&target.primary)
            && situation.followers(target).count() >= usize::from(spec.replicas)
            && let Some(source) = situation.settled_primary(giver)
            && let Some(target) = situation.settled_primary(target)
            && let Some(most) = most_slots(situation, layout, source, shares[from.index()], target)
        {
            moves.push(Move {
                id: situation.next_epoch(),
                from,
                to,
                slots: slots.into_iter().take(most).map(|it| it..=it).collect(),
                stage: Stage::Copying,
                bytes_per_second: pace(situation, giver),
                aim: layout.aim,
            });
            (is_busy[from.index()], is_busy[to.index()]) = (true, true);
        }
    }
}

/// `None` until the target has given some of its own away.
fn most_slots(
    situation: &Situation,
    layout: &Layout,
    source: &NodeStatus,
    its_slots: usize,
    target: &NodeStatus,
) -> Option<usize> {
    if situation.inputs.spec.partitioning.is_range() {
        return Some(Slot::COUNT);
    }
    let capacity = memory::capacity_bytes(target.change.memory_bytes);
    let room =
        if layout.must_fit { capacity.checked_sub(target.change.data_bytes)? } else { capacity };
    let slot_bytes = (source.change.data_bytes / its_slots as u64).max(1);
    Some((room.min(capacity / CAPACITY_SHARE) / slot_bytes).max(1) as usize)
}

/// A pod that is ending has only the time that the default pace needs.
fn pace(situation: &Situation, source: &Shard) -> Option<u64> {
    let least = if situation.is_staying(&source.primary) { 0 } else { Spec::MOVE_BYTES_PER_SECOND };
    situation.inputs.spec.move_bytes_per_second.map(|pace| pace.max(least))
}
