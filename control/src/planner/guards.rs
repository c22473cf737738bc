//! Whose leases a primary needs.
//!
//! A guard is added after the primary has begun to need it, and is removed here before the primary
//! stops needing it. So whichever topology the primary follows, it needs every stored guard.

use std::time::Duration;

use super::Situation;
use super::situation::Outlook;
use crate::admin::{Holding, NodeStatus};
use crate::{Event, Member, Neighbour, Phase, Replica, Shard, ShardId, Standing, Topology};

pub(super) fn update(
    situation: &Situation,
    stored: &Topology,
    id: ShardId,
    shard: &mut Shard,
    events: &mut Vec<Event>,
) {
    let primary = situation.answer_of(&shard.primary);
    if primary.is_some_and(|primary| offset_while_serving(situation, primary).is_some()) {
        shard.phase = Phase::Serving;
    }
    for replica in &mut shard.replicas {
        let was_in_sync = replica.in_sync();
        replica.standing = replica_standing(situation, primary, replica);
        let name = || replica.member.name.clone();
        match (was_in_sync, replica.in_sync()) {
            (false, true) => events.push(Event::InSync { shard: id, name: name() }),
            (true, false) => events.push(Event::OutOfSync { shard: id, name: name() }),
            _ => {}
        }
    }
    // While the primary is silent, its neighbour is the only means of stopping it.
    if let Some(primary) = primary {
        shard.neighbour = neighbour(situation, stored, id, primary);
    }
}

fn replica_standing(
    situation: &Situation,
    primary: Option<&NodeStatus>,
    Replica { member, standing }: &Replica,
) -> Standing {
    let timeout = situation.timeout();
    let copied = match situation.answer_of(member).map(|status| status.holding) {
        Some(Holding::Whole { source, offset, silent_ms, connected }) => {
            let unheard = Duration::from_millis(silent_ms);
            // A copy falls behind only if the primary goes on without it.
            let goes_on = primary.is_some_and(|it| matches!(it.holding, Holding::Original { .. }));
            if goes_on && unheard >= timeout.out_of_sync() {
                return Standing::Asked;
            }
            let follows = primary.is_some_and(|primary| primary.boot == source);
            (follows && connected && unheard < timeout.silence()).then_some(offset)
        }
        // A primary that has handed over becomes a copy as soon as it hears of that.
        Some(Holding::Original { .. }) | None => None,
        Some(Holding::Nothing | Holding::Partial { .. }) => return Standing::Asked,
    };
    primary.map_or(*standing, |primary| step(situation, primary, member, *standing, copied))
}

/// `copied` is how far the grantor has come in the stream, if it is fit to move up.
fn step(
    situation: &Situation,
    primary: &NodeStatus,
    grantor: &Member,
    standing: Standing,
    copied: Option<u64>,
) -> Standing {
    let Some(link) = primary.leases.grantors.iter().find(|it| it.boot == grantor.boot) else {
        return standing;
    };
    let (awaited, timeout) = (Duration::from_millis(link.awaited_ms), situation.timeout());
    if awaited >= timeout.silent_guard() {
        return Standing::Asked;
    }
    let is_granting = link.leased && awaited < timeout.interval();
    match (standing, offset_while_serving(situation, primary), copied) {
        (Standing::Asked, Some(offset), Some(_)) if is_granting => Standing::Needed { offset },
        (Standing::Needed { offset }, Some(_), Some(copied)) if copied >= offset => Standing::Guard,
        _ => standing,
    }
}

/// `None` unless the primary has taken over, and acts on the stored topology.
fn offset_while_serving(situation: &Situation, primary: &NodeStatus) -> Option<u64> {
    match primary.holding {
        Holding::Original { offset } if situation.is_current(primary) => Some(offset),
        _ => None,
    }
}

/// The next shard's primary that answers. One on the same machine comes last: the two would be cut
/// off together, and go on granting to each other.
fn neighbour(
    situation: &Situation,
    stored: &Topology,
    id: ShardId,
    primary: &NodeStatus,
) -> Option<Neighbour> {
    if situation.inputs.spec.replicas > 0 {
        return None;
    }
    let (earlier, rest) = stored.shards.split_at(id.index());
    let (shard, later) = rest.split_first()?;
    let others = later.iter().chain(earlier).filter(|other| other.phase.has_primary());
    let others = others.map(|other| &other.primary);
    let stays = |other: &&Member| situation.outlook(other) != Outlook::Departs;

    let is_fit = |it: &&Neighbour| {
        others.clone().find(|other| **other == it.member).is_some_and(|it| stays(&it))
    };
    let present = shard.neighbour.as_ref().filter(is_fit).map(|Neighbour { member, standing }| {
        // It copies nothing, so it is never behind.
        let copied = situation.answer_of(member).map(|_| u64::MAX);
        Neighbour {
            member: member.clone(),
            standing: step(situation, primary, member, *standing, copied),
        }
    });
    if present.as_ref().is_some_and(|it| it.standing != Standing::Asked) {
        return present;
    }
    let mut fit = others.filter(|other| situation.answer_of(other).is_some()).filter(stays);
    let apart = fit.clone().find(|&other| situation.sharing_machine(&shard.primary, [other]) == 0);
    let best = apart.or_else(|| fit.next());
    best.map(|member| Neighbour { member: member.clone(), standing: Standing::Asked }).or(present)
}
