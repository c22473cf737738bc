//! The store as its workers share it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::geometry::Geometry;
use crate::key::Placer;
use crate::partition::Partition;
use crate::reclaim::{Chore, Effort};
use crate::{Access, Budget, Key, Millis, OutOfMemory, Subscriber};

/// Where few items have expired, sweeping wins little, and a write must not wait for all of it.
const SWEEPS_PER_WRITE: usize = 2;

pub struct Config {
    /// The most that the store, and all else that is charged to its budget, ever takes.
    pub limit_bytes: usize,
    /// The threads that write at once.
    pub workers: usize,
    pub seed: u64,
    /// Must be below 16384.
    pub slot_of: fn(&[u8]) -> u16,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// With those that have expired and are not yet reclaimed.
    pub keys: u64,
    pub expiring_keys: u64,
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
}

impl Store {
    pub fn new(config: Config) -> Result<Self, OutOfMemory> {
        let geometry = Geometry::new(config.limit_bytes, config.workers);
        let limit =
            config.limit_bytes.checked_sub(geometry.overshoot_bytes()).ok_or(OutOfMemory)?;
        let budget = Budget::new(limit);
        let placer = Placer::new(config.seed, config.slot_of);
        let partitions = (0..geometry.partitions)
            .map(|_| Partition::new(&budget, geometry, placer).map(Mutex::new).map(Locked))
            .collect::<Result<_, _>>()?;
        Ok(Self { partitions, placer, budget })
    }

    #[inline]
    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    #[inline]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, place: self.placer.place(bytes) }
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

    /// Does one segment's worth of expiry or compaction, and says whether there was any to do.
    pub fn tidy(&self, now: Millis) -> bool {
        self.run_best_chore(Effort::BACKGROUND, true, now).is_some()
    }

    /// Evicts until what is charged fits the budget.
    pub fn fit_budget(&self, now: Millis) -> Result<(), OutOfMemory> {
        let mut sweeps = 0;
        while self.budget.is_exceeded() {
            let chore = self.run_best_chore(Effort::WRITE, sweeps < SWEEPS_PER_WRITE, now);
            sweeps += usize::from(matches!(chore.ok_or(OutOfMemory)?, Chore::Sweep { .. }));
        }
        Ok(())
    }

    fn run_best_chore(&self, effort: Effort, may_sweep: bool, now: Millis) -> Option<Chore> {
        let best_of = |partition: &Partition| partition.best_chore(effort, may_sweep, now);
        loop {
            let (_, chosen) = (0..self.partition_count())
                .filter_map(|partition| Some((best_of(&self.lock(partition))?, partition)))
                .min()?;
            // Another worker may have done the chore meanwhile.
            let mut partition = self.lock(chosen);
            if let Some(chore) = best_of(&partition) {
                partition.run(chore, now);
                partition.journal.flush();
                return Some(chore);
            }
        }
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
        self.expiring_keys += other.expiring_keys;
        self.hits += other.hits;
        self.misses += other.misses;
        self.evicted += other.evicted;
        self.expired += other.expired;
        self.item_bytes += other.item_bytes;
        self.index_bytes += other.index_bytes;
    }
}
