//! The consistent-hash ring: which shard owns which slot.
//!
//! The slots are the circle. Virtual nodes are placed on it rather than hashed onto it, which is
//! what lets shards differ by at most one slot.

mod resize;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{ShardId, Slot, SlotSet};

/// Enough to give a shard several neighbours, and few enough to keep `CLUSTER SLOTS` short.
const VIRTUAL_NODES_PER_SHARD: usize = 4;

/// A slot belongs to the first virtual node at or after it, going round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(Slot, ShardId)>")]
pub struct Ring(Vec<(Slot, ShardId)>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRing {
    #[error("the ring has no virtual node")]
    Empty,
    #[error("the virtual node at slot {} is not after the one before it", .0.number())]
    OutOfOrder(Slot),
}

/// Consecutive slots with one owner. A list of these starts at slot 0.
#[derive(Clone, Copy)]
struct Span {
    len: usize,
    owner: ShardId,
}

impl Ring {
    /// A new ring on which each shard has the same share, to within a slot.
    ///
    /// # Panics
    /// Unless there are 1 to 16384 shards.
    pub fn balanced(shards: u16) -> Self {
        let shares = fair_shares(&vec![0; shards.into()], &first(shards));
        let count = shares.len();
        let mut spans = Vec::new();
        for lap in 0..VIRTUAL_NODES_PER_SHARD {
            // Another stride on each lap gives each shard other neighbours.
            let mut order: Vec<usize> = (0..count).collect();
            order.sort_by_key(|shard| shard % (lap + 1));
            spans.extend(order.into_iter().map(|shard| Span {
                len: (shares[shard] + lap) / VIRTUAL_NODES_PER_SHARD,
                owner: ShardId(shard as u16),
            }));
        }
        Self::from_spans(spans)
    }

    /// The balanced ring of `shards` shards that is reached from this one by moving the fewest
    /// slots. Shards are added and removed at the end of the numbering.
    ///
    /// # Panics
    /// Unless there are 1 to 16384 shards.
    pub fn resized(&self, shards: u16) -> Self {
        if shards == 1 {
            // Merging would leave one virtual node, and so one place for the next shard to go.
            return Self::balanced(1);
        }
        self.shared_among(&first(shards))
    }

    /// The same, for any shards.
    ///
    /// # Panics
    /// Unless there are 1 to 16384 of them.
    pub fn shared_among(&self, shards: &[ShardId]) -> Self {
        Self::from_spans(merged(resize::rebalance(&self.spans(), shards)))
    }

    /// With a virtual node at the end of each run of one owner's slots.
    pub fn of(owner: impl Fn(Slot) -> ShardId) -> Self {
        Self::from_spans(merged(Slot::all().map(|it| Span { len: 1, owner: owner(it) }).collect()))
    }

    /// After these slots have changed hands.
    pub fn with<'a>(&self, moves: impl IntoIterator<Item = (&'a SlotSet, ShardId)>) -> Self {
        let mut owners = None;
        for (slots, owner) in moves {
            let owners = owners.get_or_insert_with(|| self.owners());
            slots.iter().for_each(|slot| owners[slot.index()] = owner);
        }
        owners.map_or_else(|| self.clone(), |owners| Self::of(|slot| owners[slot.index()]))
    }

    /// By slot.
    pub fn owners(&self) -> Vec<ShardId> {
        let mut owners = Vec::with_capacity(Slot::COUNT);
        self.spans().iter().for_each(|span| owners.resize(owners.len() + span.len, span.owner));
        owners
    }

    pub fn slots_of(&self, shard: ShardId) -> SlotSet {
        placed(self.spans()).filter(|(_, owner)| *owner == shard).map(|(range, _)| range).collect()
    }

    /// How many slots each shard has, for this many shards at least.
    pub fn shares(&self, shards: usize) -> Vec<usize> {
        shares_of(&self.spans(), shards)
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> ShardId {
        let at_or_after = self.0.partition_point(|&(position, _)| position < slot);
        self.0.get(at_or_after).unwrap_or(&self.0[0]).1
    }

    /// Ascending, covering every slot, none wrapping.
    pub fn ranges(&self) -> Vec<(RangeInclusive<Slot>, ShardId)> {
        placed(merged(self.spans())).collect()
    }

    /// Ascending by position.
    pub fn virtual_nodes(&self) -> &[(Slot, ShardId)] {
        &self.0
    }

    fn from_spans(spans: Vec<Span>) -> Self {
        Self(placed(spans).map(|(range, owner)| (*range.end(), owner)).collect())
    }

    /// One for each virtual node, and one more if the first node's slots wrap round.
    fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::with_capacity(self.0.len() + 1);
        let mut start = 0;
        for &(position, owner) in &self.0 {
            spans.push(Span { len: position.index() + 1 - start, owner });
            start = position.index() + 1;
        }
        if start < Slot::COUNT {
            spans.push(Span { len: Slot::COUNT - start, owner: self.0[0].1 });
        }
        spans
    }
}

impl TryFrom<Vec<(Slot, ShardId)>> for Ring {
    type Error = InvalidRing;

    fn try_from(nodes: Vec<(Slot, ShardId)>) -> Result<Self, InvalidRing> {
        if nodes.is_empty() {
            return Err(InvalidRing::Empty);
        }
        match nodes.windows(2).find(|pair| pair[0].0 >= pair[1].0) {
            Some(pair) => Err(InvalidRing::OutOfOrder(pair[1].0)),
            None => Ok(Self(nodes)),
        }
    }
}

fn first(shards: u16) -> Vec<ShardId> {
    (0..shards).map(ShardId).collect()
}

fn shares_of(spans: &[Span], shards: usize) -> Vec<usize> {
    let mut held =
        vec![0; spans.iter().map(|span| span.owner.index() + 1).fold(shards, usize::max)];
    spans.iter().for_each(|span| held[span.owner.index()] += span.len);
    held
}

/// How many slots each shard is due. The odd slots go to those that hold most, so need not move.
fn fair_shares(held: &[usize], among: &[ShardId]) -> Vec<usize> {
    let count = among.len();
    assert!((1..=Slot::COUNT).contains(&count), "a ring has 1 to 16384 shards, not {count}");
    let mut richest_first = among.to_vec();
    richest_first.sort_by_key(|shard| std::cmp::Reverse(held[shard.index()]));
    let mut shares = vec![0; held.len()];
    for (rank, shard) in richest_first.into_iter().enumerate() {
        shares[shard.index()] = Slot::COUNT / count + usize::from(rank < Slot::COUNT % count);
    }
    shares
}

fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| span.len > 0);
    spans.dedup_by(|next, kept| {
        let same_owner = next.owner == kept.owner;
        if same_owner {
            kept.len += next.len;
        }
        same_owner
    });
    spans
}

fn placed(spans: Vec<Span>) -> impl Iterator<Item = (RangeInclusive<Slot>, ShardId)> {
    let slot = |index: usize| Slot::try_from(index as u16).expect("spans add up to the circle");
    let mut end = 0;
    spans.into_iter().filter(|span| span.len > 0).map(move |span| {
        end += span.len;
        (slot(end - span.len)..=slot(end - 1), span.owner)
    })
}
