//! Writing a partition's items.

use crate::blobs::{Blob, Bytes};
use crate::index::Table;
use crate::item::{Header, NEVER, STUB};
use crate::log::Address;
use crate::partition::{Found, Partition, positions_of};
use crate::policy::Queue;
use crate::{Editor, Effect, Item, Key, Kind, Label, Millis, OutOfMemory};

/// A larger share would waste much of a segment when the next item does not fit.
const SEGMENT_TO_VALUE_RATIO: usize = 8;
/// From here on, lengthening a value leaves room for more instead of copying it every time.
const ROOM_TO_GROW_FROM_BYTES: usize = 16 << 10;

impl Partition {
    #[inline]
    pub fn put(&mut self, key: Key, item: Item, now: Millis) -> Result<(), OutOfMemory> {
        let old = self.find(key, now);
        if item.rope.is_none() && item.value.len() <= self.segment_bytes() / SEGMENT_TO_VALUE_RATIO
        {
            self.write(key, old, 0, item.value, item.expiry.unwrap_or(NEVER), &item.label)?;
        } else {
            self.put_large(key, old, item)?;
        }
        self.last_token = self.last_token.max(item.label.token);
        self.watches.note_change(key.place);
        self.journal.record_put(key.name(), item);
        Ok(())
    }

    /// The memory that it would take to make a string reach to `end`.
    pub fn patch_cost(&mut self, key: Key, end: usize, now: Millis) -> usize {
        let Some(old) = self.find(key, now) else { return 0 };
        let len = self.item(old.address, old.header).value.len();
        let capacity = self.bytes_mut(&old).map_or(len, |bytes| bytes.capacity());
        if end <= capacity { 0 } else { grown(end) }
    }

    /// The new length, if the key has a string.
    pub fn patch(
        &mut self,
        key: Key,
        offset: usize,
        bytes: &[u8],
        now: Millis,
    ) -> Result<Option<usize>, OutOfMemory> {
        let Some(mut old) = self.find(key, now) else { return Ok(None) };
        let Item { value, label, .. } = self.item(old.address, old.header);
        let (old_len, end, expiry) = (value.len(), offset + bytes.len(), old.header.expiry);
        if label.kind != Kind::String {
            return Ok(None);
        }
        if label != label.after_change() {
            old = self.rewrite(key, old, expiry, &label.after_change())?;
        }
        let (label, len) = (label.after_change(), old_len.max(end));
        self.mark_used(&old);
        if let Some(blob) = self.bytes_mut(&old).filter(|blob| len <= blob.capacity()) {
            blob.write(offset, bytes);
        } else if len == old_len {
            old.header.value_mut(self.log.item_mut(old.address))[offset..end]
                .copy_from_slice(bytes);
        } else if len < ROOM_TO_GROW_FROM_BYTES {
            let mut value = self.item(old.address, old.header).value.to_vec();
            value.resize(len, 0);
            value[offset..].copy_from_slice(bytes);
            self.write(key, Some(old), 0, &value, expiry, &label)?;
        } else {
            let mut blob = Bytes::with_capacity(&self.budget, grown(len))?;
            blob.write(0, self.item(old.address, old.header).value);
            blob.write(offset, bytes);
            self.write_blob(key, Some(old), Blob::Bytes(blob), expiry, &label)?;
        }
        self.watches.note_change(key.place);
        self.journal.record(Effect::Patch { name: key.name(), offset: offset as u64, bytes });
        Ok(Some(len))
    }

    /// Says whether the key exists. Its kind must stay as it is.
    pub fn relabel(
        &mut self,
        key: Key,
        expiry: Option<Millis>,
        label: Label,
        now: Millis,
    ) -> Result<bool, OutOfMemory> {
        let Some(old) = self.find(key, now) else { return Ok(false) };
        self.rewrite(key, old, expiry.unwrap_or(NEVER), &label)?;
        self.last_token = self.last_token.max(label.token);
        // A token is given on a read, which is no change.
        if expiry.unwrap_or(NEVER) != old.header.expiry {
            self.watches.note_change(key.place);
        }
        self.journal.record(Effect::Relabel { name: key.name(), expiry, label });
        Ok(true)
    }

    /// If the key has a rope.
    pub fn edit<'a>(&'a mut self, key: Key<'a>, now: Millis) -> Option<Editor<'a>> {
        let found = self.find(key, now).filter(|found| found.header.is(STUB))?;
        self.mark_used(&found);
        let id = found.header.value(self.log.item(found.address));
        let (Blob::Rope(rope), total_bytes) = self.blobs.get_mut(id) else { return None };
        Some(Editor::new(rope, key, &mut self.journal, &mut self.watches, total_bytes))
    }

    #[inline]
    pub fn allocate(&mut self, queue: Queue, header: &Header) -> Result<Address, OutOfMemory> {
        if !self.log.head_has_room(queue, header.size) {
            self.log.open_head(queue, self.segment_bytes().max(header.size))?;
        }
        Ok(self.log.claim(queue, header.size, header.expiry))
    }

    #[inline]
    fn queue_for(&self, key: Key, old: Option<Found>) -> Queue {
        old.map_or_else(
            || self.admission.queue_for_new(key.place),
            |old| self.log.queue_of(old.address),
        )
    }

    #[inline(never)]
    fn put_large(&mut self, key: Key, old: Option<Found>, item: Item) -> Result<(), OutOfMemory> {
        let (Item { value, label, .. }, expiry) = (item, item.expiry.unwrap_or(NEVER));
        if let Some(rope) = item.rope {
            return self.write_blob(key, old, Blob::Rope(rope.clone()), expiry, &label);
        }
        // The value takes over the old one's mapping, if it wastes little of it.
        let suits = |bytes: &mut Bytes| {
            (value.len()..=value.len() + value.len() / 8).contains(&bytes.capacity())
        };
        if let Some(old) = old.filter(|old| self.bytes_mut(old).is_some_and(suits)) {
            let found = self.rewrite(key, old, expiry, &label)?;
            let blob = self.bytes_mut(&found).expect("it has kept its blob");
            blob.clear();
            blob.write(0, value);
            return Ok(());
        }
        let mut blob = Bytes::with_capacity(&self.budget, value.len())?;
        blob.write(0, value);
        self.write_blob(key, old, Blob::Bytes(blob), expiry, &label)
    }

    /// Makes `stored`, a value or a blob's id, the key's item, and frees what `old` held.
    #[inline(always)]
    fn write(
        &mut self,
        key: Key,
        old: Option<Found>,
        stub: u8,
        stored: &[u8],
        expiry: Millis,
        label: &Label,
    ) -> Result<(), OutOfMemory> {
        let flags = stub | old.map_or(0, |old| self.inherited_flags(&old));
        let header = Header::new(flags, key.name(), stored.len(), expiry, label);
        let address = match old {
            Some(old) if old.header.size == header.size => {
                self.free_blob(&old);
                self.log.note_new_expiry(old.address, old.header.expiry, expiry);
                old.address
            }
            Some(old) => {
                let address = self.allocate(self.queue_for(key, Some(old)), &header)?;
                self.free_blob(&old);
                self.log.kill(old.address, old.header.size);
                self.index.set(old.entry, address);
                address
            }
            None => self.allocate(self.queue_for(key, None), &header)?,
        };
        header.write_item(self.log.item_mut(address), label, key.bytes, stored);
        if old.is_none() {
            let positions = |table: &Table| positions_of(&self.log, &self.placer, table);
            let inserted = self.index.insert(key.place, address, positions);
            inserted.inspect_err(|_| self.log.kill(address, header.size))?;
            self.census.add(key.space(), key.slot(), 1);
        }
        let was_expiring = old.is_some_and(|old| old.header.expiry != NEVER);
        self.census.add_expiring(key.space(), i64::from(expiry != NEVER) - i64::from(was_expiring));
        Ok(())
    }

    fn write_blob(
        &mut self,
        key: Key,
        old: Option<Found>,
        blob: Blob,
        expiry: Millis,
        label: &Label,
    ) -> Result<(), OutOfMemory> {
        let id = self.blobs.insert(blob, self.queue_for(key, old));
        let written = self.write(key, old, STUB, &id, expiry, label);
        written.inspect_err(|_| self.blobs.remove(&id, &mut self.trash))
    }

    /// Gives an item another expiry and label, and keeps its value or blob.
    fn rewrite(
        &mut self,
        key: Key,
        mut old: Found,
        expiry: Millis,
        label: &Label,
    ) -> Result<Found, OutOfMemory> {
        let stored = old.header.value(self.log.item(old.address));
        let stub = old.header.flags & STUB;
        let header =
            Header::new(stub | self.inherited_flags(&old), key.name(), stored.len(), expiry, label);
        if header.size == old.header.size {
            header.write(self.log.item_mut(old.address), label);
            self.log.note_new_expiry(old.address, old.header.expiry, expiry);
            let change = i64::from(expiry != NEVER) - i64::from(old.header.expiry != NEVER);
            self.census.add_expiring(key.space(), change);
            return Ok(Found { header, ..old });
        }
        let stored = stored.to_vec();
        // The blob passes to the new item, so the old one must not free it.
        old.header.flags &= !STUB;
        self.write(key, Some(old), stub, &stored, expiry, label)?;
        Ok(self.find_any(key).expect("it was just written"))
    }

    fn bytes_mut(&mut self, found: &Found) -> Option<&mut Bytes> {
        let id = found.header.is(STUB).then(|| found.header.value(self.log.item(found.address)))?;
        let (Blob::Bytes(bytes), _) = self.blobs.get_mut(id) else { return None };
        Some(bytes)
    }
}

/// The capacity for a value that is being lengthened.
fn grown(len: usize) -> usize {
    len + len / 4
}
