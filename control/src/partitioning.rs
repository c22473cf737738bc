//! The ways of giving keys to slots, and slots to shards.

use std::cmp::Reverse;

use crate::{Ring, ShardId, Slot};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Partitioning {
    #[default]
    ConsistentHash,
    Modulo,
    /// The first slot of each range but the first, ascending. Keys go by [`Slot::of_leading`].
    Range(Vec<Slot>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadBoundary {
    #[error("the boundary {0:?} is not one or two printable ASCII characters")]
    Unplaceable(String),
    #[error("the boundary {0:?} does not come after the one before it")]
    OutOfOrder(String),
}

impl Partitioning {
    pub fn range(boundaries: &[String]) -> Result<Self, BadBoundary> {
        let mut starts = Vec::new();
        for boundary in boundaries {
            let is_printable = boundary.bytes().all(|byte| (b' '..=b'~').contains(&byte));
            if !is_printable || !(1..=2).contains(&boundary.len()) {
                return Err(BadBoundary::Unplaceable(boundary.clone()));
            }
            let start = Slot::of_leading(boundary.as_bytes());
            if starts.last() >= Some(&start) {
                return Err(BadBoundary::OutOfOrder(boundary.clone()));
            }
            starts.push(start);
        }
        Ok(Self::Range(starts))
    }

    pub fn is_range(&self) -> bool {
        matches!(self, Self::Range(_))
    }

    /// The ring of a new cluster. With `Range`, the boundaries give the number of shards.
    pub fn first_ring(&self, shards: u16) -> Ring {
        match self {
            Self::ConsistentHash => Ring::balanced(shards),
            Self::Modulo => Ring::of(|slot| ShardId(slot.number() % shards)),
            Self::Range(starts) => Ring::of(|slot| ShardId(range_of(starts, slot) as u16)),
        }
    }

    /// The ring that `present` should become.
    pub fn next_ring(&self, present: &Ring, shards: u16) -> Ring {
        match self {
            Self::ConsistentHash => present.resized(shards),
            Self::Modulo => self.first_ring(shards),
            Self::Range(starts) => {
                let owners = match_ranges(starts, present);
                Ring::of(|slot| owners[range_of(starts, slot)])
            }
        }
    }
}

fn range_of(starts: &[Slot], slot: Slot) -> usize {
    starts.partition_point(|&start| start <= slot)
}

/// Gives each range to the shard that has most of it, so that a new boundary does not shift every
/// later range. Moving towards the result only strengthens it, so it holds through the change.
fn match_ranges(starts: &[Slot], present: &Ring) -> Vec<ShardId> {
    let count = starts.len() + 1;
    let mut overlaps = vec![vec![0usize; count]; count];
    for (slot, owner) in Slot::all().zip(present.owners()) {
        if let Some(overlap) = overlaps[range_of(starts, slot)].get_mut(owner.index()) {
            *overlap += 1;
        }
    }
    let mut pairs: Vec<_> =
        (0..count).flat_map(|range| (0..count).map(move |shard| (range, shard))).collect();
    pairs.sort_by_key(|&(range, shard)| Reverse(overlaps[range][shard]));
    let (mut owners, mut is_taken) = (vec![None; count], vec![false; count]);
    for (range, shard) in pairs {
        if owners[range].is_none() && !std::mem::replace(&mut is_taken[shard], true) {
            owners[range] = Some(ShardId(shard as u16));
        }
    }
    owners.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(boundaries: &[&str]) -> Result<Partitioning, BadBoundary> {
        Partitioning::range(&boundaries.iter().map(|&it| it.into()).collect::<Vec<_>>())
    }

    fn owners<const N: usize>(ring: &Ring, keys: [&str; N]) -> [u16; N] {
        keys.map(|key| ring.owner(Slot::of_leading(key.as_bytes())).0)
    }

    #[test]
    fn a_boundary_begins_its_range() {
        let ring = range(&["G", "M", "Sm"]).unwrap().first_ring(4);
        let keys = ["", "Fz", "G", "Lzz", "M", "Slate", "Smith", "apple", "é", "z{Adam}"];
        assert_eq!(owners(&ring, keys), [0, 0, 1, 1, 2, 2, 3, 3, 3, 0]);
    }

    #[test]
    fn a_new_boundary_moves_only_a_part_of_the_range_that_it_splits() {
        let before = range(&["M", "S"]).unwrap().first_ring(3);
        let after = range(&["G", "M", "S"]).unwrap().next_ring(&before, 4);
        assert_eq!(owners(&after, ["A", "H", "N", "T"]), [0, 3, 1, 2]);
    }

    #[test]
    fn boundaries_that_cannot_be_kept_are_refused() {
        for bad in ["", "abc", "é"] {
            assert_eq!(range(&[bad]), Err(BadBoundary::Unplaceable(bad.into())));
        }
        assert_eq!(range(&["M", "G"]), Err(BadBoundary::OutOfOrder("G".into())));
    }
}
