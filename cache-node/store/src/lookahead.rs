//! Fetches keys from memory shortly before they are used.
//!
//! A lookup is a chain of three loads that each miss the CPU's cache: root, table, item. The first
//! two are started while later keys are parsed, and the third while earlier ones run. Pacing them
//! so matters: a CPU drops prefetches that come in a burst.
//!
//! Taking a lock waits for the loads before it. So where there are several partitions, the keys of
//! each are fetched together once all are known.

use arrayvec::ArrayVec;

use crate::memory::prefetch_lines;
use crate::partition::Partition;
use crate::{Access, Guess, Place};

/// The keys between starting a load and needing it.
const DISTANCE: usize = 4;
/// Any more would push the first ones out of the cache again, and are ignored.
const CAPACITY: usize = 4 * Lookahead::KEYS;

#[derive(Default)]
pub struct Lookahead {
    places: ArrayVec<Place, CAPACITY>,
    /// Where the items probably are. The pointers are only ever prefetched, so may be out of date.
    items: ArrayVec<(Guess, *const u8), CAPACITY>,
    next_item: usize,
}

impl Lookahead {
    /// So many make a good batch.
    pub const KEYS: usize = 128;

    #[inline(always)]
    pub fn push(&mut self, access: &mut Access, place: Place) {
        if self.places.try_push(place).is_err() || access.store().partition_count() > 1 {
            return;
        }
        let index = &access.partition(0).index;
        index.prefetch_root(place);
        if let Some(&earlier) = self.places.iter().nth_back(DISTANCE) {
            index.prefetch_table(earlier);
        }
    }

    /// Call it before the first of the keys that were pushed is used.
    #[inline]
    pub fn start(&mut self, access: &mut Access) {
        if self.places.len() > 1 {
            self.find_items(access);
        }
        self.places.clear();
    }

    /// Call it as each key is used.
    #[inline(always)]
    pub fn step(&mut self) -> Guess {
        if let Some(&(_, item)) = self.items.get(self.next_item + DISTANCE) {
            prefetch_lines::<3>(item);
        }
        let Some(&(guess, _)) = self.items.get(self.next_item) else { return Guess::default() };
        self.next_item += 1;
        guess
    }

    fn find_items(&mut self, access: &mut Access) {
        let Self { places, items, next_item } = self;
        let nowhere = (Guess::default(), items.as_ptr().cast());
        let guess = |partition: &Partition, place| partition.guess_item(place).unwrap_or(nowhere);
        items.clear();
        if access.store().partition_count() == 1 {
            let partition = access.partition(0);
            let latest = &places[places.len().saturating_sub(DISTANCE)..];
            latest.iter().for_each(|&place| partition.index.prefetch_table(place));
            items.extend(places.iter().map(|&place| guess(partition, place)));
        } else {
            items.extend(places.iter().map(|_| nowhere));
            for (places, items) in places.chunks(Self::KEYS).zip(items.chunks_mut(Self::KEYS)) {
                access.for_each_place(places, |it, _, place| it.index.prefetch_root(place));
                access.for_each_place(places, |it, _, place| it.index.prefetch_table(place));
                access.for_each_place(places, |it, nth, place| items[nth] = guess(it, place));
            }
        }
        *next_item = 0;
        items.iter().take(DISTANCE).for_each(|&(_, item)| prefetch_lines::<3>(item));
        // Each of these also misses the TLB, and only in a loop this short do those waits overlap.
        items.iter().skip(DISTANCE).for_each(|&(_, item)| prefetch_lines::<1>(item));
    }
}
