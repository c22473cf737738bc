//! What no plan may do. These read the observations directly, and share no logic with the planner.

use super::Situation;
use crate::admin::Holding;
use crate::observation::Observation;
use crate::{BootId, InvalidTopology, Member, Shard, ShardId, Topology};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error(transparent)]
    Invalid(#[from] InvalidTopology),
    #[error("the plan is not the next epoch of the same cluster and ring")]
    NotASuccessor,
    #[error("{0} gets a role, but is not an answering, staying candidate of that shard")]
    Ineligible(String),
    #[error("{0} loses its role while it answers")]
    StillAnswering(String),
    #[error("{0} is taken to hold a whole copy, but does not report one")]
    NotWhole(String),
    #[error("shard {0} starts empty while a copy of its keys may be left")]
    WipesCopy(ShardId),
}

pub(super) fn check(situation: &Situation, next: &Topology) -> Result<(), Violation> {
    next.validate()?;
    let follows = situation.topology.is_none_or(|before| {
        before.epoch.0.checked_add(1) == Some(next.epoch.0)
            && before.ring == next.ring
            && before.shards.len() == next.shards.len()
    });
    require(follows && next.cluster == *situation.cluster, || Violation::NotASuccessor)?;

    for (id, shard) in next.shards_by_id() {
        let before = situation.topology.map(|topology| &topology.shards[id.index()]);
        check_new_roles(situation, id, before, shard)?;
        if let Some(before) = before {
            check_lost_roles(situation, id, before, shard)?;
        }
    }
    Ok(())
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
    let joined = replicas.filter(|member| former(member.boot).is_none());
    for member in joined.chain((!same_primary).then_some(&after.primary)) {
        let eligible = has_pod(situation, id, member) && holding(situation, member).is_some();
        require(eligible, || Violation::Ineligible(member.name.clone()))?;
    }

    let newly_in_sync = after.replicas.iter().filter(|replica| {
        replica.in_sync && !(same_primary && former(replica.member.boot).is_some_and(|r| r.in_sync))
    });
    let heir = after.inherits.filter(|_| !same_primary).map(|source| (&after.primary, source));
    for (member, source) in newly_in_sync.map(|r| (&r.member, after.primary.boot)).chain(heir) {
        let whole = copy_source(situation, member) == Some(source);
        require(whole, || Violation::NotWhole(member.name.clone()))?;
    }
    Ok(())
}

fn check_lost_roles(
    situation: &Situation,
    id: ShardId,
    before: &Shard,
    after: &Shard,
) -> Result<(), Violation> {
    let deposed = before.primary.boot != after.primary.boot;
    let removed = before.members().filter(|old| after.members().all(|new| new.boot != old.boot));
    for member in removed.chain(deposed.then_some(&before.primary)) {
        let answers = holding(situation, member).is_some();
        require(!answers, || Violation::StillAnswering(member.name.clone()))?;
    }

    if deposed && after.inherits.is_none() {
        let may_return = |member: &Member| {
            let answer = situation.observations.get(&member.admin).and_then(Observation::status);
            answer.is_none() && has_pod(situation, id, member)
        };
        let in_sync = before.replicas.iter().filter(|replica| replica.in_sync);
        let unreachable_copy = in_sync.map(|r| &r.member).chain([&before.primary]).any(may_return);
        let reachable_copy = before
            .members()
            .any(|member| copy_source(situation, member) == Some(before.primary.boot));
        require(!unreachable_copy && !reachable_copy, || Violation::WipesCopy(id))?;
    }
    Ok(())
}

fn has_pod(situation: &Situation, shard: ShardId, member: &Member) -> bool {
    situation.inputs.candidates.iter().any(|pod| {
        pod.name == member.name && pod.admin == member.admin && pod.shard == shard && !pod.departing
    })
}

fn holding(situation: &Situation, member: &Member) -> Option<Holding> {
    let status = situation.observations.get(&member.admin)?.status()?;
    (status.boot == member.boot).then_some(status.holding)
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
