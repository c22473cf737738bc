//! What a worker counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::commands;

/// Has one writer, so that counting needs no locked instruction.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Aligned so that workers share no cache line.
#[repr(align(128))]
pub struct WorkerStats {
    /// By position in the command table, on the node that ran the command.
    pub calls: [Counter; commands::COUNT],
    pub failed_calls: [Counter; commands::COUNT],
    pub forwarded: Counter,
    pub merged_reads: Counter,
    pub near_hits: Counter,
    pub near_misses: Counter,
    pub accepted_connections: Counter,
    pub rejected_connections: Counter,
    pub unauthenticated_connections: Counter,
    pub full_syncs: Counter,
    pub resumed_syncs: Counter,
    pub switchovers: Counter,
    pub promotions: Counter,
    pub empty_starts: Counter,
}

impl Default for WorkerStats {
    fn default() -> Self {
        Self {
            calls: std::array::from_fn(|_| Counter::default()),
            failed_calls: std::array::from_fn(|_| Counter::default()),
            forwarded: Counter::default(),
            merged_reads: Counter::default(),
            near_hits: Counter::default(),
            near_misses: Counter::default(),
            accepted_connections: Counter::default(),
            rejected_connections: Counter::default(),
            unauthenticated_connections: Counter::default(),
            full_syncs: Counter::default(),
            resumed_syncs: Counter::default(),
            switchovers: Counter::default(),
            promotions: Counter::default(),
            empty_starts: Counter::default(),
        }
    }
}
