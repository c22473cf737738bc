//! One worker's use of the store for a batch of commands.

use parking_lot::MutexGuard;

use crate::geometry::MAX_PARTITIONS;
use crate::index::Table;
use crate::item::MAX_HEADER_BYTES;
use crate::partition::Partition;
use crate::policy::Queue;
use crate::reclaim::{Chore, Effort};
use crate::{
    Charge, Cursor, Editor, Effect, Guess, Item, Key, Label, MAX_KEY_BYTES, Millis, Name,
    OutOfMemory, Place, Reader, Space, Stats, Store,
};

/// Where few items have expired, sweeping wins little, and a write must not wait for all of it.
const SWEEPS_PER_WRITE: usize = 2;
/// With this, tokens stay below 2^53 for decades, where a JavaScript number is exact.
const TOKENS_PER_MILLISECOND: u64 = 2048;

type Guard<'s> = (usize, MutexGuard<'s, Partition>);

/// Keeps a partition locked until a key of another one is used. So successive calls on one key are
/// atomic, as are those on the keys given to [`lock_together`](Self::lock_together).
pub struct Access<'s> {
    store: &'s Store,
    now: Millis,
    grace: Millis,
    /// The partition that was used last.
    current: Option<Guard<'s>>,
    /// Those that were locked together with it.
    others: Vec<Guard<'s>>,
    reserved: Option<Charge>,
    /// Every partition stays locked, whatever is done.
    is_exclusive: bool,
}

impl<'s> Access<'s> {
    /// What an item takes beyond its key and value, at most: a header and its share of a table.
    pub const ITEM_OVERHEAD_BYTES: usize = MAX_HEADER_BYTES + size_of::<Table>() / 8;
    /// The same for a short string with an expiry.
    pub const USUAL_OVERHEAD_BYTES: usize = 8 + size_of::<Table>() / 12;
    /// This much may be allocated without a reservation: the budget keeps a margin for it.
    pub const UNRESERVED_BYTES: usize = 32 << 10;

    #[inline]
    pub(crate) fn new(store: &'s Store, now: Millis) -> Self {
        Self {
            store,
            now,
            grace: 0,
            current: None,
            others: Vec::new(),
            reserved: None,
            is_exclusive: false,
        }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    /// For one that only reads: what has expired is reclaimed no sooner than this afterwards.
    pub fn set_grace(&mut self, grace: Millis) {
        self.grace = grace;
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
        if budget.is_exceeded() || self.store.parent.is_some() { self.evict() } else { Ok(()) }
    }

    #[inline(never)]
    fn evict(&mut self) -> Result<(), OutOfMemory> {
        self.unlock();
        let effort = if self.store.parent.is_some() { Effort::BACKGROUND } else { Effort::WRITE };
        let mut sweeps = 0;
        while self.store.budget().is_exceeded() {
            let chore = self.run_best_chore(effort, sweeps < SWEEPS_PER_WRITE);
            sweeps += usize::from(matches!(chore.ok_or(OutOfMemory)?, Chore::Sweep { .. }));
        }
        self.store.parent.map_or(Ok(()), |parent| parent.fit_budget(self.now))
    }

    pub(crate) fn run_best_chore(&mut self, effort: Effort, may_sweep: bool) -> Option<Chore> {
        let now = self.now.saturating_sub(self.grace);
        // Judged over the whole store, or a burst of writes to one partition would evict itself.
        let partitions = 0..self.store.partition_count() as u16;
        let held = partitions.clone().map(|partition| self.partition(partition).held_by_queue());
        let first = Queue::to_evict_from(held.fold([0; 2], |[a, b], [c, d]| [a + c, b + d]));
        let best_of = |partition: &Partition| partition.best_chore(effort, may_sweep, first, now);
        loop {
            let (_, chosen) = partitions
                .clone()
                .filter_map(|partition| Some((best_of(self.partition(partition))?, partition)))
                .min()?;
            // Another worker may have done the chore meanwhile.
            let partition = self.partition(chosen);
            if let Some(chore) = best_of(partition) {
                partition.run(chore, effort, now);
                return Some(chore);
            }
        }
    }

    /// While it is on, no other worker uses the store. Says whether it was on.
    pub fn set_exclusive(&mut self, is_exclusive: bool) -> bool {
        if is_exclusive {
            self.lock_all();
        }
        std::mem::replace(&mut self.is_exclusive, is_exclusive)
    }

    pub fn store(&self) -> &'s Store {
        self.store
    }

    pub fn lock_together<'k>(&mut self, keys: impl Iterator<Item = Key<'k>>) {
        self.lock(keys.fold(0, |wanted, key| wanted | 1 << self.partition_of(key.slot())));
    }

    /// Counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Option<Item<'_>> {
        self.read(key, true)
    }

    /// Leaves eviction order and statistics alone.
    pub fn peek(&mut self, key: Key) -> Option<Item<'_>> {
        self.read(key, false)
    }

    /// Either of those. A caller that chose between them would copy the key, which stalls the CPU.
    #[inline(always)]
    pub fn read(&mut self, key: Key, is_use: bool) -> Option<Item<'_>> {
        let (now, grace) = (self.now, self.grace);
        self.partition(key.slot()).read(key, is_use, now, grace)
    }

    /// The key must not be longer than [`MAX_KEY_BYTES`].
    #[inline(always)]
    pub fn put(&mut self, key: Key, item: Item) -> Result<(), OutOfMemory> {
        // In parts, which travel in registers. Copying a key that was just written stalls the CPU.
        self.put_parts(key.bytes, key.place, key.guess, &item)
    }

    #[inline(never)]
    fn put_parts(
        &mut self,
        bytes: &[u8],
        place: Place,
        guess: Guess,
        item: &Item,
    ) -> Result<(), OutOfMemory> {
        assert!(bytes.len() <= MAX_KEY_BYTES);
        let now = self.now;
        self.partition(place.slot).put(Key { bytes, place, guess }, *item, now)
    }

    /// The room that it takes to make a string reach to `end`.
    pub fn patch_cost(&mut self, key: Key, end: usize) -> usize {
        let now = self.now;
        self.partition(key.slot()).patch_cost(key, end, now)
    }

    /// Writes into a string, with zeros for any gap. Gives the new length, if the key has a string.
    pub fn patch(
        &mut self,
        key: Key,
        offset: usize,
        bytes: &[u8],
    ) -> Result<Option<usize>, OutOfMemory> {
        let now = self.now;
        self.partition(key.slot()).patch(key, offset, bytes, now)
    }

    /// Says whether the key exists. Its kind must stay as it is.
    pub fn relabel(
        &mut self,
        key: Key,
        expiry: Option<Millis>,
        label: Label,
    ) -> Result<bool, OutOfMemory> {
        let now = self.now;
        self.partition(key.slot()).relabel(key, expiry, label, now)
    }

    /// Says whether the key exists.
    pub fn set_expiry(&mut self, key: Key, expiry: Option<Millis>) -> Result<bool, OutOfMemory> {
        let Some(Item { label, .. }) = self.peek(key) else { return Ok(false) };
        self.relabel(key, expiry, label)
    }

    /// Higher than any that the key has had here. It follows the clock, so that holds for the
    /// key's earlier owners too.
    pub fn new_token(&mut self, key: Key) -> u64 {
        let least = self.now << TOKENS_PER_MILLISECOND.ilog2();
        let last = &mut self.partition(key.slot()).last_token;
        *last = least.max(last.saturating_add(1));
        *last
    }

    /// If the key has a rope. Counts as a use.
    pub fn edit<'a>(&'a mut self, key: Key<'a>) -> Option<Editor<'a>> {
        let now = self.now;
        self.partition(key.slot()).edit(key, now)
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

    /// Watches a key for so long, and gives the time from which it is watched.
    pub fn watch(&mut self, key: Key, lifetime: Millis) -> u64 {
        let (exists, until) = (self.peek(key).is_some(), self.now + lifetime);
        self.partition(key.slot()).watches.begin(key.place, exists, until)
    }

    pub fn is_unchanged(&mut self, key: Key, since: u64) -> bool {
        let exists = self.peek(key).is_some();
        self.partition(key.slot()).watches.is_unchanged(key.place, exists, since)
    }

    pub fn unwatch(&mut self, key: Key) {
        self.partition(key.slot()).watches.end(key.place);
    }

    /// The reader is told when the key changes, expires or is evicted, or else after `lifetime`.
    pub fn track(&mut self, key: Key, reader: Reader, lifetime: Millis) {
        let expiry = self.peek(key).and_then(|item| item.expiry).unwrap_or(Millis::MAX);
        let until = expiry.min(self.now + lifetime);
        self.partition(key.slot()).watches.tracking.track(key, reader, until);
    }

    /// The lock on a key, if it has one. That is rare, and then this costs no lookup.
    #[inline(always)]
    pub fn lock_on(&mut self, key: Key) -> Option<&[u8]> {
        let census = &self.partition(key.slot()).census;
        if census.keys(Space::LOCKS) == 0 || census.keys_in_slot(Space::LOCKS, key.slot()) == 0 {
            return None;
        }
        std::hint::cold_path();
        self.peek(key.within(Space::LOCKS)).map(|lock| lock.value)
    }

    /// Counts include keys that have expired and are not yet reclaimed.
    pub fn keys_in_slot(&mut self, space: Space, slot: u16) -> u64 {
        self.partition(slot).census.keys_in_slot(space, slot).into()
    }

    /// How many keys the space has, and how many of them have an expiry.
    pub fn key_counts(&mut self, space: Space) -> (u64, u64) {
        (0..self.store.partition_count() as u16).fold((0, 0), |(all, expiring), partition| {
            let census = &self.partition(partition).census;
            (all + census.keys(space), expiring + census.expiring(space))
        })
    }

    /// Empties every space.
    pub fn clear(&mut self) {
        self.flush_bits(u64::MAX);
    }

    pub fn flush(&mut self, spaces: impl IntoIterator<Item = Space>) {
        self.flush_bits(spaces.into_iter().fold(0, |bits, space| bits | 1 << space.0));
    }

    pub(crate) fn flush_bits(&mut self, spaces: u64) {
        self.lock_all();
        for (_, partition) in self.current.iter_mut().chain(&mut self.others) {
            partition.journal.publish_pending();
            partition.flush(spaces);
        }
        let journal = &mut self.partition(0).journal;
        journal.record(Effect::Flush { spaces });
        journal.publish_pending();
    }

    /// Visits a few keys of the cursor's slot, fewer if `visit` returns false, and gives the cursor
    /// that follows them. Their partition stays locked, with all its effects published.
    pub fn scan(
        &mut self,
        cursor: Cursor,
        visit: impl FnMut(Name, Item) -> bool,
    ) -> Option<Cursor> {
        let now = self.now;
        let partition = self.partition(cursor.slot());
        partition.journal.publish_pending();
        partition.scan(cursor, now, visit)
    }

    pub fn stats(&mut self) -> Stats {
        let mut total = Stats::default();
        for partition in 0..self.store.partition_count() as u16 {
            total += self.partition(partition).stats();
        }
        total
    }

    /// Publishes the effects so far, and lets other workers in.
    #[inline]
    pub fn unlock(&mut self) {
        if self.is_exclusive {
            return;
        }
        if let Some((_, mut partition)) = self.current.take() {
            partition.journal.publish_pending();
        }
        while let Some((_, mut partition)) = self.others.pop() {
            partition.journal.publish_pending();
        }
    }

    /// Locks each partition once. There may be 128 places, and `visit` is told which it has.
    #[inline(always)]
    pub(crate) fn for_each_place(
        &mut self,
        places: &[Place],
        mut visit: impl FnMut(&Partition, usize, Place),
    ) {
        let mut by_partition = [0u128; MAX_PARTITIONS];
        for (nth, place) in places.iter().enumerate() {
            by_partition[self.partition_of(place.slot)] |= 1 << nth;
        }
        for (number, mut rest) in (0..self.store.partition_count() as u16).zip(by_partition) {
            while rest != 0 {
                let nth = rest.trailing_zeros() as usize;
                visit(self.partition(number), nth, places[nth]);
                rest &= rest - 1;
            }
        }
    }

    #[inline(always)]
    fn partition_of(&self, slot: u16) -> usize {
        usize::from(slot) & (self.store.partition_count() - 1)
    }

    /// Takes a slot or a partition's number: slot n lies in partition n, as far as those go.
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

    pub fn lock_all(&mut self) {
        self.lock(u32::MAX >> (32 - self.store.partition_count()));
    }

    /// Takes a bit for each partition. Always from nothing and in ascending order, so that workers
    /// cannot deadlock.
    fn lock(&mut self, mut wanted: u32) {
        if self.is_exclusive || matches!(self.current, Some((held, _)) if wanted == 1 << held) {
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
        self.is_exclusive = false;
        self.unlock();
    }
}
