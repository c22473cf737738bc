//! Some of the slots.

use std::fmt;
use std::ops::{RangeInclusive, Sub};

use serde::{Deserialize, Serialize};

use crate::Slot;

/// A bit for each slot. As JSON it is a list of each range's first and last slot.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Slot, Slot)>", into = "Vec<(Slot, Slot)>")]
pub struct SlotSet([u64; Slot::COUNT / 64]);

impl SlotSet {
    pub const EMPTY: Self = Self([0; _]);
    pub const ALL: Self = Self([u64::MAX; _]);

    #[inline]
    pub fn contains(&self, slot: u16) -> bool {
        self.0[usize::from(slot) % Slot::COUNT / 64] >> (slot % 64) & 1 != 0
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// The first from `slot` on.
    pub fn next_from(&self, slot: u16) -> Option<u16> {
        let (first, skipped) = (usize::from(slot) / 64, slot % 64);
        let mut words = self.0.iter().enumerate().skip(first);
        words.find_map(|(at, &word)| {
            let word = if at == first { word >> skipped << skipped } else { word };
            (word != 0).then(|| (at * 64) as u16 + word.trailing_zeros() as u16)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let numbers = std::iter::successors(self.next_from(0), |slot| self.next_from(slot + 1));
        numbers.filter_map(|number| number.try_into().ok())
    }

    pub fn insert(&mut self, range: RangeInclusive<Slot>) {
        let (first, last) = (range.start().index(), range.end().index());
        for at in first / 64..=last / 64 {
            let from_first = u64::MAX << first.saturating_sub(at * 64);
            self.0[at] |= from_first & u64::MAX >> (at * 64 + 63).saturating_sub(last);
        }
    }
}

impl Sub<&Self> for SlotSet {
    type Output = Self;

    fn sub(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= !other);
        self
    }
}

impl FromIterator<RangeInclusive<Slot>> for SlotSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<Slot>>>(ranges: I) -> Self {
        let mut set = Self::EMPTY;
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

impl From<Vec<(Slot, Slot)>> for SlotSet {
    fn from(ranges: Vec<(Slot, Slot)>) -> Self {
        ranges.into_iter().map(|(first, last)| first..=last).collect()
    }
}

impl From<SlotSet> for Vec<(Slot, Slot)> {
    fn from(set: SlotSet) -> Self {
        let mut ranges = Self::new();
        for slot in set.iter() {
            match ranges.last_mut() {
                Some((_, last)) if last.index() + 1 == slot.index() => *last = slot,
                _ => ranges.push((slot, slot)),
            }
        }
        ranges
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} slots from {:?}", self.len(), self.next_from(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_ends_across_words() {
        let json = "[[0,0],[63,64],[100,300],[16383,16383]]";
        let set: SlotSet = serde_json::from_str(json).unwrap();
        assert_eq!((set.len(), serde_json::to_string(&set).unwrap().as_str()), (205, json));
        assert_eq!([1, 64, 301].map(|at| set.next_from(at)), [63, 64, 16383].map(Some));
        assert_eq!(set.next_from(16384), None);
    }
}
