//! Finds the table for a slot and a position, by the position's leading bits.
//!
//! Each slot has a root of 16 entries: one cache line, whose address needs no load. An entry may
//! point to a nested directory, which doubles up to 256 entries and then nests in turn. So no step
//! of growth copies more than 1 KiB, even with every key under one hash tag.

use std::sync::Arc;

use super::pool::TableId;
use crate::{Budget, Charge};

const ROOT_BITS: u32 = 4;
const NESTED_BITS: u32 = 8;
/// Marks an entry that is the number of a directory, not of a table.
const NESTED: u32 = 1 << 31;
/// Every entry of an empty slot's root. No table has this id.
const EMPTY: u32 = 0;
/// What the allocator adds to a small block, with its rounding.
const HEAP_OVERHEAD_BYTES: usize = 24;
const CHARGE_STEP_BYTES: usize = 4096;
const FREED_AT_ONCE: usize = 2048;

pub type Root = [u32; 1 << ROOT_BITS];

pub struct Directories {
    nested: Vec<Box<[u32]>>,
    vacant: Vec<usize>,
    heap_bytes: usize,
    charge: Charge,
}

impl Directories {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { nested: Vec::new(), vacant: Vec::new(), heap_bytes: 0, charge: budget.charge(0) }
    }

    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// Frees some of it, and gives back any rest. It stays charged in full until then.
    pub fn crumble(mut self) -> Option<Self> {
        self.nested.truncate(self.nested.len().checked_sub(FREED_AT_ONCE)?);
        Some(self)
    }

    fn clear(&mut self) {
        (self.nested, self.vacant, self.heap_bytes) = (Vec::new(), Vec::new(), 0);
        self.charge.set(0);
    }

    #[inline(always)]
    pub fn find(&self, root: &Root, position: u32) -> Option<TableId> {
        let mut entry = root[entry_of(position, root.len())];
        let mut position = position << ROOT_BITS;
        while entry & NESTED != 0 {
            let entries = &self.nested[(entry ^ NESTED) as usize];
            entry = entries[entry_of(position, entries.len())];
            position <<= NESTED_BITS;
        }
        (entry != EMPTY).then_some(entry)
    }

    /// Sends every position that begins with the first `depth` bits of `prefix` to `table`.
    pub fn point(&mut self, root: &mut Root, prefix: u32, depth: u8, table: Option<TableId>) {
        self.point_within(root, ROOT_BITS, prefix, depth.into(), table.unwrap_or(EMPTY));
        if self.vacant.len() == self.nested.len() {
            self.clear();
        }
        let bytes = self.heap_bytes + size_of_val(&*self.nested);
        self.charge.set(bytes.next_multiple_of(CHARGE_STEP_BYTES));
    }

    /// `entries` tells `bits` bits apart at most, and at least as many of them as `depth` needs.
    fn point_within(
        &mut self,
        entries: &mut [u32],
        bits: u32,
        prefix: u32,
        depth: u32,
        target: u32,
    ) {
        let first = entry_of(prefix, entries.len());
        if depth <= bits {
            let covered = entries.len() >> depth;
            for entry in &mut entries[first..first + covered] {
                if *entry & NESTED != 0 {
                    self.take((*entry ^ NESTED) as usize);
                    self.vacant.push((*entry ^ NESTED) as usize);
                }
                *entry = target;
            }
            return;
        }
        if entries[first] & NESTED == 0 {
            entries[first] = self.add(entries[first]) as u32 | NESTED;
        }
        let (child, depth) = ((entries[first] ^ NESTED) as usize, depth - bits);
        let mut nested = grown(self.take(child), 1 << depth.min(NESTED_BITS));
        self.point_within(&mut nested, NESTED_BITS, prefix << bits, depth, target);
        self.put(child, shrunk(nested));
    }

    fn add(&mut self, entry: u32) -> usize {
        let directory = self.vacant.pop().unwrap_or_else(|| {
            self.nested.push(Box::default());
            self.nested.len() - 1
        });
        self.put(directory, Box::new([entry]));
        directory
    }

    fn take(&mut self, directory: usize) -> Box<[u32]> {
        let entries = std::mem::take(&mut self.nested[directory]);
        self.heap_bytes -= size_of_val(&*entries) + HEAP_OVERHEAD_BYTES;
        entries
    }

    fn put(&mut self, directory: usize, entries: Box<[u32]>) {
        self.heap_bytes += size_of_val(&*entries) + HEAP_OVERHEAD_BYTES;
        self.nested[directory] = entries;
    }
}

fn grown(entries: Box<[u32]>, len: usize) -> Box<[u32]> {
    if entries.len() >= len {
        return entries;
    }
    (0..len).map(|entry| entries[entry * entries.len() / len]).collect()
}

fn shrunk(mut entries: Box<[u32]>) -> Box<[u32]> {
    loop {
        let (pairs, _) = entries.as_chunks::<2>();
        if pairs.is_empty() || pairs.iter().any(|[low, high]| low != high) {
            return entries;
        }
        entries = pairs.iter().map(|[low, _]| *low).collect();
    }
}

/// The leading bits of `position`, as many as a directory of `len` entries tells apart.
#[inline(always)]
fn entry_of(position: u32, len: usize) -> usize {
    ((u64::from(position) * len as u64) >> 32) as usize
}
