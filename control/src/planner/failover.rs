//! When a primary is replaced, and by whom.

use std::cmp::Reverse;
use std::time::Duration;

use super::Situation;
use super::situation::Health;
use crate::admin::Holding;
use crate::{BootId, Event, Evidence, Replica, Shard, ShardId, timing};

/// A whole copy of a shard's keys, on a replica that answers.
struct WholeCopy<'a> {
    replica: &'a Replica,
    source: BootId,
    offset: u64,
    unheard: Duration,
    connected: bool,
}

struct Succession {
    heir: BootId,
    inherits: Option<BootId>,
    evidence: Evidence,
}

pub(super) fn replace_primary(
    situation: &Situation,
    id: ShardId,
    shard: &mut Shard,
) -> Option<Event> {
    let Succession { heir, inherits, evidence } = succession(situation, shard)?;
    let index = shard.replicas.iter().position(|replica| replica.member.boot == heir)?;
    let deposed = std::mem::replace(&mut shard.primary, shard.replicas.remove(index).member);
    shard.inherits = inherits;
    for replica in &mut shard.replicas {
        replica.in_sync = false;
    }
    let (from, to) = (deposed.name, shard.primary.name.clone());
    Some(match inherits {
        Some(_) => Event::Promoted { shard: id, from, to, evidence },
        None => Event::StartedEmpty { shard: id, from, to, evidence },
    })
}

fn succession(situation: &Situation, shard: &Shard) -> Option<Succession> {
    let health = |replica: &Replica| situation.health(&replica.member);
    let copies: Vec<_> =
        shard.replicas.iter().filter_map(|r| whole_copy(shard, r, health(r))).collect();
    let evidence = failure(situation, shard, &copies)?;
    // Such a replica may be about to report that it hears the primary, or is furthest ahead.
    if shard.replicas.iter().any(|replica| health(replica) == Health::Unsure) {
        return None;
    }

    let heirs = || copies.iter().filter(|copy| situation.is_staying(&copy.replica.member));
    if !heirs().any(|copy| copy.replica.in_sync) {
        // Anything less than an in-sync copy takes over only when no better one can come back.
        let primary_may_return = matches!(evidence, Evidence::Silent { .. });
        if primary_may_return || shard.replicas.iter().any(|replica| replica.in_sync) {
            return None;
        }
    }
    if copies.is_empty() {
        return Some(Succession {
            heir: fresh_process(situation, shard)?,
            inherits: None,
            evidence,
        });
    }
    let best = heirs().min_by_key(|copy| {
        Reverse((copy.source == shard.primary.boot, copy.offset, copy.replica.in_sync))
    })?;
    Some(Succession { heir: best.replica.member.boot, inherits: Some(best.source), evidence })
}

/// A copy of the primary before this one counts too: this one may have died before any resync.
fn whole_copy<'a>(shard: &Shard, replica: &'a Replica, health: Health) -> Option<WholeCopy<'a>> {
    let Health::Answering(Holding::Whole { source, offset, silent_ms, connected }) = health else {
        return None;
    };
    let unheard = Duration::from_millis(silent_ms);
    (source == shard.primary.boot || Some(source) == shard.inherits).then_some(WholeCopy {
        replica,
        source,
        offset,
        unheard,
        connected,
    })
}

/// Why the primary has failed, if it has.
fn failure(situation: &Situation, shard: &Shard, copies: &[WholeCopy]) -> Option<Evidence> {
    match situation.health(&shard.primary) {
        Health::Answering(_) | Health::Unsure => None,
        // The replicas must agree, or it may be the prober that is cut off.
        Health::Silent(unanswered) => {
            let unheard = copies.iter().map(|copy| copy.unheard).min()?;
            (unheard >= timing::FAILURE).then_some(Evidence::Silent { unanswered, unheard })
        }
        // The last of its stream may still be on its way.
        Health::Gone(evidence) => {
            let receiving = |copy: &WholeCopy| copy.connected && copy.unheard < timing::FAILURE;
            (!copies.iter().any(receiving)).then_some(evidence)
        }
    }
}

/// A replica that can start the shard again with no keys, on a machine with few primaries.
fn fresh_process(situation: &Situation, shard: &Shard) -> Option<BootId> {
    let shards = situation.topology.map_or(&[][..], |topology| &topology.shards);
    let members = shard.replicas.iter().map(|replica| &replica.member);
    members
        .filter(|member| situation.is_staying(member))
        // A deposed primary must first learn that it is one, or it would keep its old values.
        .filter(|member| match situation.health(member) {
            Health::Answering(holding) => !matches!(holding, Holding::Original { .. }),
            _ => false,
        })
        .min_by_key(|member| {
            let others = shards.iter().filter(|other| other.primary.boot != shard.primary.boot);
            (situation.neighbours(member, others.map(|other| &other.primary)), &member.name)
        })
        .map(|member| member.boot)
}
