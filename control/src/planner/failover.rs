//! When a primary is deposed, and which guard takes over.

use std::cmp::Reverse;
use std::time::Duration;

use super::Situation;
use super::situation::Health;
use crate::admin::Holding;
use crate::{BootId, Event, Evidence, Phase, Replica, Shard, ShardId, Standing};

/// A whole copy of a shard's keys, on a guard that answers.
struct WholeCopy {
    /// Among the shard's replicas.
    index: usize,
    source: BootId,
    offset: u64,
    is_receiving: bool,
}

pub(super) fn replace_primary(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
) -> Option<Event> {
    if situation.topology.is_some_and(|stored| stored.is_spare(id)) {
        vacate_spare(situation, shard);
        return None;
    }
    let evidence = failure(situation, shard)?;
    // Such a replica may be about to report that it hears the primary, or is furthest ahead.
    if shard.replicas.iter().any(|replica| situation.health(&replica.member) == Health::Unsure) {
        return None;
    }
    if shard.replicas.iter().any(Replica::in_sync) {
        promote(situation, id, shard, evidence)
    } else {
        give_up(situation, id, shard, evidence)
    }
}

/// With no slots there is nothing to fence or to lose, and so nothing to report.
fn vacate_spare(situation: &Situation, shard: &mut Shard) {
    if matches!(situation.health(&shard.primary), Health::Silent(_) | Health::Gone(_)) {
        (shard.phase, shard.neighbour) = (Phase::Vacant, None);
        shard.replicas.iter_mut().for_each(|replica| replica.standing = Standing::Asked);
    }
}

/// Why the primary has failed, if it has.
fn failure(situation: &Situation, shard: &Shard) -> Option<Evidence> {
    // Those that grant to it must agree, or it may be the prober that is cut off.
    let unheard = || {
        let grantors = shard.grantors().filter_map(|(member, _)| situation.grantor_for(member));
        let reports = grantors.flat_map(|status| &status.leases.unheard_ms);
        let of_primary = reports.filter(|(primary, _)| *primary == shard.primary.boot);
        of_primary.map(|&(_, millis)| Duration::from_millis(millis)).min()
    };
    let has_lapsed = |unheard: &Duration| *unheard >= situation.timeout().lease();
    match situation.health(&shard.primary) {
        Health::Answering(_) | Health::Unsure => None,
        Health::Silent(unanswered) => {
            unheard().filter(has_lapsed).map(|unheard| Evidence::Silent { unanswered, unheard })
        }
        Health::Gone(evidence) => {
            (evidence.is_proof() || unheard().as_ref().is_none_or(has_lapsed)).then_some(evidence)
        }
    }
}

fn promote(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
    evidence: Evidence,
) -> Option<Event> {
    let copies: Vec<_> =
        (0..shard.replicas.len()).filter_map(|at| whole_copy(situation, shard, at)).collect();
    // The last of its stream may still be on its way.
    if evidence.is_proof() && copies.iter().any(|copy| copy.is_receiving) {
        return None;
    }
    // A pod that is terminating waits until it can hand over, so it is better than no heir.
    let member = |copy: &WholeCopy| &shard.replicas[copy.index].member;
    let heirs = copies.iter().filter(|copy| situation.pod_of(member(copy)).is_some());
    let best = heirs.min_by_key(|copy| {
        Reverse((
            copy.source == shard.primary.boot,
            copy.offset,
            situation.is_staying(member(copy)),
        ))
    })?;

    // The other guards stay guards, so that one of them can step in if the heir fails at once.
    for (index, replica) in shard.replicas.iter_mut().enumerate() {
        if copies.iter().all(|copy| copy.index != index) {
            replica.standing = Standing::Asked;
        }
    }
    let deposed = std::mem::replace(&mut shard.primary, shard.replicas.remove(best.index).member);
    (shard.since, shard.inherits) = (situation.next_epoch(), Some(best.source));
    shard.neighbour = None;
    // Proof says nothing of a primary before the one that is gone.
    if !evidence.is_proof() || shard.phase.is_changing_hands() {
        shard.phase = Phase::TakingOver;
    }
    Some(Event::Promoted {
        shard: id,
        from: deposed.name,
        to: shard.primary.name.clone(),
        evidence,
    })
}

fn whole_copy(situation: &Situation, shard: &Shard, index: usize) -> Option<WholeCopy> {
    let guard = Some(&shard.replicas[index]).filter(|replica| replica.in_sync())?;
    let Holding::Whole { source, offset, silent_ms, connected } =
        situation.answer_of(&guard.member)?.holding
    else {
        return None;
    };
    // A primary that has released keeps its links open, and says where its stream ends.
    let end = situation.grantor_for(&shard.primary).map(|status| status.holding);
    let is_receiving = connected
        && Duration::from_millis(silent_ms) < situation.timeout().silence()
        && end != Some(Holding::Original { offset });
    Some(WholeCopy { index, source, offset, is_receiving })
}

/// No guard has a copy, so the keys are lost. See [`vacancy`](super::vacancy) for what follows.
fn give_up(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
    evidence: Evidence,
) -> Option<Event> {
    // A primary that never took over is itself what keeps the one before it from serving.
    if shard.phase.is_changing_hands() && !situation.has_withdrawn_grants(&shard.primary) {
        return None;
    }
    if let Evidence::Silent { unheard, .. } = evidence {
        let is_guarded = shard.neighbour.as_ref().is_some_and(|it| it.standing == Standing::Guard);
        if !is_guarded || unheard < situation.timeout().patience() {
            return None;
        }
        shard.phase = Phase::Fencing;
    } else {
        (shard.phase, shard.neighbour) = (Phase::Vacant, None);
    }
    shard.replicas.iter_mut().for_each(|replica| replica.standing = Standing::Asked);
    Some(Event::Lost { shard: id, name: shard.primary.name.clone(), evidence })
}
