//! Wins memory back: what is unused first, then what has expired, then dead bytes, then by eviction.

use std::cmp::Reverse;

use crate::Millis;
use crate::item::{DEAD, Header, NEVER, STUB};
use crate::key::Place;
use crate::log::{Address, SegmentId};
use crate::partition::{Found, Partition};
use crate::policy::Queue;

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
    /// A sweep breaks off after so many steps.
    sweep_steps: usize,
    evicts: bool,
}

impl Effort {
    /// A client waits, so no more than three bytes are copied to free one.
    pub const WRITE: Self =
        Self { dead_permille: 250, sweep_every_ms: 100, sweep_steps: usize::MAX, evicts: true };
    pub const BACKGROUND: Self =
        Self { dead_permille: 60, sweep_every_ms: 1000, sweep_steps: 128, evicts: false };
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
    Evict { is_last_resort: bool, written: u64, segment: SegmentId },
}

impl Partition {
    /// `first` is the queue to evict from, if any partition has such a queue.
    pub fn best_chore(
        &self,
        effort: Effort,
        may_sweep: bool,
        first: Queue,
        now: Millis,
    ) -> Option<Chore> {
        if !self.trash.is_empty() {
            return Some(Chore::EmptyTrash);
        }
        if self.heap.wants_trim() {
            return Some(Chore::TrimHeap);
        }
        if self.index.tables.can_trim() {
            return Some(Chore::TrimIndex);
        }
        let segments = Queue::BOTH.into_iter().flat_map(|queue| self.log.oldest_first(queue));
        let cheap = segments.filter_map(|(id, segment)| {
            let dead_permille = segment.dead_permille();
            let rested = now.abs_diff(segment.swept_at) >= effort.sweep_every_ms;
            if segment.live_bytes == 0 {
                Some(Chore::Release { segment: id })
            } else if may_sweep && segment.sweep_from.is_some() {
                Some(Chore::Sweep { due: 0, segment: id })
            } else if may_sweep && segment.earliest_expiry <= now && rested {
                Some(Chore::Sweep { due: segment.earliest_expiry, segment: id })
            } else if dead_permille >= effort.dead_permille
                && Some(id) != self.log.head(segment.queue)
            {
                Some(Chore::Compact { dead_permille: Reverse(dead_permille), segment: id })
            } else {
                None
            }
        });
        cheap.min().or_else(|| {
            let queues = Queue::BOTH.into_iter().filter(|_| effort.evicts);
            let oldest = queues.filter_map(|queue| self.log.oldest_first(queue).next());
            oldest
                .map(|(id, segment)| Chore::Evict {
                    is_last_resort: segment.queue != first,
                    written: segment.oldest_write(),
                    segment: id,
                })
                .min()
        })
    }

    /// Works on one segment at most.
    pub fn run(&mut self, chore: Chore, effort: Effort, now: Millis) {
        match chore {
            Chore::EmptyTrash => {
                if let Some(trash) = self.trash.pop() {
                    trash.crumble(&mut self.trash);
                }
            }
            Chore::TrimHeap => self.heap.trim(),
            Chore::TrimIndex => self.index.tables.trim(),
            Chore::Release { segment } => self.log.release(segment),
            Chore::Sweep { segment, .. } => self.sweep(segment, effort.sweep_steps, now),
            Chore::Compact { segment, .. } => self.compact(segment, now),
            Chore::Evict { segment, .. } => self.evict(segment, now),
        }
    }

    fn sweep(&mut self, id: SegmentId, mut steps: usize, now: Millis) {
        let segment = self.log.segment(id);
        let (mut offset, mut earliest) = match segment.sweep_from {
            Some(offset) => (offset.max(segment.start), segment.earliest_expiry),
            None => (segment.start, NEVER),
        };
        while offset < self.log.segment(id).end && steps > 0 {
            steps -= 1;
            let is_expired = |header: &Header| {
                if header.expiry > now {
                    earliest = earliest.min(header.expiry);
                }
                header.expiry <= now
            };
            offset = self.step(id, offset, is_expired, |partition, found, _| {
                partition.expire(found);
                true
            });
        }
        let segment = self.log.segment_mut(id);
        segment.earliest_expiry = earliest;
        segment.swept_at = now;
        segment.sweep_from = (offset < segment.end).then_some(offset);
    }

    fn compact(&mut self, id: SegmentId, now: Millis) {
        let queue = self.log.segment(id).queue;
        self.clean(id, now, |partition, found, _| {
            partition.carry_or_evict(found, queue, found.header.flags);
            true
        });
    }

    /// What is warm gets another chance, at the main queue's head.
    fn evict(&mut self, id: SegmentId, now: Millis) {
        self.carry_credit = self.carry_credit.min(CARRY_BURST_BYTES);
        let (queue, items) = (self.log.segment(id).queue, self.census.keys_in_databases() as usize);
        self.clean(id, now, |partition, found, place| {
            if found.header.heat() > 0 && partition.carry_credit >= found.header.size {
                partition.carry_credit -= found.header.size;
                partition.carry_or_evict(found, Queue::Main, found.header.flags - 1);
            } else {
                if queue == Queue::Small {
                    partition.admission.remember(place, items);
                }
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
        mut clear_away: impl FnMut(&mut Self, Found, Place) -> bool,
    ) {
        let mut wanted = true;
        while wanted && self.log.segment(id).live_bytes > 0 {
            let start = self.step(
                id,
                self.log.segment(id).start,
                |_| true,
                |partition, found, place| {
                    if found.header.expiry <= now {
                        partition.expire(found);
                    } else {
                        wanted = clear_away(partition, found, place);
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
        mut act: impl FnMut(&mut Self, Found, Place) -> bool,
    ) -> usize {
        let mut picked = [(0, Place::default()); STEP_ITEMS];
        let (mut count, end) = (0, self.log.segment(id).end);
        while offset < end && count < STEP_ITEMS {
            let address = Address::new(id, offset);
            let (item, header) = (self.log.item(address), self.log.header(address));
            if header.heat() != DEAD && select(&header) {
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
            if !act(self, found, place) {
                return offset + found.header.size;
            }
        }
        offset
    }

    fn carry_or_evict(&mut self, found: Found, queue: Queue, flags: u8) {
        // Carried within its own segment, an item would come up again in the same pass.
        let opened = if self.log.head(queue) == Some(found.address.segment()) {
            self.log.open_head(queue, self.segment_bytes())
        } else {
            Ok(())
        };
        let Ok(address) = opened.and_then(|()| self.allocate(queue, &found.header)) else {
            self.remove(found);
            self.counts.evicted += 1;
            return;
        };
        if found.header.is(STUB) {
            self.blobs.move_to(found.header.value(self.log.item(found.address)), queue);
        }
        self.log.copy(found.address, address, found.header.size);
        self.log.item_mut(address)[0] = flags;
        self.log.kill(found.address, found.header.size);
        self.index.set(found.entry, address);
    }
}
