//! Finds the table for a slot and a position, by the position's leading bits.
//!
//! A slot's directory doubles up to 256 entries. Past that an entry points to another directory,
//! so no step of growth copies more than 1 KiB, even with every key under one hash tag.

use std::sync::Arc;

use super::pool::TableId;
use crate::{Budget, Charge, SLOTS};

const LEVEL_BITS: u32 = 8;
/// Marks an entry that is the number of a directory, not of a table.
const NESTED: u32 = 1 << 31;
/// What the allocator adds to a small block, with its rounding.
const HEAP_OVERHEAD_BYTES: usize = 24;
const CHARGE_STEP_BYTES: usize = 4096;

pub struct Directories {
    /// The partition's slots first, then nested directories. An empty slot has no entries.
    directories: Vec<Box<[u32]>>,
    vacant: Vec<usize>,
    partition_bits: u32,
    heap_bytes: usize,
    charge: Charge,
}

impl Directories {
    pub fn new(budget: &Arc<Budget>, partitions: usize) -> Self {
        let mut directories = Self {
            directories: Vec::new(),
            vacant: Vec::new(),
            partition_bits: partitions.ilog2(),
            heap_bytes: 0,
            charge: budget.charge(0),
        };
        directories.clear();
        directories
    }

    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn clear(&mut self) {
        self.directories = vec![Box::default(); SLOTS >> self.partition_bits];
        self.vacant = Vec::new();
        self.heap_bytes = 0;
        self.update_charge();
    }

    #[inline(always)]
    pub fn find(&self, slot: u16, mut position: u32) -> Option<TableId> {
        let mut entries = &self.directories[self.root(slot)];
        loop {
            let entry = *entries.get(entry_of(position, entries.len()))?;
            if entry & NESTED == 0 {
                return Some(entry);
            }
            entries = &self.directories[(entry ^ NESTED) as usize];
            position <<= LEVEL_BITS;
        }
    }

    /// Sends every position that begins with the first `depth` bits of `prefix` to `table`.
    pub fn point(&mut self, slot: u16, mut prefix: u32, depth: u8, table: TableId) {
        let (mut directory, mut depth) = (self.root(slot), u32::from(depth));
        while depth > LEVEL_BITS {
            self.grow(directory, 1 << LEVEL_BITS);
            directory = self.nest(directory, entry_of(prefix, 1 << LEVEL_BITS));
            prefix <<= LEVEL_BITS;
            depth -= LEVEL_BITS;
        }
        self.grow(directory, 1 << depth);
        let len = self.directories[directory].len();
        for entry in (entry_of(prefix, len)..).take(len >> depth) {
            let old = std::mem::replace(&mut self.directories[directory][entry], table);
            if old & NESTED != 0 {
                self.replace((old ^ NESTED) as usize, Box::default());
                self.vacant.push((old ^ NESTED) as usize);
            }
        }
        self.shrink(directory);
    }

    /// The slot must have had a single table.
    pub fn empty_slot(&mut self, slot: u16) {
        let roots = SLOTS >> self.partition_bits;
        if !self.vacant.is_empty() && roots + self.vacant.len() == self.directories.len() {
            self.directories.truncate(roots);
            self.directories.shrink_to_fit();
            self.vacant = Vec::new();
        }
        self.replace(self.root(slot), Box::default());
    }

    #[inline]
    fn root(&self, slot: u16) -> usize {
        usize::from(slot) >> self.partition_bits
    }

    fn nest(&mut self, parent: usize, entry: usize) -> usize {
        let target = self.directories[parent][entry];
        if target & NESTED != 0 {
            return (target ^ NESTED) as usize;
        }
        let child = self.vacant.pop().unwrap_or_else(|| {
            self.directories.push(Box::default());
            self.directories.len() - 1
        });
        self.replace(child, Box::new([target]));
        self.directories[parent][entry] = child as u32 | NESTED;
        child
    }

    fn grow(&mut self, directory: usize, len: usize) {
        let old = &self.directories[directory];
        if old.len() < len {
            let entries = (0..len).map(|entry| old.get(entry * old.len() / len).map_or(0, |&e| e));
            self.replace(directory, entries.collect());
        }
    }

    fn shrink(&mut self, directory: usize) {
        loop {
            let (pairs, _) = self.directories[directory].as_chunks::<2>();
            if pairs.is_empty() || pairs.iter().any(|[low, high]| low != high) {
                return;
            }
            self.replace(directory, pairs.iter().map(|[low, _]| *low).collect());
        }
    }

    fn replace(&mut self, directory: usize, entries: Box<[u32]>) {
        let heap_bytes = |entries: &[u32]| match size_of_val(entries) {
            0 => 0,
            bytes => bytes + HEAP_OVERHEAD_BYTES,
        };
        self.heap_bytes += heap_bytes(&entries);
        self.heap_bytes -= heap_bytes(&self.directories[directory]);
        self.directories[directory] = entries;
        self.update_charge();
    }

    fn update_charge(&mut self) {
        let bytes = self.heap_bytes + size_of_val(&*self.directories);
        self.charge.set(bytes.next_multiple_of(CHARGE_STEP_BYTES));
    }
}

/// The leading bits of `position`, as many as a directory of `len` entries tells apart.
#[inline(always)]
fn entry_of(position: u32, len: usize) -> usize {
    ((u64::from(position) * len as u64) >> 32) as usize
}
