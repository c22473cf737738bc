//! What no plan may do. These read the observations directly, and share no logic with the planner.

use super::Situation;
use crate::admin::{Holding, NodeStatus};
use crate::observation::Observation;
use crate::{BootId, InvalidTopology, Member, Phase, Shard, ShardId, Standing, Topology};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error(transparent)]
    Invalid(#[from] InvalidTopology),
    #[error("the plan is not the next epoch of the same cluster")]
    NotASuccessor,
    #[error("{0} gets a role, but is not an answering, staying candidate of that shard")]
    Ineligible(String),
    #[error("{0} loses its role while it answers")]
    StillAnswering(String),
    #[error("{0} is taken to hold a whole copy, but does not report one")]
    NotWhole(String),
    #[error("shard {0} starts empty while a copy of its keys may be left")]
    WipesCopy(ShardId),
    #[error("{0} becomes a guard before its primary is known to need its lease")]
    NotNeeded(String),
    #[error("{0} is promoted, but is no guard")]
    NotAGuard(String),
    #[error("shard {0} gets a new primary while the old one may be serving")]
    Unfenced(ShardId),
    #[error("slots change hands without a move whose target has copied them")]
    Uncopied,
    #[error("shard {0} lets go of slots that their target does not have yet")]
    LetsGo(ShardId),
}

pub(super) fn check(situation: &Situation, next: &Topology) -> Result<(), Violation> {
    next.validate()?;
    let follows =
        situation.topology.is_none_or(|it| it.epoch.0.checked_add(1) == Some(next.epoch.0));
    require(follows && next.cluster == *situation.cluster, || Violation::NotASuccessor)?;

    if let Some(before) = situation.topology {
        check_moves(situation, before, next)?;
    }
    for (id, shard) in next.shards_by_id() {
        let before = situation.topology.and_then(|topology| topology.shards.get(id.index()));
        check_new_roles(situation, id, before, shard)?;
        if let Some(before) = before {
            check_new_guards(situation, before, shard)?;
            check_succession(situation, id, before, shard)?;
            check_lost_roles(situation, id, before, shard)?;
        }
    }
    Ok(())
}

fn check_moves(
    situation: &Situation,
    before: &Topology,
    after: &Topology,
) -> Result<(), Violation> {
    let mut committed = Vec::new();
    for it in &before.moves {
        let target = status(situation, &after.shards[it.to.index()].primary).map(|it| &it.change);
        match after.moves.iter().find(|next| (next.id, next.to) == (it.id, it.to)) {
            Some(next) if next.is_committed() && !it.is_committed() => {
                let import = target.and_then(|target| target.import);
                require(import.is_some_and(|import| import.id == it.id), || Violation::Uncopied)?;
                committed.push((&it.slots, it.to));
            }
            None if it.is_committed() => {
                let has_them = target.is_some_and(|target| target.imported >= it.id);
                let is_lost = after.shards[it.to.index()].phase.is_empty();
                require(has_them || is_lost, || Violation::LetsGo(it.from))?;
            }
            _ => {}
        }
    }
    require(before.ring.with(committed) == after.ring, || Violation::Uncopied)
}

fn check_new_roles(
    situation: &Situation,
    id: ShardId,
    before: Option<&Shard>,
    after: &Shard,
) -> Result<(), Violation> {
    let same_primary = before.is_some_and(|before| before.primary.boot == after.primary.boot);
    let former = |boot| before?.replicas.iter().find(|replica| replica.member.boot == boot);
    let replicas = after.replicas.iter().map(|replica| &replica.member);
    let joined = replicas.filter(|it| former(it.boot).is_none() && !hands_over(before, after, it));
    for member in joined.chain((!same_primary).then_some(&after.primary)) {
        let is_last_resort = after.inherits.is_some()
            && member.boot == after.primary.boot
            && situation.inputs.pod_at(member.admin) == Some(&member.name);
        let eligible = (is_last_resort || has_pod(situation, id, member))
            && holding(situation, member).is_some();
        require(eligible, || Violation::Ineligible(member.name.clone()))?;
    }
    Ok(())
}

fn check_new_guards(situation: &Situation, before: &Shard, after: &Shard) -> Result<(), Violation> {
    let stored = situation.topology.map(|topology| topology.epoch);
    let primary_knows = before.since == after.since
        && status(situation, &after.primary).is_some_and(|primary| primary.epoch == stored);
    for (member, standing) in after.grantors() {
        let was = standing_in(before, member);
        if standing == Standing::Guard
            && was != Standing::Guard
            && !hands_over(Some(before), after, member)
        {
            let is_needed = was != Standing::Asked && primary_knows;
            require(is_needed, || Violation::NotNeeded(member.name.clone()))?;
            let is_replica = after.members().any(|it| it.boot == member.boot);
            let whole = copy_source(situation, member) == Some(after.primary.boot);
            require(whole || !is_replica, || Violation::NotWhole(member.name.clone()))?;
        }
    }
    Ok(())
}

fn check_succession(
    situation: &Situation,
    id: ShardId,
    before: &Shard,
    after: &Shard,
) -> Result<(), Violation> {
    let heir = &after.primary;
    if before.since == after.since && before.primary.boot == heir.boot {
        return Ok(());
    }
    if after.inherits.is_none() {
        let is_empty = matches!(before.phase, Phase::Vacant | Phase::Lent);
        require(is_empty, || Violation::WipesCopy(id))?;
        let waits = before.phase == Phase::Vacant || after.phase == Phase::Returning;
        return require(waits, || Violation::Unfenced(id));
    }
    let was_guard = standing_in(before, heir) == Standing::Guard;
    require(was_guard, || Violation::NotAGuard(heir.name.clone()))?;
    let whole = copy_source(situation, heir) == after.inherits;
    require(whole, || Violation::NotWhole(heir.name.clone()))?;
    let is_last = before.phase == Phase::Serving;
    let stops = is_known_gone(situation, before.primary.boot) && after.phase == Phase::Serving
        || hands_over(Some(before), after, &before.primary);
    require(is_last && stops || after.phase == Phase::TakingOver, || Violation::Unfenced(id))
}

fn check_lost_roles(
    situation: &Situation,
    id: ShardId,
    before: &Shard,
    after: &Shard,
) -> Result<(), Violation> {
    let is_lost = before.phase.has_primary() && !after.phase.has_primary();
    let deposed = is_lost || before.phase.has_primary() && before.since != after.since;
    let replicas = before.replicas.iter().map(|replica| &replica.member);
    let removed = replicas.filter(|old| after.members().all(|new| new.boot != old.boot));
    for member in removed.chain(deposed.then_some(&before.primary)) {
        let is_replica = member.boot != before.primary.boot;
        let is_leaving = status(situation, member).is_some_and(|it| it.change.leaving);
        let is_out = holding(situation, member).is_none()
            || is_known_gone(situation, member.boot)
            || hands_over(Some(before), after, member)
            || is_replica && (is_leaving || !has_pod(situation, id, member));
        require(is_out, || Violation::StillAnswering(member.name.clone()))?;
    }

    let may_hold_copy = |member: &Member| {
        let answer = situation.observations.get(&member.admin).and_then(Observation::status);
        let may_return = answer.is_none() && has_pod(situation, id, member);
        (may_return || copy_source(situation, member).is_some())
            && !is_known_gone(situation, member.boot)
    };
    let mut guards = before.replicas.iter().filter(|replica| replica.in_sync());
    let has_keys = situation.topology.is_some_and(|stored| !stored.is_spare(id));
    let wipes = is_lost && has_keys && guards.any(|guard| may_hold_copy(&guard.member));
    require(!wipes, || Violation::WipesCopy(id))
}

/// It is the primary in a switchover that this plan begins.
fn hands_over(before: Option<&Shard>, after: &Shard, member: &Member) -> bool {
    before.is_some_and(|before| before.primary.boot == member.boot)
        && (after.phase, after.inherits) == (Phase::Switching, Some(member.boot))
        && after.has_guard(member.boot)
}

fn standing_in(shard: &Shard, member: &Member) -> Standing {
    let found = shard.grantors().find(|(grantor, _)| grantor.boot == member.boot);
    found.map_or(Standing::Asked, |(_, standing)| standing)
}

fn is_known_gone(situation: &Situation, boot: BootId) -> bool {
    let mut statuses = situation.observations.values().filter_map(Observation::status);
    situation.inputs.exited.contains(&boot)
        || statuses.any(|it| it.stands_for(boot) && (it.boot != boot || it.leases.released))
}

fn has_pod(situation: &Situation, shard: ShardId, member: &Member) -> bool {
    situation.inputs.candidates.iter().any(|pod| {
        pod.name == member.name && pod.admin == member.admin && pod.shard == shard && !pod.departing
    })
}

fn status<'a>(situation: &'a Situation, member: &Member) -> Option<&'a NodeStatus> {
    let status = situation.observations.get(&member.admin)?.status();
    status.filter(|status| status.boot == member.boot)
}

fn holding(situation: &Situation, member: &Member) -> Option<Holding> {
    status(situation, member).map(|status| status.holding)
}

fn copy_source(situation: &Situation, member: &Member) -> Option<BootId> {
    match holding(situation, member)? {
        Holding::Whole { source, .. } => Some(source),
        _ => None,
    }
}

fn require(holds: bool, violation: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation()) }
}
