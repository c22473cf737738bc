//! The sizes in which a store takes memory.
//!
//! Huge pages make a lookup much cheaper, but the last one is half empty on average. So a partition
//! starts on small segments, and moves to huge ones once that half no longer matters.

use crate::memory::{HUGE_PAGE_BYTES, PAGE_BYTES};

const LARGEST_SMALL_SEGMENT_BYTES: usize = 256 << 10;
/// Eviction works a segment at a time; with fewer than this it would be far from LRU.
const SEGMENTS_PER_PARTITION: usize = 64;
const HUGE_SEGMENTS_FROM_BYTES: usize = 24 << 20;

/// Below this much per worker, huge segments would leave too much of the limit unused.
const HUGE_LIMIT_PER_WORKER_BYTES: usize = 64 << 20;
const PARTITIONS_PER_WORKER: usize = 4;
/// A set of them is a `u32`.
pub const MAX_PARTITIONS: usize = 32;

#[derive(Clone, Copy)]
pub struct Geometry {
    /// A power of two.
    pub partitions: usize,
    workers: usize,
    small_segment_bytes: usize,
    huge: bool,
}

impl Geometry {
    pub fn new(limit: usize, workers: usize) -> Self {
        // A lone worker meets nobody, and with one partition locks once per batch.
        let wanted = if workers == 1 { 1 } else { workers * PARTITIONS_PER_WORKER };
        let partitions = wanted.next_power_of_two().min(MAX_PARTITIONS);
        let share = limit / partitions / SEGMENTS_PER_PARTITION;
        let small_segment_bytes = 1 << share.clamp(PAGE_BYTES, LARGEST_SMALL_SEGMENT_BYTES).ilog2();
        let huge = limit / workers >= HUGE_LIMIT_PER_WORKER_BYTES;
        Self { partitions, workers, small_segment_bytes, huge }
    }

    /// The size of the next segment of a partition that holds this many bytes.
    #[inline]
    pub fn segment_bytes(&self, held: usize) -> usize {
        let huge = self.huge && held >= HUGE_SEGMENTS_FROM_BYTES;
        if huge { HUGE_PAGE_BYTES } else { self.small_segment_bytes }
    }

    pub fn huge_index_from(&self) -> usize {
        match (self.huge, self.partitions) {
            (false, _) => usize::MAX,
            (true, 1) => 0,
            (true, _) => HUGE_PAGE_BYTES,
        }
    }

    /// The memory that an index holds when its tables take `bytes`.
    pub fn index_bytes(&self, bytes: usize) -> usize {
        let small = (self.small_segment_bytes / 4).max(PAGE_BYTES);
        bytes.next_multiple_of(if bytes > self.huge_index_from() { HUGE_PAGE_BYTES } else { small })
    }

    /// How far use can pass the budget. Each worker may open a segment and grow the index for one
    /// write, and then open another segment for the survivors of the eviction that follows.
    pub fn overshoot_bytes(&self) -> usize {
        self.workers * 3 * self.segment_bytes(usize::MAX)
    }
}
