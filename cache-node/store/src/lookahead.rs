//! Fetches keys from memory shortly before they are used.
//!
//! A lookup is a chain of three loads that each miss the CPU's cache: root, table, item. The first
//! two are started while later keys are parsed, and the third while earlier ones run. Pacing them
//! so matters: a CPU drops prefetches that come in a burst.

use arrayvec::ArrayVec;

use crate::memory::prefetch_lines;
use crate::{Access, Place};

/// The keys between starting a load and needing it.
const DISTANCE: usize = 4;

#[derive(Default)]
pub struct Lookahead {
    places: ArrayVec<Place, { Lookahead::KEYS }>,
    /// Where the items probably are. They are only ever prefetched, so they may be out of date.
    items: ArrayVec<*const u8, { Lookahead::KEYS }>,
    next_item: usize,
}

impl Lookahead {
    /// Any more would push the first ones out of the cache again, and are ignored.
    pub const KEYS: usize = 128;

    #[inline(always)]
    pub fn push(&mut self, access: &mut Access, place: Place) {
        if self.places.try_push(place).is_err() {
            return;
        }
        access.partition(place.slot).index.prefetch_root(place);
        if let Some(&earlier) = self.places.iter().nth_back(DISTANCE) {
            access.partition(earlier.slot).index.prefetch_table(earlier);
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
    pub fn step(&mut self) {
        if let Some(&item) = self.items.get(self.next_item) {
            prefetch_lines::<3>(item);
            self.next_item += 1;
        }
    }

    fn find_items(&mut self, access: &mut Access) {
        for &place in &self.places[self.places.len().saturating_sub(DISTANCE)..] {
            access.partition(place.slot).index.prefetch_table(place);
        }
        self.items.clear();
        for &place in &self.places {
            let item = access.partition(place.slot).guess_item(place);
            self.items.push(item.unwrap_or(self.items.as_ptr().cast()));
        }
        self.next_item = 0;
        (0..DISTANCE).for_each(|_| self.step());
        // Each of these also misses the TLB, and only in a loop this short do those waits overlap.
        self.items.iter().skip(DISTANCE).for_each(|&item| prefetch_lines::<1>(item));
    }
}
