//! Finding and removing keys, within one lock's share of the store.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::blobs::{Blob, Blobs};
use crate::geometry::Geometry;
use crate::heap::Heap;
use crate::index::{CAPACITY, Entry, Index, Table};
use crate::item::{FLUSHED, Header, NEAR_EXPIRY, NEVER, STUB};
use crate::journal::Journal;
use crate::key::{Place, Placer};
use crate::log::{Address, Log};
use crate::memory::prefetch_lines;
use crate::policy::{Admission, Policy};
use crate::space::Census;
use crate::trash::Trash;
use crate::watches::Watches;
use crate::{Budget, Cursor, Effect, Guess, Item, Key, Millis, Name, OutOfMemory, Space, Stats};

/// Is told of each key that has expired, with its partition locked.
pub type ExpiryListener = Arc<dyn Fn(Name) + Send + Sync>;

pub struct Partition {
    pub budget: Arc<Budget>,
    pub heap: Arc<Heap>,
    pub geometry: Geometry,
    pub placer: Placer,
    pub index: Index,
    pub log: Log,
    pub blobs: Blobs,
    pub admission: Admission,
    pub journal: Journal,
    pub census: Census,
    pub watches: Watches,
    pub expiry_listener: Option<ExpiryListener>,
    pub trash: Vec<Trash>,
    /// Bytes that eviction may still copy to give items their second chance.
    pub carry_credit: usize,
    /// The highest that it has made or stored.
    pub last_token: u64,
    pub counts: Stats,
}

/// An item that is in the index.
#[derive(Clone, Copy)]
pub struct Found {
    pub entry: Entry,
    pub address: Address,
    pub header: Header,
    pub slot: u16,
}

impl Partition {
    pub fn new(
        budget: &Arc<Budget>,
        heap: &Arc<Heap>,
        geometry: Geometry,
        placer: Placer,
        policy: Policy,
        watch_clock: &Arc<AtomicU64>,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            budget: budget.clone(),
            heap: heap.clone(),
            geometry,
            placer,
            index: Index::new(budget, geometry)?,
            log: Log::new(budget.clone()),
            blobs: Blobs::default(),
            admission: Admission::new(policy, budget, geometry.partitions)?,
            journal: Journal::default(),
            census: Census::new(budget, geometry.partitions),
            watches: Watches::new(budget, geometry.partitions, watch_clock.clone()),
            expiry_listener: None,
            trash: Vec::new(),
            carry_credit: usize::MAX,
            last_token: 0,
            counts: Stats::default(),
        })
    }

    pub fn stats(&self) -> Stats {
        Stats {
            keys: self.census.keys_in_databases(),
            item_bytes: self.held_bytes(),
            index_bytes: self.index.bytes(),
            ..self.counts
        }
    }

    /// The first item with the place's tag. One key in 20 shares its tag, and the others are fetched now.
    #[inline(always)]
    pub fn guess_item(&self, place: Place) -> Option<(Guess, *const u8)> {
        let mut candidates = self.index.candidates(place)?;
        let (entry, address) = candidates.next()?;
        candidates.for_each(|(_, other)| prefetch_lines::<2>(self.log.item(other).as_ptr()));
        Some((Guess(entry), self.log.item(address).as_ptr()))
    }

    #[inline(always)]
    pub fn read(&mut self, key: Key, is_use: bool, now: Millis, grace: Millis) -> Option<Item<'_>> {
        let Some(found) = self.find_with_grace(key, now, grace) else {
            self.counts.misses += u64::from(is_use);
            return None;
        };
        if is_use {
            self.counts.hits += 1;
            self.mark_used(&found);
        }
        Some(self.item(found.address, found.header))
    }

    pub fn delete(&mut self, key: Key, now: Millis) -> bool {
        let Some(found) = self.find(key, now) else { return false };
        self.watches.note_change(key.place);
        self.remove(found);
        true
    }

    /// Deletes a table's worth, and says whether there were any.
    pub fn delete_some(&mut self, slot: u16) -> bool {
        let Some(&table) = self.index.tables_of(slot).find(|table| table.len() > 0) else {
            return false;
        };
        table.entries().for_each(|(_, at)| prefetch_lines::<1>(self.log.item(at).as_ptr()));
        for (tag, address) in table.entries() {
            let place = Place { slot, position: table.prefix, tag, space: Space::FIRST };
            self.remove(self.locate(place, address));
        }
        true
    }

    /// Takes a bit for each space. Where others have keys, the items are left for sweeps to find.
    pub fn flush(&mut self, spaces: u64) {
        self.watches.tracking.invalidate_all();
        let used = (0..Space::COUNT as u8).map(Space).filter(|&it| self.census.keys(it) > 0);
        let (flushed, kept): (Vec<_>, Vec<_>) = used.partition(|space| spaces >> space.0 & 1 == 1);
        if kept.is_empty() {
            Trash::Directories(self.index.clear(&self.budget)).crumble(&mut self.trash);
            self.trash.extend(self.log.drain().map(Trash::Block).chain(self.blobs.drain()));
        }
        for space in flushed {
            self.log.flush(space);
            self.census.clear(space);
        }
    }

    /// Visits the keys from `cursor` to the end of its table, or until `visit` returns false.
    pub fn scan(
        &self,
        cursor: Cursor,
        now: Millis,
        mut visit: impl FnMut(Name, Item) -> bool,
    ) -> Option<Cursor> {
        let Some(id) = self.index.table_of(cursor.slot(), cursor.position()) else {
            return cursor.next_slot();
        };
        let table = self.index.tables.get(id);
        let positions = positions_of(&self.log, &self.placer, table);
        let mut order: [usize; CAPACITY] = std::array::from_fn(|entry| entry);
        let order = &mut order[..table.len()];
        order.sort_unstable_by_key(|&entry| positions[entry]);
        let mut stop_after = u32::MAX;
        for &entry in order.iter().filter(|&&entry| positions[entry] >= cursor.position()) {
            // A cursor cannot point between two keys with one position.
            if positions[entry] > stop_after {
                return cursor.at(positions[entry].into());
            }
            let address = table.address(entry);
            let header = self.log.header(address);
            let name = header.name(self.log.item(address));
            if header.expiry > now && !visit(name, self.item(address, header)) {
                stop_after = positions[entry];
            }
        }
        cursor.at(table.end())
    }

    /// For an item that was reached through the log.
    #[inline]
    pub fn locate(&self, place: Place, address: Address) -> Found {
        let found = self.index.find(place, |candidate| (candidate == address).then_some(()));
        let (entry, ()) = found.expect("every live item is indexed");
        Found { entry, address, header: self.log.header(address), slot: place.slot }
    }

    #[inline]
    pub fn remove(&mut self, found: Found) {
        let Header { space, expiry, .. } = found.header;
        if expiry != FLUSHED {
            let name = found.header.name(self.log.item(found.address));
            self.journal.record(Effect::Delete { name });
            if !self.watches.tracking.is_empty() {
                self.watches.tracking.invalidate(self.placer.place(name));
            }
            self.census.add(space, found.slot, -1);
            self.census.add_expiring(space, -i64::from(expiry != NEVER));
        }
        self.index.remove(found.entry);
        self.free_blob(&found);
        self.log.kill(found.address, found.header.size);
    }

    #[inline]
    pub fn segment_bytes(&self) -> usize {
        self.geometry.segment_bytes(self.held_bytes())
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.held_by_queue().iter().sum()
    }

    #[inline]
    pub fn held_by_queue(&self) -> [usize; 2] {
        [0, 1].map(|queue| self.log.live_bytes[queue] + self.blobs.bytes[queue])
    }

    #[inline(always)]
    pub fn find(&mut self, key: Key, now: Millis) -> Option<Found> {
        self.find_with_grace(key, now, 0)
    }

    /// An item that has expired less than `grace` ago is not found, but stays.
    #[inline(always)]
    fn find_with_grace(&mut self, key: Key, now: Millis, grace: Millis) -> Option<Found> {
        let found = self.find_any(key)?;
        if found.header.expiry <= now {
            if found.header.expiry <= now.saturating_sub(grace) {
                self.expire(found);
            }
            return None;
        }
        Some(found)
    }

    #[cold]
    pub fn expire(&mut self, found: Found) {
        if found.header.expiry != FLUSHED && found.header.space.is_database() {
            self.counts.expired += 1;
            if let Some(listener) = &self.expiry_listener {
                listener(found.header.name(self.log.item(found.address)));
            }
        }
        self.remove(found);
    }

    #[inline(always)]
    pub fn find_any(&self, key: Key) -> Option<Found> {
        let guessed = self.index.address_at(key.guess.0).and_then(
            #[inline(always)]
            |address| self.item_of(key, address),
        );
        let (entry, (address, header)) = match guessed {
            Some(item) => (key.guess.0, item),
            _ => self.index.find(
                key.place,
                #[inline(always)]
                |address| self.item_of(key, address),
            )?,
        };
        Some(Found { entry, address, header, slot: key.slot() })
    }

    #[inline(always)]
    fn item_of(&self, key: Key, address: Address) -> Option<(Address, Header)> {
        let header = self.log.header(address);
        (header.name(self.log.item(address)) == key.name()).then_some((address, header))
    }

    #[inline(always)]
    pub fn mark_used(&mut self, found: &Found) {
        if found.header.heat() < self.admission.most_heat {
            self.log.item_mut(found.address)[0] = found.header.flags + 1;
        }
    }

    /// The flags that an item passes on to the one that replaces it. That counts as a use.
    #[inline(always)]
    pub fn inherited_flags(&self, found: &Found) -> u8 {
        let heat = (found.header.heat() + 1).min(self.admission.most_heat);
        heat | found.header.flags & NEAR_EXPIRY
    }

    #[inline(always)]
    pub fn item(&self, address: Address, header: Header) -> Item<'_> {
        let item = self.log.item(address);
        let stored = header.value(item);
        let (value, rope) = match header.is(STUB).then(|| self.blobs.get(stored)) {
            None => (stored, None),
            Some(Blob::Bytes(bytes)) => (bytes.value(), None),
            Some(Blob::Rope(rope)) => (&[][..], Some(rope)),
        };
        let expiry = (header.expiry != NEVER).then_some(header.expiry);
        Item { value, rope, expiry, label: header.label(item) }
    }

    #[inline(always)]
    pub fn free_blob(&mut self, found: &Found) {
        if found.header.is(STUB) {
            self.blobs.remove(found.header.value(self.log.item(found.address)), &mut self.trash);
        }
    }
}

pub fn positions_of(log: &Log, placer: &Placer, table: &Table) -> [u32; CAPACITY] {
    table.entries().for_each(|(_, address)| prefetch_lines::<2>(log.item(address).as_ptr()));
    let mut positions = [0; CAPACITY];
    for (position, (_, address)) in positions.iter_mut().zip(table.entries()) {
        let item = log.item(address);
        *position = placer.position(Header::read(item).name(item));
    }
    positions
}
