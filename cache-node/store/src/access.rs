//! One worker's use of the store for a batch of commands.

use parking_lot::MutexGuard;

use crate::index::Table;
use crate::item::MAX_HEADER_BYTES;
use crate::partition::Partition;
use crate::{Charge, Cursor, Effect, Item, Key, MAX_KEY_BYTES, Millis, OutOfMemory, Stats, Store};

type Guard<'s> = (usize, MutexGuard<'s, Partition>);

/// Keeps a partition locked until a key of another one is used. So successive calls on one key are
/// atomic, as are those on the keys given to [`lock_together`](Self::lock_together).
pub struct Access<'s> {
    store: &'s Store,
    now: Millis,
    /// The partition that was used last.
    current: Option<Guard<'s>>,
    /// Those that were locked together with it.
    others: Vec<Guard<'s>>,
    reserved: Option<Charge>,
}

impl<'s> Access<'s> {
    /// What an item takes beyond its key and value, at most: a header and its share of a table.
    pub const ITEM_OVERHEAD_BYTES: usize = MAX_HEADER_BYTES + size_of::<Table>() / 8;
    /// This much may be allocated without a reservation: the budget keeps a margin for it.
    pub const UNRESERVED_BYTES: usize = 32 << 10;

    #[inline]
    pub(crate) fn new(store: &'s Store, now: Millis) -> Self {
        Self { store, now, current: None, others: Vec::new(), reserved: None }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Evicts until `bytes` more fit. It may unlock, so call it before a command's first step.
    /// The room stays reserved until the next call.
    #[inline]
    pub fn make_room(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        self.reserved = None;
        let budget = self.store.budget();
        if bytes > Self::UNRESERVED_BYTES {
            if bytes > budget.limit() / 2 {
                return Err(OutOfMemory);
            }
            self.reserved = Some(budget.charge(bytes));
        }
        if budget.is_exceeded() {
            self.unlock();
            self.store.fit_budget(self.now)?;
        }
        Ok(())
    }

    pub fn lock_together<'k>(&mut self, keys: impl Iterator<Item = Key<'k>>) {
        self.lock(keys.fold(0, |wanted, key| wanted | 1 << self.partition_of(key.slot())));
    }

    /// Counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<Item<'_>> {
        let now = self.now;
        self.partition(key.slot()).get(key, now)
    }

    /// Leaves eviction order and statistics alone.
    pub fn peek(&mut self, key: Key) -> Option<Item<'_>> {
        let now = self.now;
        self.partition(key.slot()).peek(key, now)
    }

    /// The key must not be longer than [`MAX_KEY_BYTES`].
    #[inline]
    pub fn put(&mut self, key: Key, item: Item) -> Result<(), OutOfMemory> {
        assert!(key.bytes.len() <= MAX_KEY_BYTES);
        let now = self.now;
        self.partition(key.slot()).put(key, item, now)
    }

    /// The room that appending so many bytes takes.
    pub fn append_cost(&mut self, key: Key, added: usize) -> usize {
        let now = self.now;
        self.partition(key.slot()).append_cost(key, added, now)
    }

    /// The new length, if the key exists.
    pub fn append(&mut self, key: Key, suffix: &[u8]) -> Result<Option<usize>, OutOfMemory> {
        let now = self.now;
        self.partition(key.slot()).append(key, suffix, now)
    }

    /// Says whether the key exists.
    pub fn set_expiry(&mut self, key: Key, expiry: Option<Millis>) -> Result<bool, OutOfMemory> {
        let now = self.now;
        self.partition(key.slot()).set_expiry(key, expiry, now)
    }

    /// Says whether the key existed.
    pub fn delete(&mut self, key: Key) -> bool {
        let now = self.now;
        self.partition(key.slot()).delete(key, now)
    }

    /// Deletes a few of the slot's keys, and says whether it had any.
    pub fn delete_some(&mut self, slot: u16) -> bool {
        self.partition(slot).delete_some(slot)
    }

    /// With those that have expired and are not yet reclaimed.
    pub fn keys_outside(&mut self, slots: impl Iterator<Item = u16>) -> u64 {
        self.lock_all();
        let mut keys = self.stats().keys;
        for slot in slots {
            keys -=
                self.partition(slot).index.tables_of(slot).map(Table::len).sum::<usize>() as u64;
        }
        keys
    }

    pub fn clear(&mut self) {
        self.lock_all();
        for (_, partition) in self.current.iter_mut().chain(&mut self.others) {
            partition.journal.flush();
            partition.clear();
        }
        let journal = &mut self.partition(0).journal;
        journal.record(Effect::Clear);
        journal.flush();
    }

    /// Repeats another store's change, where `key` is the effect's. A change to a key that is not
    /// here is ignored, and a key that cannot take its change is dropped.
    #[inline]
    pub fn apply(&mut self, key: Key, effect: Effect) {
        let result = match effect {
            Effect::Put { item, .. } => {
                self.make_room(item.value.len()).and_then(|()| self.put(key, item))
            }
            Effect::Append { suffix, .. } => {
                let cost = self.append_cost(key, suffix.len());
                self.make_room(cost).and_then(|()| self.append(key, suffix)).map(drop)
            }
            Effect::SetExpiry { expiry, .. } => {
                self.make_room(0).and_then(|()| self.set_expiry(key, expiry)).map(drop)
            }
            Effect::Delete { .. } => {
                self.delete(key);
                return;
            }
            Effect::Clear => return self.clear(),
        };
        if result.is_err() {
            self.delete(key);
            self.partition(key.slot()).counts.evicted += 1;
        }
    }

    /// Visits a few keys of the cursor's slot, fewer if `visit` returns false, and gives the cursor
    /// that follows them. Their partition stays locked, with all its effects published.
    pub fn scan(
        &mut self,
        cursor: Cursor,
        visit: impl FnMut(&[u8], Item) -> bool,
    ) -> Option<Cursor> {
        let now = self.now;
        let partition = self.partition(cursor.slot());
        partition.journal.flush();
        partition.scan(cursor, now, visit)
    }

    pub fn stats(&mut self) -> Stats {
        let mut total = Stats::default();
        for slot in 0..self.store.partition_count() as u16 {
            total += self.partition(slot).stats();
        }
        total
    }

    /// Publishes the effects so far, and lets other workers in.
    #[inline]
    pub fn unlock(&mut self) {
        if let Some((_, mut partition)) = self.current.take() {
            partition.journal.flush();
        }
        while let Some((_, mut partition)) = self.others.pop() {
            partition.journal.flush();
        }
    }

    #[inline(always)]
    fn partition_of(&self, slot: u16) -> usize {
        usize::from(slot) & (self.store.partition_count() - 1)
    }

    #[inline(always)]
    pub(crate) fn partition(&mut self, slot: u16) -> &mut Partition {
        let wanted = self.partition_of(slot);
        if !matches!(self.current, Some((held, _)) if held == wanted) {
            self.switch_to(wanted);
        }
        &mut self.current.as_mut().expect("it was just locked").1
    }

    #[inline(never)]
    fn switch_to(&mut self, wanted: usize) {
        match (self.others.iter_mut().find(|(held, _)| *held == wanted), &mut self.current) {
            (Some(other), Some(current)) => std::mem::swap(other, current),
            _ => {
                self.unlock();
                self.current = Some((wanted, self.store.lock(wanted)));
            }
        }
    }

    fn lock_all(&mut self) {
        self.lock(u32::MAX >> (32 - self.store.partition_count()));
    }

    /// Takes a bit for each partition. Always from nothing and in ascending order, so that workers
    /// cannot deadlock.
    fn lock(&mut self, mut wanted: u32) {
        if matches!(self.current, Some((held, _)) if wanted == 1 << held) {
            return;
        }
        self.unlock();
        while wanted != 0 {
            let partition = wanted.trailing_zeros() as usize;
            self.others.extend(self.current.replace((partition, self.store.lock(partition))));
            wanted &= wanted - 1;
        }
    }
}

impl Drop for Access<'_> {
    #[inline]
    fn drop(&mut self) {
        self.unlock();
    }
}
