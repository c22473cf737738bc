//! A partition's items, in append-only segments.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::item::{DEAD, FLUSHED, Header, NEVER};
use crate::memory::{Block, HUGE_PAGE_BYTES};
use crate::policy::Queue;
use crate::{Budget, Millis, OutOfMemory, Space};

const OFFSET_BITS: u32 = HUGE_PAGE_BYTES.ilog2();
const MAX_SEGMENTS: usize = 1 << (40 - OFFSET_BITS);

const MAPPED: &str = "only mapped segments are referred to";

pub type SegmentId = usize;

/// A segment and an offset in it, in 40 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address(pub u64);

impl Address {
    #[inline]
    pub fn new(segment: SegmentId, offset: usize) -> Self {
        Self((segment as u64) << OFFSET_BITS | offset as u64)
    }

    #[inline]
    pub fn segment(self) -> SegmentId {
        (self.0 >> OFFSET_BITS) as usize
    }

    #[inline]
    fn offset(self) -> usize {
        self.0 as usize & ((1 << OFFSET_BITS) - 1)
    }
}

pub struct Segment {
    capacity: usize,
    pub queue: Queue,
    /// Items lie between `start` and `end`. Cleaning advances `start`.
    pub start: usize,
    pub end: usize,
    pub live_bytes: usize,
    /// No live item expires before this, apart from those that a sweep has yet to reach.
    pub earliest_expiry: Millis,
    pub swept_at: Millis,
    /// Where a sweep has broken off.
    pub sweep_from: Option<usize>,
    /// For each space, the offset before which its items have been flushed.
    flushed_before: Option<Box<[u32; Space::COUNT]>>,
    /// By [`Budget::pages_mapped`].
    first_write: u64,
    last_write: u64,
}

impl Segment {
    /// The part of the segment, in thousandths, that compaction would win.
    pub fn dead_permille(&self) -> usize {
        match self.live_bytes {
            0 => 1000,
            live => (self.end - self.start - live) * 1000 / self.capacity,
        }
    }

    /// About when the item at `start` was written. A segment of stubs fills so slowly that its
    /// first write would say little.
    pub fn oldest_write(&self) -> u64 {
        let span = self.last_write - self.first_write;
        self.first_write + span * self.start as u64 / self.end.max(1) as u64
    }
}

pub struct Log {
    budget: Arc<Budget>,
    segments: Vec<Option<Segment>>,
    /// The segments' memory. It is all that a read needs of them, and so stays in the CPU's cache.
    blocks: Vec<Option<Block>>,
    /// A segment may have items that are flushed.
    has_flushed: bool,
    vacant: Vec<SegmentId>,
    /// For each queue, oldest first. The last is its head, which takes new items.
    order: [VecDeque<SegmentId>; 2],
    /// Of each queue.
    pub live_bytes: [usize; 2],
}

impl Log {
    pub fn new(budget: Arc<Budget>) -> Self {
        let (segments, blocks, vacant, order, live_bytes) = Default::default();
        Self { budget, segments, blocks, has_flushed: false, vacant, order, live_bytes }
    }

    #[inline]
    pub fn head(&self, queue: Queue) -> Option<SegmentId> {
        self.order[queue as usize].back().copied()
    }

    pub fn oldest_first(&self, queue: Queue) -> impl Iterator<Item = (SegmentId, &Segment)> {
        self.order[queue as usize].iter().map(|&id| (id, self.segment(id)))
    }

    #[inline]
    pub fn queue_of(&self, address: Address) -> Queue {
        self.segment(address.segment()).queue
    }

    #[inline]
    pub fn segment(&self, id: SegmentId) -> &Segment {
        self.segments[id].as_ref().expect(MAPPED)
    }

    #[inline]
    pub fn segment_mut(&mut self, id: SegmentId) -> &mut Segment {
        self.segments[id].as_mut().expect(MAPPED)
    }

    /// From the item's first byte to the end of its segment.
    #[inline]
    pub fn item(&self, address: Address) -> &[u8] {
        &self.blocks[address.segment()].as_ref().expect(MAPPED)[address.offset()..]
    }

    #[inline(always)]
    pub fn header(&self, address: Address) -> Header {
        let mut header = Header::read(self.item(address));
        if self.has_flushed
            && let Some(before) = &self.segment(address.segment()).flushed_before
            && address.offset() < before[usize::from(header.space.0)] as usize
        {
            header.expiry = FLUSHED;
        }
        header
    }

    /// From now on, the items that the space has so far read as [`FLUSHED`].
    pub fn flush(&mut self, space: Space) {
        for segment in self.segments.iter_mut().flatten() {
            self.has_flushed = true;
            let before = segment.flushed_before.get_or_insert_with(|| Box::new([0; Space::COUNT]));
            before[usize::from(space.0)] = segment.end as u32;
            segment.earliest_expiry = FLUSHED;
        }
    }

    #[inline]
    pub fn item_mut(&mut self, address: Address) -> &mut [u8] {
        &mut self.blocks[address.segment()].as_mut().expect(MAPPED)[address.offset()..]
    }

    #[inline]
    pub fn head_has_room(&self, queue: Queue, size: usize) -> bool {
        self.head(queue)
            .map(|id| self.segment(id))
            .is_some_and(|head| head.end + size <= head.capacity)
    }

    pub fn open_head(&mut self, queue: Queue, bytes: usize) -> Result<(), OutOfMemory> {
        if self.segments.len() - self.vacant.len() == MAX_SEGMENTS {
            return Err(OutOfMemory);
        }
        let now = self.budget.pages_mapped();
        let block = Block::new(&self.budget, bytes)?;
        let segment = Segment {
            capacity: block.len(),
            queue,
            start: 0,
            end: 0,
            live_bytes: 0,
            earliest_expiry: NEVER,
            swept_at: 0,
            sweep_from: None,
            flushed_before: None,
            first_write: now,
            last_write: now,
        };
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.segments.push(None);
            self.blocks.push(None);
            self.segments.len() - 1
        });
        (self.segments[id], self.blocks[id]) = (Some(segment), Some(block));
        self.order[queue as usize].push_back(id);
        Ok(())
    }

    /// Takes `size` bytes of the head, which must have room.
    #[inline]
    pub fn claim(&mut self, queue: Queue, size: usize, expiry: Millis) -> Address {
        let now = self.budget.pages_mapped();
        self.live_bytes[queue as usize] += size;
        let id = self.head(queue).expect("a head was opened");
        let head = self.segment_mut(id);
        let address = Address::new(id, head.end);
        head.end += size;
        head.live_bytes += size;
        head.last_write = now;
        head.earliest_expiry = head.earliest_expiry.min(expiry);
        address
    }

    /// A later one is the usual case, and spares a look at the segment.
    #[inline]
    pub fn note_new_expiry(&mut self, address: Address, old: Millis, new: Millis) {
        if new < old {
            let segment = self.segment_mut(address.segment());
            segment.earliest_expiry = segment.earliest_expiry.min(new);
        }
    }

    pub fn copy(&mut self, from: Address, to: Address, size: usize) {
        let Ok([Some(old), Some(new)]) =
            self.blocks.get_disjoint_mut([from.segment(), to.segment()])
        else {
            unreachable!("no item is carried within its segment");
        };
        new[to.offset()..][..size].copy_from_slice(&old[from.offset()..][..size]);
    }

    #[inline]
    pub fn kill(&mut self, address: Address, size: usize) {
        self.live_bytes[self.queue_of(address) as usize] -= size;
        self.segment_mut(address.segment()).live_bytes -= size;
        self.item_mut(address)[0] |= DEAD;
    }

    /// The segment must hold no live item.
    pub fn release(&mut self, id: SegmentId) {
        debug_assert_eq!(self.segment(id).live_bytes, 0);
        self.order[self.segment(id).queue as usize].retain(|&other| other != id);
        (self.segments[id], self.blocks[id]) = (None, None);
        self.vacant.push(id);
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Block> {
        let old = std::mem::replace(self, Self::new(self.budget.clone()));
        old.blocks.into_iter().flatten()
    }
}
