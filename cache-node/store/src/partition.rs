//! The operations on keys, within one lock's share of the store.

use std::sync::Arc;

use crate::blobs::{Blob, Blobs};
use crate::geometry::Geometry;
use crate::index::{CAPACITY, Entry, Index, Table};
use crate::item::{Header, NEVER, STUB, USED};
use crate::journal::Journal;
use crate::key::{Place, Placer};
use crate::log::{Address, Log};
use crate::memory::{Block, prefetch_lines};
use crate::{Budget, Cursor, Effect, Item, Key, Millis, OutOfMemory, Stats};

/// A larger share would waste much of a segment when the next item does not fit.
const SEGMENT_TO_VALUE_RATIO: usize = 8;
/// From here on, appending to a value leaves room for more instead of copying it every time.
const ROOM_TO_GROW_FROM_BYTES: usize = 16 << 10;

pub struct Partition {
    pub budget: Arc<Budget>,
    pub geometry: Geometry,
    pub placer: Placer,
    pub index: Index,
    pub log: Log,
    pub blobs: Blobs,
    pub journal: Journal,
    /// What `clear` left. Unmapping it all at once would stall.
    pub trash: Vec<Block>,
    /// Bytes that eviction may still copy to give items their second chance.
    pub carry_credit: usize,
    pub counts: Stats,
}

/// A live item.
#[derive(Clone, Copy)]
pub struct Found {
    pub entry: Entry,
    pub address: Address,
    pub header: Header,
}

impl Partition {
    pub fn new(
        budget: &Arc<Budget>,
        geometry: Geometry,
        placer: Placer,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            budget: budget.clone(),
            geometry,
            placer,
            index: Index::new(budget, geometry)?,
            log: Log::new(budget.clone()),
            blobs: Blobs::default(),
            journal: Journal::default(),
            trash: Vec::new(),
            carry_credit: usize::MAX,
            counts: Stats::default(),
        })
    }

    pub fn stats(&self) -> Stats {
        Stats { item_bytes: self.held_bytes(), index_bytes: self.index.bytes(), ..self.counts }
    }

    /// The first item with the place's tag.
    #[inline(always)]
    pub fn guess_item(&self, place: Place) -> Option<*const u8> {
        let (_, address) = self.index.find(place, Some)?;
        Some(self.log.item(address).as_ptr())
    }

    #[inline(always)]
    pub fn get(&mut self, key: Key, now: Millis) -> Option<Item<'_>> {
        let Some(found) = self.find(key, now) else {
            self.counts.misses += 1;
            return None;
        };
        self.counts.hits += 1;
        if !found.header.is(USED) {
            self.log.item_mut(found.address)[0] |= USED;
        }
        Some(self.item(found.address, found.header))
    }

    pub fn peek(&mut self, key: Key, now: Millis) -> Option<Item<'_>> {
        self.find(key, now).map(|found| self.item(found.address, found.header))
    }

    #[inline]
    pub fn put(&mut self, key: Key, item: Item, now: Millis) -> Result<(), OutOfMemory> {
        let (value, expiry) = (item.value, item.expiry.unwrap_or(NEVER));
        let old = self.find(key, now);
        if value.len() <= self.segment_bytes() / SEGMENT_TO_VALUE_RATIO {
            self.write(key, old, 0, value, expiry)?;
        } else if let Some(old) = old.filter(|old| self.blob_suits(old, value.len())) {
            self.rewrite(key, old, expiry)?;
            let blob = self.blob_mut(self.find_any(key).expect("it was just written"));
            blob.clear();
            blob.extend(value);
        } else {
            let mut blob = Blob::with_capacity(&self.budget, value.len())?;
            blob.extend(value);
            self.write_blob(key, old, blob, expiry)?;
        }
        self.journal.record(Effect::Put { key: key.bytes, item });
        Ok(())
    }

    /// The memory that `append` would take.
    pub fn append_cost(&mut self, key: Key, added: usize, now: Millis) -> usize {
        let Some(old) = self.find(key, now) else { return 0 };
        let len = self.item(old.address, old.header).value.len() + added;
        if self.blob(&old).is_some_and(|blob| len <= blob.capacity()) { 0 } else { grown(len) }
    }

    /// The new length, if the key exists.
    pub fn append(
        &mut self,
        key: Key,
        suffix: &[u8],
        now: Millis,
    ) -> Result<Option<usize>, OutOfMemory> {
        let Some(old) = self.find(key, now) else { return Ok(None) };
        let value = self.item(old.address, old.header).value;
        let len = value.len() + suffix.len();
        if self.blob(&old).is_some_and(|blob| len <= blob.capacity()) {
            self.blob_mut(old).extend(suffix);
            self.log.item_mut(old.address)[0] |= USED;
        } else if len < ROOM_TO_GROW_FROM_BYTES {
            let joined = [value, suffix].concat();
            self.write(key, Some(old), 0, &joined, old.header.expiry)?;
        } else {
            let mut blob = Blob::with_capacity(&self.budget, grown(len))?;
            blob.extend(value);
            blob.extend(suffix);
            self.write_blob(key, Some(old), blob, old.header.expiry)?;
        }
        self.journal.record(Effect::Append { key: key.bytes, suffix });
        Ok(Some(len))
    }

    pub fn set_expiry(
        &mut self,
        key: Key,
        expiry: Option<Millis>,
        now: Millis,
    ) -> Result<bool, OutOfMemory> {
        let Some(old) = self.find(key, now) else { return Ok(false) };
        self.rewrite(key, old, expiry.unwrap_or(NEVER))?;
        self.journal.record(Effect::SetExpiry { key: key.bytes, expiry });
        Ok(true)
    }

    pub fn delete(&mut self, key: Key, now: Millis) -> bool {
        self.find(key, now).map(|found| self.remove(found)).is_some()
    }

    /// Deletes a table's worth, and says whether there were any.
    pub fn delete_some(&mut self, slot: u16) -> bool {
        let Some(&table) = self.index.tables_of(slot).find(|table| table.len() > 0) else {
            return false;
        };
        table.entries().for_each(|(_, at)| prefetch_lines::<1>(self.log.item(at).as_ptr()));
        for (tag, address) in table.entries() {
            let entry = self.locate(Place { slot, position: table.prefix, tag }, address);
            self.remove(Found { entry, address, header: Header::read(self.log.item(address)) });
        }
        true
    }

    pub fn clear(&mut self) {
        self.index.clear();
        self.trash.extend(self.log.drain().chain(self.blobs.drain()));
        self.counts.keys = 0;
        self.counts.expiring_keys = 0;
    }

    /// Visits the keys from `cursor` to the end of its table, or until `visit` returns false.
    pub fn scan(
        &self,
        cursor: Cursor,
        now: Millis,
        mut visit: impl FnMut(&[u8], Item) -> bool,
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
            let header = Header::read(self.log.item(address));
            let key = header.key(self.log.item(address));
            if header.expiry > now && !visit(key, self.item(address, header)) {
                stop_after = positions[entry];
            }
        }
        cursor.at(table.end())
    }

    /// The index entry of an item that was reached through the log.
    #[inline]
    pub fn locate(&self, place: Place, address: Address) -> Entry {
        let found = self.index.find(place, |candidate| (candidate == address).then_some(()));
        found.expect("every live item is indexed").0
    }

    #[inline]
    pub fn remove(&mut self, found: Found) {
        let key = found.header.key(self.log.item(found.address));
        self.journal.record(Effect::Delete { key });
        self.index.remove(found.entry);
        self.free_blob(&found);
        self.log.kill(found.address, found.header.size);
        self.counts.keys -= 1;
        self.counts.expiring_keys -= u64::from(found.header.expiry != NEVER);
    }

    #[inline]
    pub fn allocate(&mut self, header: &Header) -> Result<Address, OutOfMemory> {
        if !self.log.head_has_room(header.size) {
            self.log.open_head(self.segment_bytes().max(header.size))?;
        }
        Ok(self.log.claim(header.size, header.expiry))
    }

    #[inline]
    pub fn segment_bytes(&self) -> usize {
        self.geometry.segment_bytes(self.held_bytes())
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.log.live_bytes() + self.blobs.bytes()
    }

    #[inline(always)]
    fn find(&mut self, key: Key, now: Millis) -> Option<Found> {
        let found = self.find_any(key)?;
        if found.header.expiry <= now {
            self.expire(found);
            return None;
        }
        Some(found)
    }

    #[cold]
    pub fn expire(&mut self, found: Found) {
        self.remove(found);
        self.counts.expired += 1;
    }

    #[inline(always)]
    fn find_any(&self, key: Key) -> Option<Found> {
        let (entry, (address, header)) = self.index.find(
            key.place,
            #[inline(always)]
            |address| {
                let item = self.log.item(address);
                let header = Header::read(item);
                (header.key(item) == key.bytes).then_some((address, header))
            },
        )?;
        Some(Found { entry, address, header })
    }

    #[inline(always)]
    fn item(&self, address: Address, header: Header) -> Item<'_> {
        let stored = header.value(self.log.item(address));
        let value = if header.is(STUB) { self.blobs.get(stored).value() } else { stored };
        Item { value, expiry: (header.expiry != NEVER).then_some(header.expiry) }
    }

    /// Makes `stored`, a value or a blob's id, the key's item, and frees what `old` held.
    #[inline(always)]
    fn write(
        &mut self,
        key: Key,
        old: Option<Found>,
        flags: u8,
        stored: &[u8],
        expiry: Millis,
    ) -> Result<(), OutOfMemory> {
        let flags = if old.is_some() { flags | USED } else { flags };
        let header = Header::new(flags, key.bytes.len(), stored.len(), expiry);
        let address = match old {
            Some(old) if old.header.size == header.size => {
                self.free_blob(&old);
                self.log.note_expiry(old.address, expiry);
                old.address
            }
            Some(old) => {
                let address = self.allocate(&header)?;
                self.free_blob(&old);
                self.log.kill(old.address, old.header.size);
                self.index.set(old.entry, address);
                address
            }
            None => self.allocate(&header)?,
        };
        header.write_item(self.log.item_mut(address), key.bytes, stored);
        match old {
            Some(old) => self.counts.expiring_keys -= u64::from(old.header.expiry != NEVER),
            None => {
                let positions = |table: &Table| positions_of(&self.log, &self.placer, table);
                let inserted = self.index.insert(key.place, address, positions);
                inserted.inspect_err(|_| self.log.kill(address, header.size))?;
                self.counts.keys += 1;
            }
        }
        self.counts.expiring_keys += u64::from(expiry != NEVER);
        Ok(())
    }

    fn write_blob(
        &mut self,
        key: Key,
        old: Option<Found>,
        blob: Blob,
        expiry: Millis,
    ) -> Result<(), OutOfMemory> {
        let id = self.blobs.insert(blob);
        self.write(key, old, STUB, &id, expiry).inspect_err(|_| self.blobs.remove(&id))
    }

    /// Gives an item another expiry, and keeps its value or blob.
    fn rewrite(&mut self, key: Key, mut old: Found, expiry: Millis) -> Result<(), OutOfMemory> {
        let stored = old.header.value(self.log.item(old.address));
        let header = Header::new(old.header.flags | USED, key.bytes.len(), stored.len(), expiry);
        if header.size == old.header.size {
            header.write(self.log.item_mut(old.address));
            self.log.note_expiry(old.address, expiry);
            return Ok(());
        }
        let stored = stored.to_vec();
        // The blob passes to the new item, so the old one must not free it.
        old.header.flags &= !STUB;
        self.write(key, Some(old), header.flags, &stored, expiry)
    }

    fn blob(&self, found: &Found) -> Option<&Blob> {
        let id = found.header.is(STUB).then(|| found.header.value(self.log.item(found.address)));
        id.map(|id| self.blobs.get(id))
    }

    fn blob_mut(&mut self, found: Found) -> &mut Blob {
        self.blobs.get_mut(found.header.value(self.log.item(found.address)))
    }

    /// Whether a value can take over the item's blob and waste little of it.
    fn blob_suits(&self, found: &Found, len: usize) -> bool {
        self.blob(found).is_some_and(|blob| (len..=len + len / 8).contains(&blob.capacity()))
    }

    #[inline(always)]
    fn free_blob(&mut self, found: &Found) {
        if found.header.is(STUB) {
            self.blobs.remove(found.header.value(self.log.item(found.address)));
        }
    }
}

/// The capacity for a value that is being appended to.
fn grown(len: usize) -> usize {
    len + len / 4
}

fn positions_of(log: &Log, placer: &Placer, table: &Table) -> [u32; CAPACITY] {
    table.entries().for_each(|(_, address)| prefetch_lines::<2>(log.item(address).as_ptr()));
    let mut positions = [0; CAPACITY];
    for (position, (_, address)) in positions.iter_mut().zip(table.entries()) {
        let item = log.item(address);
        *position = placer.position(Header::read(item).key(item));
    }
    positions
}
