//! Where the slots should be, and whether their keys would fit there.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Situation;
use super::situation::{Health, Outlook};
use crate::{Partitioning, Phase, Ring, Shard, ShardId, Slot, Topology, memory};

pub(super) struct Layout {
    /// By slot, once the moves under way have ended and once all have. Empty if the two are equal.
    pub owners: Vec<(ShardId, ShardId)>,
    /// For [`Move::aim`](crate::Move::aim).
    pub aim: u32,
    /// Shards without replicas whose pods are to go, and that give their slots away for that time.
    pub emptying: Vec<ShardId>,
    /// No move may make its target evict. Where shards are only added, that is ordinary eviction.
    pub must_fit: bool,
    /// Why it waits.
    pub shortfall: Option<Shortfall>,
}

/// The shard that would be furthest over its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub needed_bytes: u64,
    pub capacity_bytes: u64,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (needed, capacity) = (self.needed_bytes.div_ceil(1 << 20), self.capacity_bytes >> 20);
        write!(f, "a shard would hold {needed} MiB of data, and have room for {capacity} MiB")
    }
}

impl Layout {
    pub fn new(situation: &Situation, topology: &Topology) -> Self {
        let spec = &situation.inputs.spec;
        let emptying = emptying(situation, topology);
        if !emptying.is_empty() {
            let takes = |&(id, shard): &(ShardId, &Shard)| {
                !emptying.contains(&id)
                    && shard.phase.has_primary()
                    && situation.is_staying(&shard.primary)
            };
            let wanted = topology.shards_by_id().take(spec.shards.into());
            let among: Vec<_> = wanted.filter(takes).map(|(id, _)| id).collect();
            if !among.is_empty() {
                let layout = Self::towards(topology, &among, |ring| ring.shared_among(&among));
                if layout.overflow(situation, topology).is_none() {
                    return Self { emptying, ..layout };
                }
            }
        }

        let is_hashed = spec.partitioning == Partitioning::ConsistentHash;
        let layout =
            Self::towards(topology, (&spec.partitioning, spec.shards), |ring| match is_hashed {
                true if topology.interleaved => Ring::balanced(spec.shards),
                true if is_balanced(ring, spec.shards) => ring.clone(),
                _ => spec.partitioning.next_ring(ring, spec.shards),
            });
        let shrinks = layout.owners.iter().any(|(present, _)| present.0 >= spec.shards);
        let must_fit = (shrinks || !is_hashed || topology.interleaved) && !spec.allows_eviction;
        Self {
            must_fit,
            shortfall: must_fit.then(|| layout.overflow(situation, topology)).flatten(),
            ..layout
        }
    }

    /// Those that are not under way yet.
    pub fn misplaced_slots(&self) -> usize {
        self.owners.iter().filter(|(present, wanted)| present != wanted).count()
    }

    fn towards(topology: &Topology, aim: impl Hash, wanted: impl FnOnce(&Ring) -> Ring) -> Self {
        let mut hasher = DefaultHasher::new();
        aim.hash(&mut hasher);
        let aim = hasher.finish() as u32;
        let copying = topology.moves.iter().filter(|it| !it.is_committed() && it.aim == aim);
        let present = topology.ring.with(copying.map(|it| (&it.slots, it.to)));
        let wanted = wanted(&present);
        let owners = match present == wanted || present.ranges() == wanted.ranges() {
            true => Vec::new(),
            false => present.owners().into_iter().zip(wanted.owners()).collect(),
        };
        Self { owners, aim, emptying: Vec::new(), must_fit: false, shortfall: None }
    }

    /// Takes each of a shard's slots to hold as much as the others. With `Range`, where any one may
    /// hold it all, a target must have room for all of each of its sources.
    fn overflow(&self, situation: &Situation, topology: &Topology) -> Option<Shortfall> {
        let shares = topology.ring.shares(topology.shards.len());
        let usage = topology.shards.iter().map(|shard| situation.answer_of(&shard.primary));
        let usage: Vec<_> = usage.map(|status| status.map(|it| &it.change)).collect();
        let (mut needed, mut gains) = (vec![0.0; shares.len()], vec![false; shares.len()]);
        let (is_range, mut pairs) =
            (situation.inputs.spec.partitioning.is_range(), BTreeSet::new());
        for (holder, &(present, wanted)) in topology.ring.owners().iter().zip(&self.owners) {
            let bytes = usage[holder.index()].map_or(0, |it| it.data_bytes) as f64;
            if let Some(needed) = needed.get_mut(wanted.index()) {
                *needed += match is_range {
                    true if pairs.insert((wanted, *holder)) => bytes,
                    true => 0.0,
                    false => bytes / shares[holder.index()] as f64,
                };
                gains[wanted.index()] |= present != wanted;
            }
        }
        // A part of one shard fits in another that has nothing else.
        for (target, gains) in (0..).map(ShardId).zip(&mut gains).filter(|_| is_range) {
            *gains &= pairs.iter().filter(|(to, _)| *to == target).count() > 1;
        }
        let shortfalls = (0..shares.len()).filter(|&shard| gains[shard]).filter_map(|shard| {
            let capacity_bytes = memory::capacity_bytes(usage[shard]?.memory_bytes);
            Some(Shortfall { needed_bytes: needed[shard] as u64, capacity_bytes })
        });
        let excess = |it: &Shortfall| it.needed_bytes.saturating_sub(it.capacity_bytes);
        shortfalls.max_by_key(excess).filter(|it| excess(it) > 0)
    }
}

fn is_balanced(ring: &Ring, shards: u16) -> bool {
    let (shares, least) = (ring.shares(shards.into()), Slot::COUNT / usize::from(shards));
    shares.len() == usize::from(shards)
        && shares.iter().all(|share| (least..=least + 1).contains(share))
}

/// With `Range` there are none: nothing says how much a slot holds, and one may hold it all.
fn emptying(situation: &Situation, topology: &Topology) -> Vec<ShardId> {
    let spec = &situation.inputs.spec;
    if spec.replicas > 0 || spec.partitioning.is_range() {
        return Vec::new();
    }
    let wanted = || topology.shards_by_id().take(spec.shards.into());
    let alone = |outlook| {
        let is_alone = move |&(id, shard): &(ShardId, &Shard)| {
            shard.phase.has_primary()
                && situation.outlook(&shard.primary) == outlook
                && situation.staying_in(id).all(|pod| pod.name == shard.primary.name)
        };
        wanted().filter(is_alone).map(|(id, _)| id)
    };
    let is_up = |shard: &Shard| {
        shard.phase == Phase::Serving
            && matches!(situation.health(&shard.primary), Health::Answering(_) | Health::Unsure)
    };
    let mut emptying: Vec<_> = alone(Outlook::Departs).collect();
    if emptying.is_empty() && wanted().all(|(_, shard)| is_up(shard)) {
        emptying.extend(alone(Outlook::Outdated).next());
    }
    emptying
}
