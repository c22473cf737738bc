//! A shard that has lost its keys: from stopping its old primary to starting a new one, empty.

use super::Situation;
use super::situation::Health;
use crate::{Event, Member, Phase, Shard, ShardId, Topology};

/// `planned` is every shard, with the steps that this plan has taken so far.
pub(super) fn advance(
    situation: &Situation,
    stored: &Topology,
    id: ShardId,
    planned: &mut [Shard],
) -> Option<Event> {
    let mut owners = stored.ring.virtual_nodes().iter().map(|&(_, owner)| owner);
    // The heir would take what it has of these slots for keys that were served.
    let is_switching = planned.iter().any(|shard| shard.phase == Phase::Switching);
    let has_borrower =
        !is_switching && owners.any(|it| it != id && planned[it.index()].phase != Phase::Lent);
    let (is_spare, has_slots) = (stored.is_spare(id), !stored.ring.slots_of(id).is_empty());
    // A new primary would copy the source's keys again, and those may be old by now.
    let is_mid_handover = stored.move_of(id).is_some_and(|it| it.to == id && it.is_committed());
    let shard = &mut planned[id.index()];
    let started =
        |shard: &Shard| Event::StartedEmpty { shard: id, name: shard.primary.name.clone() };
    match shard.phase {
        Phase::Fencing if is_fenced(situation, shard) => {
            (shard.phase, shard.neighbour) = (Phase::Vacant, None);
            None
        }
        Phase::Vacant if is_mid_handover => None,
        Phase::Vacant if has_slots && has_borrower && stays_away(situation, id, shard) => {
            shard.phase = Phase::Lent;
            Some(Event::Lent { shard: id })
        }
        Phase::Vacant => {
            appoint(situation, stored, shard, Phase::Serving)?;
            (!is_spare).then(|| started(shard))
        }
        // Requests wait while the slots return, so that begins only when it can end.
        Phase::Lent if all_follow(situation, stored) => {
            appoint(situation, stored, shard, Phase::Returning)?;
            None
        }
        Phase::Returning => match situation.health(&shard.primary) {
            // Back to `Lent` and not to `Vacant`, since a neighbour may still be serving.
            Health::Silent(_) | Health::Gone(_) if has_borrower => {
                shard.phase = Phase::Lent;
                None
            }
            _ if all_follow(situation, stored) => {
                shard.phase = Phase::Serving;
                Some(started(shard))
            }
            _ => None,
        },
        _ => None,
    }
}

fn is_fenced(situation: &Situation, shard: &Shard) -> bool {
    let has_stopped = match situation.health(&shard.primary) {
        Health::Answering(status) => situation.is_current(status),
        Health::Gone(_) => true,
        Health::Unsure | Health::Silent(_) => false,
    };
    has_stopped || shard.neighbour.iter().any(|it| situation.has_withdrawn_grants(&it.member))
}

fn stays_away(situation: &Situation, id: ShardId, shard: &Shard) -> bool {
    situation.inputs.spec.replicas == 0
        && situation.unanswered(&shard.primary) >= Some(situation.timeout().patience())
        && situation.staying_in(id).all(|pod| situation.process_at(pod).is_none())
}

/// No process serves a slot that the stored topology does not give it.
fn all_follow(situation: &Situation, stored: &Topology) -> bool {
    stored.shards.iter().all(|shard| match shard.phase {
        Phase::Serving => is_current(situation, &shard.primary),
        Phase::TakingOver | Phase::Switching | Phase::Fencing => false,
        Phase::Vacant | Phase::Lent | Phase::Returning => true,
    })
}

/// Makes a member the primary, on a machine with few others. `None` if no member is fit.
fn appoint(
    situation: &Situation,
    stored: &Topology,
    shard: &mut Shard,
    phase: Phase,
) -> Option<()> {
    let primaries = stored.shards.iter().filter(|other| other.phase.has_primary());
    let primaries = primaries.map(|other| &other.primary);
    let heir = shard
        .members()
        // A deposed primary must first learn that it is one, and drop its old values.
        .filter(|member| situation.is_staying(member) && is_current(situation, member))
        .min_by_key(|member| (situation.sharing_machine(member, primaries.clone()), &member.name));
    let heir = heir?.clone();
    shard.replicas.retain(|replica| replica.member.boot != heir.boot);
    (shard.primary, shard.since, shard.inherits) = (heir, situation.next_epoch(), None);
    shard.phase = phase;
    Some(())
}

fn is_current(situation: &Situation, member: &Member) -> bool {
    situation.answer_of(member).is_some_and(|status| situation.is_current(status))
}
