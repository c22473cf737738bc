//! A primary that hands over to one of its guards, as planned.

use super::Situation;
use super::situation::Outlook;
use crate::{Event, Member, Motive, Phase, Replica, Shard, ShardId, Standing, Topology};

/// For a primary whose pod is to go.
pub(super) fn relieve(
    situation: &Situation,
    stored: &Topology,
    id: ShardId,
    shard: &mut Shard,
) -> Option<Event> {
    let (outlook, moving) = (situation.outlook(&shard.primary), stored.move_of(id));
    let is_outdated = |replica: &Replica| situation.outlook(&replica.member) == Outlook::Outdated;
    let motive = match outlook {
        // A copy starts again with the new primary. A handover is about to end anyway.
        Outlook::Departs if !moving.is_some_and(|it| it.is_committed()) => Motive::Departing,
        _ if !situation.inputs.leads || moving.is_some() => return None,
        Outlook::Outdated if !shard.replicas.iter().any(is_outdated) => Motive::Outdated,
        Outlook::Surplus => Motive::Surplus,
        _ => return None,
    };
    let primaries = stored.shards.iter().map(|shard| &shard.primary);
    let heir =
        heirs(situation, shard).filter(|heir| situation.outlook(heir) < outlook).min_by_key(
            |heir| (situation.outlook(heir), situation.sharing_machine(heir, primaries.clone())),
        )?;
    Some(switch(situation, id, shard, heir.clone(), motive))
}

/// The guards that could take over with no more than a moment's pause.
pub(super) fn heirs<'s>(
    situation: &Situation,
    shard: &'s Shard,
) -> impl Iterator<Item = &'s Member> {
    let primary = situation.settled_primary(shard);
    // One whose pod is gone is about to be killed.
    let can_wait = situation.pod_of(&shard.primary).is_some();
    situation.followers(shard).map(|(member, _)| member).filter(move |member| {
        let is_fit = |it| situation.is_current(it) && (situation.is_warm(it) || !can_wait);
        situation.answer_of(member).is_some_and(is_fit)
            && primary.is_some_and(|primary| !primary.change.lagging.contains(&member.boot))
            && situation.is_staying(member)
    })
}

/// The old primary is a guard at once, so that it can step back in if its heir fails.
pub(super) fn switch(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
    heir: Member,
    motive: Motive,
) -> Event {
    shard.replicas.retain(|replica| replica.member.boot != heir.boot);
    shard
        .replicas
        .iter_mut()
        .filter(|it| !it.in_sync())
        .for_each(|it| it.standing = Standing::Asked);
    let (to, former) = (heir.name.clone(), std::mem::replace(&mut shard.primary, heir));
    (shard.since, shard.inherits) = (situation.next_epoch(), Some(former.boot));
    (shard.phase, shard.neighbour) = (Phase::Switching, None);
    let from = former.name.clone();
    shard.replicas.push(Replica { member: former, standing: Standing::Guard });
    Event::Switched { shard: id, from, to, motive }
}
