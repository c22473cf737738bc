//! Keys whose readers keep copies, and are to be told when those are out of date.
//!
//! A reader is told once, and must read the key again to hear of it again. It may be told too soon.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rapidhash::RapidHashMap;

use crate::{Budget, Charge, Key, Millis, Place};

/// Tracking takes at most this part of the budget.
const SHARE: usize = 32;
/// With its places in both maps.
const ENTRY_BYTES: usize = 256;

/// The store only tells one from another.
pub type Reader = [u64; 2];

/// Is given the key, or `None` for all of the reader's keys, with their partition locked.
pub type InvalidationListener = Arc<dyn Fn(Reader, Option<&[u8]>) + Send + Sync>;

pub struct Tracking {
    /// By the key's hash.
    keys: RapidHashMap<u64, Tracked>,
    by_time: BTreeSet<(Millis, u64)>,
    most_bytes: usize,
    charge: Charge,
    pub listener: Option<InvalidationListener>,
}

struct Tracked {
    key: Box<[u8]>,
    until: Millis,
    /// In order.
    readers: Vec<Reader>,
}

impl Tracked {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.key.len() + self.readers.capacity() * size_of::<Reader>()
    }
}

impl Tracking {
    pub fn new(budget: &Arc<Budget>, partitions: usize) -> Self {
        Self {
            keys: RapidHashMap::default(),
            by_time: BTreeSet::new(),
            most_bytes: budget.limit() / SHARE / partitions,
            charge: budget.charge(0),
            listener: None,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The reader is told at `until` if nothing happens before.
    pub fn track(&mut self, key: Key, reader: Reader, until: Millis) {
        if self.listener.is_none() {
            return;
        }
        let (id, bytes) = (key.place.id(), key.bytes);
        if self.keys.get(&id).is_some_and(|other| *other.key != *bytes) {
            self.invalidate(key.place);
        }
        let mut charged = self.charge.bytes() - self.keys.get(&id).map_or(0, Tracked::bytes);
        let tracked = self.keys.entry(id).or_insert_with(|| {
            self.by_time.insert((until, id));
            Tracked { key: bytes.into(), until, readers: Vec::with_capacity(1) }
        });
        if let Err(at) = tracked.readers.binary_search(&reader) {
            tracked.readers.insert(at, reader);
        }
        charged += tracked.bytes();
        self.charge.set(charged);
        self.expire(0);
    }

    #[inline(never)]
    pub fn invalidate(&mut self, place: Place) {
        self.end(place.id());
    }

    pub fn invalidate_all(&mut self) {
        let readers = std::mem::take(&mut self.keys).into_values().flat_map(|it| it.readers);
        self.tell(HashSet::<Reader>::from_iter(readers), None);
        self.by_time.clear();
        self.charge.set(0);
    }

    /// Ends those whose time is over, and more if they take too much room.
    pub fn expire(&mut self, now: Millis) {
        while let Some(&(until, id)) = self.by_time.first()
            && (until <= now || self.charge.bytes() > self.most_bytes)
        {
            self.end(id);
        }
        if self.keys.capacity() > 4 * self.keys.len().max(64) {
            self.keys.shrink_to(2 * self.keys.len());
        }
    }

    fn end(&mut self, id: u64) {
        let Some(tracked) = self.keys.remove(&id) else { return };
        self.by_time.remove(&(tracked.until, id));
        self.charge.set(self.charge.bytes() - tracked.bytes());
        self.tell(tracked.readers, Some(&tracked.key));
    }

    fn tell(&self, readers: impl IntoIterator<Item = Reader>, key: Option<&[u8]>) {
        if let Some(listener) = &self.listener {
            readers.into_iter().for_each(|reader| listener(reader, key));
        }
    }
}
