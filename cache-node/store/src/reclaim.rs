//! Wins memory back: what is unused first, then what has expired, then dead bytes, then by eviction.

use std::cmp::Reverse;

use crate::Millis;
use crate::blobs::Trash;
use crate::item::{DEAD, Header, NEVER, STUB, USED};
use crate::key::Place;
use crate::log::{Address, SegmentId};
use crate::partition::{Found, Partition};

/// Items whose index entries are fetched together.
const STEP_ITEMS: usize = 32;
/// A byte that eviction frees pays for copying this many, so copying is bounded per byte written.
const CARRY_RATIO: usize = 8;
/// The most that a run of used items can make one write copy.
const CARRY_BURST_BYTES: usize = 6 << 20;

/// How much work a byte is worth.
#[derive(Clone, Copy)]
pub struct Effort {
    /// A segment with less dead than this is not compacted.
    dead_permille: usize,
    /// A segment whose items expire one by one is swept no more often than this.
    sweep_every_ms: Millis,
    evicts: bool,
}

impl Effort {
    /// A client waits, so no more than three bytes are copied to free one.
    pub const WRITE: Self = Self { dead_permille: 250, sweep_every_ms: 100, evicts: true };
    pub const BACKGROUND: Self = Self { dead_permille: 60, sweep_every_ms: 1000, evicts: false };
}

/// Ordered by preference, across partitions too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    EmptyTrash,
    TrimHeap,
    TrimIndex,
    Release { segment: SegmentId },
    Sweep { due: Millis, segment: SegmentId },
    Compact { dead_permille: Reverse<usize>, segment: SegmentId },
    Evict { written: u64, segment: SegmentId },
}

impl Partition {
    pub fn best_chore(&self, effort: Effort, may_sweep: bool, now: Millis) -> Option<Chore> {
        if !self.trash.is_empty() {
            return Some(Chore::EmptyTrash);
        }
        if self.heap.wants_trim() {
            return Some(Chore::TrimHeap);
        }
        if self.index.tables.can_trim() {
            return Some(Chore::TrimIndex);
        }
        let head = self.log.head();
        let cheap = self.log.oldest_first().filter_map(|(id, segment)| {
            let dead_permille = segment.dead_permille();
            let rested = now.abs_diff(segment.swept_at) >= effort.sweep_every_ms;
            if segment.live_bytes == 0 {
                Some(Chore::Release { segment: id })
            } else if may_sweep && segment.earliest_expiry <= now && rested {
                Some(Chore::Sweep { due: segment.earliest_expiry, segment: id })
            } else if dead_permille >= effort.dead_permille && Some(id) != head {
                Some(Chore::Compact { dead_permille: Reverse(dead_permille), segment: id })
            } else {
                None
            }
        });
        cheap.min().or_else(|| {
            let (id, oldest) = self.log.oldest_first().next().filter(|_| effort.evicts)?;
            Some(Chore::Evict { written: oldest.oldest_write(), segment: id })
        })
    }

    /// Works on one segment at most.
    pub fn run(&mut self, chore: Chore, now: Millis) {
        match chore {
            Chore::EmptyTrash => {
                if let Some(Trash::Rope(rope)) = self.trash.pop() {
                    self.trash.extend(rope.crumble().into_iter().map(Trash::Rope));
                }
            }
            Chore::TrimHeap => self.heap.trim(),
            Chore::TrimIndex => self.index.tables.trim(),
            Chore::Release { segment } => self.log.release(segment),
            Chore::Sweep { segment, .. } => self.sweep(segment, now),
            Chore::Compact { segment, .. } => self.compact(segment, now),
            Chore::Evict { segment, .. } => self.evict(segment, now),
        }
    }

    fn sweep(&mut self, id: SegmentId, now: Millis) {
        let (mut offset, mut earliest) = (self.log.segment(id).start, NEVER);
        while offset < self.log.segment(id).end {
            let is_expired = |header: &Header| {
                if header.expiry > now {
                    earliest = earliest.min(header.expiry);
                }
                header.expiry <= now
            };
            offset = self.step(id, offset, is_expired, |partition, found| {
                partition.expire(found);
                true
            });
        }
        let segment = self.log.segment_mut(id);
        segment.earliest_expiry = earliest;
        segment.swept_at = now;
    }

    fn compact(&mut self, id: SegmentId, now: Millis) {
        self.clean(id, now, |partition, found| {
            partition.carry_or_evict(found, found.header.flags);
            true
        });
    }

    /// Second chance: what was used since it was written, or last carried, moves to the head.
    fn evict(&mut self, id: SegmentId, now: Millis) {
        self.carry_credit = self.carry_credit.min(CARRY_BURST_BYTES);
        self.clean(id, now, |partition, found| {
            if found.header.is(USED) && partition.carry_credit >= found.header.size {
                partition.carry_credit -= found.header.size;
                partition.carry_or_evict(found, found.header.flags & !USED);
            } else {
                let held = partition.held_bytes();
                partition.remove(found);
                partition.counts.evicted += 1;
                partition.carry_credit += CARRY_RATIO * (held - partition.held_bytes());
            }
            // Dropping a blob can be enough.
            let is_coming_free = || !partition.trash.is_empty() || partition.heap.wants_trim();
            partition.budget.is_exceeded() && !(found.header.is(STUB) && is_coming_free())
        });
    }

    /// Has `clear_away` move or remove each live item in turn, until it returns false.
    fn clean(
        &mut self,
        id: SegmentId,
        now: Millis,
        mut clear_away: impl FnMut(&mut Self, Found) -> bool,
    ) {
        let mut wanted = true;
        while wanted && self.log.segment(id).live_bytes > 0 {
            let start = self.step(
                id,
                self.log.segment(id).start,
                |_| true,
                |partition, found| {
                    if found.header.expiry <= now {
                        partition.expire(found);
                    } else {
                        wanted = clear_away(partition, found);
                    }
                    wanted
                },
            );
            self.log.segment_mut(id).start = start;
        }
        if self.log.segment(id).live_bytes == 0 {
            self.log.release(id);
        }
    }

    /// Acts on the next few live items that `select` picks, and returns the offset to go on from.
    fn step(
        &mut self,
        id: SegmentId,
        mut offset: usize,
        mut select: impl FnMut(&Header) -> bool,
        mut act: impl FnMut(&mut Self, Found) -> bool,
    ) -> usize {
        let mut picked = [(0, Place::default()); STEP_ITEMS];
        let (mut count, end) = (0, self.log.segment(id).end);
        while offset < end && count < STEP_ITEMS {
            let address = Address::new(id, offset);
            let (item, header) = (self.log.item(address), self.log.header(address));
            if !header.is(DEAD) && select(&header) {
                picked[count] = (offset, self.placer.place(header.name(item)));
                count += 1;
            }
            offset += header.size;
        }
        for &(_, place) in &picked[..count] {
            self.index.prefetch_table(place);
        }
        for &(offset, place) in &picked[..count] {
            let address = Address::new(id, offset);
            let found = self.locate(place, address);
            if !act(self, found) {
                return offset + found.header.size;
            }
        }
        offset
    }

    fn carry_or_evict(&mut self, found: Found, flags: u8) {
        // Carried within its own segment, an item would come up again in the same pass.
        let opened = if self.log.head() == Some(found.address.segment()) {
            self.log.open_head(self.segment_bytes())
        } else {
            Ok(())
        };
        let Ok(address) = opened.and_then(|()| self.allocate(&found.header)) else {
            self.remove(found);
            self.counts.evicted += 1;
            return;
        };
        self.log.copy(found.address, address, found.header.size);
        self.log.item_mut(address)[0] = flags;
        self.log.kill(found.address, found.header.size);
        self.index.set(found.entry, address);
    }
}
