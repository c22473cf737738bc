//! Keys for which someone wants to know, later, whether they have changed.
//!
//! A watch can be forgotten, and its key then counts as changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rapidhash::RapidHashMap;

use crate::tracking::Tracking;
use crate::{Budget, Charge, Millis, Place};

/// Watches take at most this part of the budget.
const SHARE: usize = 64;
const ENTRY_BYTES: usize = 2 * size_of::<(u64, Watch)>();

pub struct Watches {
    /// By the key's hash. Two keys with one hash only make a change seem to be both's.
    watches: RapidHashMap<u64, Watch>,
    most: usize,
    /// The store's. It ticks when a watch begins or a watched key changes.
    clock: Arc<AtomicU64>,
    charge: Charge,
    /// It hears of the same changes.
    pub tracking: Tracking,
}

struct Watch {
    unchanged_since: u64,
    until: Millis,
    watchers: u32,
    /// Eviction, expiry and flushing change nothing else, so they need not look here.
    exists: bool,
}

impl Watches {
    pub fn new(budget: &Arc<Budget>, partitions: usize, clock: Arc<AtomicU64>) -> Self {
        let most = budget.limit() / SHARE / partitions / ENTRY_BYTES;
        let tracking = Tracking::new(budget, partitions);
        Self { watches: RapidHashMap::default(), most, clock, charge: budget.charge(0), tracking }
    }

    /// Gives the time from which it is watched.
    pub fn begin(&mut self, place: Place, exists: bool, until: Millis) -> u64 {
        if self.watches.len() >= self.most {
            self.watches.clear();
        }
        let new = Watch { unchanged_since: 0, until, watchers: 0, exists: !exists };
        let watch = self.watches.entry(place.id()).or_insert(new);
        if std::mem::replace(&mut watch.exists, exists) != exists {
            watch.unchanged_since = self.clock.fetch_add(1, Relaxed) + 1;
        }
        (watch.until, watch.watchers) = (watch.until.max(until), watch.watchers.saturating_add(1));
        self.charge.set(self.watches.capacity() * ENTRY_BYTES);
        self.clock.load(Relaxed)
    }

    pub fn is_unchanged(&self, place: Place, exists: bool, since: u64) -> bool {
        let watch = self.watches.get(&place.id());
        watch.is_some_and(|watch| watch.exists == exists && watch.unchanged_since <= since)
    }

    pub fn end(&mut self, place: Place) {
        if let Some(watch) = self.watches.get_mut(&place.id()) {
            watch.watchers -= 1;
            if watch.watchers == 0 {
                self.watches.remove(&place.id());
            }
        }
    }

    #[inline(always)]
    pub fn note_change(&mut self, place: Place) {
        if !self.watches.is_empty() {
            self.advance(place);
        }
        if !self.tracking.is_empty() {
            self.tracking.invalidate(place);
        }
    }

    /// For those whose clients never came back.
    pub fn forget_old(&mut self, now: Millis) {
        self.watches.retain(|_, watch| watch.until > now);
        self.watches.shrink_to(2 * self.watches.len());
        self.charge.set(self.watches.capacity() * ENTRY_BYTES);
    }

    #[inline(never)]
    fn advance(&mut self, place: Place) {
        if let Some(watch) = self.watches.get_mut(&place.id()) {
            watch.unchanged_since = self.clock.fetch_add(1, Relaxed) + 1;
        }
    }
}
