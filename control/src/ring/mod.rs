//! The consistent-hash ring: which shard owns which slot.
//!
//! The slots are the circle. Virtual nodes are placed on it rather than hashed onto it, which is
//! what lets shards differ by at most one slot.

mod resize;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{ShardId, Slot};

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
        let shares = fair_shares(&[], shards);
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
        Self::from_spans(merged(resize::rebalance(&self.spans(), shards)))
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

/// How many slots each shard is due. The odd slots go to those that hold most, so need not move.
fn fair_shares(held: &[usize], shards: u16) -> Vec<usize> {
    let count = usize::from(shards);
    assert!((1..=Slot::COUNT).contains(&count), "a ring has 1 to 16384 shards, not {shards}");
    let mut richest_first: Vec<usize> = (0..count).collect();
    richest_first.sort_by_key(|&shard| std::cmp::Reverse(held.get(shard)));
    let mut shares = vec![Slot::COUNT / count; count];
    for &shard in &richest_first[..Slot::COUNT % count] {
        shares[shard] += 1;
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
