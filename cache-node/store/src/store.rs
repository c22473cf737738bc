//! The store as its workers share it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::geometry::Geometry;
use crate::heap::Heap;
use crate::key::Placer;
use crate::partition::Partition;
use crate::reclaim::{Chore, Effort};
use crate::{
    Access, Budget, Hasher, Key, Millis, Name, OutOfMemory, Policy, Reader, Rope, Space, Subscriber,
};

/// A scratch store has the small segments of one this large, since it is mostly near empty.
const SCRATCH_GEOMETRY_BYTES: usize = 4 << 20;

pub struct Config {
    /// The most that the store, and all else that is charged to its budget, ever takes.
    pub limit_bytes: usize,
    /// The threads that write at once.
    pub workers: usize,
    pub policy: Policy,
    pub seed: u64,
    /// Must be below 16384.
    pub slot_of: fn(&[u8]) -> u16,
    /// Measures the process's memory, apart from its code.
    pub resident_bytes: fn() -> usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// With those that have expired and are not yet reclaimed.
    pub keys: u64,
    pub hits: u64,
    pub misses: u64,
    pub evicted: u64,
    pub expired: u64,
    pub item_bytes: usize,
    pub index_bytes: usize,
}

/// Aligned so that two locks never share a cache line.
#[repr(align(128))]
struct Locked(Mutex<Partition>);

pub struct Store {
    partitions: Box<[Locked]>,
    placer: Placer,
    budget: Arc<Budget>,
    heap: Arc<Heap>,
    pub(crate) parent: Option<&'static Store>,
}

impl Store {
    pub fn new(config: Config) -> Result<Self, OutOfMemory> {
        let geometry = Geometry::new(config.limit_bytes, config.workers);
        let limit =
            config.limit_bytes.checked_sub(geometry.overshoot_bytes()).ok_or(OutOfMemory)?;
        let budget = Budget::new(limit);
        let heap = Heap::new(&budget, config.resident_bytes);
        Self::with(
            budget,
            heap,
            geometry,
            Placer::new(config.seed, config.slot_of),
            config.policy,
            None,
        )
    }

    /// A store for one worker, which evicts nothing itself: this one makes room for it.
    pub fn scratch(&'static self, limit_bytes: usize) -> Result<Self, OutOfMemory> {
        let geometry = Geometry::new(SCRATCH_GEOMETRY_BYTES, 1);
        let budget = self.budget.part(limit_bytes, 0);
        Self::with(budget, self.heap.clone(), geometry, self.placer, Policy::Lru, Some(self))
    }

    fn with(
        budget: Arc<Budget>,
        heap: Arc<Heap>,
        geometry: Geometry,
        placer: Placer,
        policy: Policy,
        parent: Option<&'static Self>,
    ) -> Result<Self, OutOfMemory> {
        let watch_clock = Arc::default();
        let partitions = (0..geometry.partitions)
            .map(|_| Partition::new(&budget, &heap, geometry, placer, policy, &watch_clock))
            .map(|partition| partition.map(Mutex::new).map(Locked))
            .collect::<Result<_, _>>()?;
        Ok(Self { partitions, placer, budget, heap, parent })
    }

    #[inline]
    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// In the first database.
    #[inline]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        self.named(Name { space: Space::FIRST, bytes })
    }

    #[inline]
    pub fn named<'a>(&self, name: Name<'a>) -> Key<'a> {
        Key::at(name.bytes, self.placer.place(name))
    }

    #[inline]
    pub fn hasher(&self) -> Hasher<'_> {
        Hasher(&self.placer)
    }

    pub fn new_rope(&self) -> Rope {
        Rope::new(&self.heap)
    }

    /// Counts what someone else has given back to the allocator, until it has left the process.
    pub fn note_freed(&self, bytes: usize) {
        self.heap.note_freed(bytes);
    }

    /// A thread may have one at a time, and meanwhile calls nothing here that locks.
    #[inline]
    pub fn access(&self, now: Millis) -> Access<'_> {
        Access::new(self, now)
    }

    /// Publishes every change from now on, or with `None` no longer.
    pub fn set_subscriber(&self, subscriber: Option<Arc<dyn Subscriber>>) {
        for partition in 0..self.partition_count() {
            self.lock(partition).journal.subscriber = subscriber.clone();
        }
    }

    pub fn set_expiry_listener(&self, listener: impl Fn(Name) + Send + Sync + 'static) {
        let listener = Arc::new(listener);
        for partition in 0..self.partition_count() {
            self.lock(partition).expiry_listener = Some(listener.clone());
        }
    }

    /// It is called with a partition locked. `None` stands for all of the reader's keys.
    pub fn set_invalidation_listener(
        &self,
        listener: impl Fn(Reader, Option<&[u8]>) + Send + Sync + 'static,
    ) {
        let listener = Arc::new(listener);
        for partition in 0..self.partition_count() {
            self.lock(partition).watches.tracking.listener = Some(listener.clone());
        }
    }

    /// Tells the readers of tracked keys that have expired.
    pub fn invalidate_expired(&self, now: Millis) {
        for partition in 0..self.partition_count() {
            self.lock(partition).watches.tracking.expire(now);
        }
    }

    pub fn invalidate_all(&self) {
        for partition in 0..self.partition_count() {
            self.lock(partition).watches.tracking.invalidate_all();
        }
    }

    /// Does one segment's worth of expiry or compaction, and says whether there was any to do.
    pub fn tidy(&self, now: Millis) -> bool {
        self.access(now).run_best_chore(Effort::BACKGROUND, true).is_some()
    }

    /// Frees at once what is left of the collections that have been dropped.
    pub fn empty_trash(&self, now: Millis) {
        for partition in 0..self.partition_count() {
            let mut partition = self.lock(partition);
            while !partition.trash.is_empty() {
                partition.run(Chore::EmptyTrash, Effort::BACKGROUND, now);
            }
        }
    }

    pub fn forget_old_watches(&self, now: Millis) {
        for partition in 0..self.partition_count() {
            self.lock(partition).watches.forget_old(now);
        }
    }

    /// Evicts until what is charged fits the budget.
    #[inline]
    pub fn fit_budget(&self, now: Millis) -> Result<(), OutOfMemory> {
        self.access(now).make_room(0)
    }

    #[inline]
    pub(crate) fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    #[inline]
    pub(crate) fn lock(&self, partition: usize) -> MutexGuard<'_, Partition> {
        self.partitions[partition].0.lock()
    }
}

impl std::ops::AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.hits += other.hits;
        self.misses += other.misses;
        self.evicted += other.evicted;
        self.expired += other.expired;
        self.item_bytes += other.item_bytes;
        self.index_bytes += other.index_bytes;
    }
}
