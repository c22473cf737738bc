//! Fetches keys from memory shortly before they are used.
//!
//! A lookup is a chain of three loads that each miss the CPU's cache: root, table, item. The first
//! two are started while later keys are parsed, and the third while earlier ones run. They go a few
//! at a time: a lone one holds the CPU up while it misses the TLB, and of many, some are dropped.
//!
//! Taking a lock waits for the loads before it. So where there are several partitions, the keys of
//! each are fetched together once all are known.

use arrayvec::ArrayVec;

use crate::memory::prefetch_lines;
use crate::partition::Partition;
use crate::{Access, Guess, Key, Place};

/// The keys whose roots, and then tables, are fetched together.
const GROUP: usize = 8;
/// The keys between starting to load an item and needing it.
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
        if self.places.try_push(place).is_ok() && self.places.len().is_multiple_of(GROUP) {
            self.fetch_group(access);
        }
    }

    /// The roots of the last group, and the tables of the one before.
    #[inline(never)]
    fn fetch_group(&self, access: &mut Access) {
        if access.store().partition_count() == 1 {
            let (index, mut groups) = (&access.partition(0).index, self.places.rchunks(GROUP));
            groups.next().into_iter().flatten().for_each(|&place| index.prefetch_root(place));
            groups.next().into_iter().flatten().for_each(|&place| index.prefetch_table(place));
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

    /// For keys that are all known at once.
    #[inline]
    pub fn start_with(&mut self, access: &mut Access, keys: &[Key]) {
        keys.iter().for_each(|key| self.push(access, key.place()));
        self.start(access);
    }

    /// Call it as each key is used.
    #[inline(always)]
    pub fn step(&mut self) -> Guess {
        if let Some(&(_, item)) = self.items.get(self.next_item + DISTANCE) {
            // Its first line is on its way.
            prefetch_lines::<2>(item.wrapping_add(64));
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
            let latest = &places[(places.len() / GROUP).saturating_sub(1) * GROUP..];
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
