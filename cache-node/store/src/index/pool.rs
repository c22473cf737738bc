//! A partition's roots and then its tables, in one array with no holes, so that a shrinking index
//! frees memory.

use std::sync::Arc;

use super::directory::Root;
use super::table::Table;
use crate::geometry::Geometry;
use crate::memory::{HUGE_PAGE_BYTES, Reservation, prefetch_lines};
use crate::{Budget, Charge, OutOfMemory, SLOTS};

const TABLE_BYTES: usize = size_of::<Table>();
/// Keeps an index that hovers at a page boundary from freeing and faulting in the same page.
const TRIM_MARGIN_BYTES: usize = 16 * TABLE_BYTES;
/// Bounds the time of one trim.
const TRIM_STEP_BYTES: usize = 4 * HUGE_PAGE_BYTES;
const MAX_TABLES: usize = 1 << 31;

pub type TableId = u32;

pub struct Pool {
    memory: Reservation,
    geometry: Geometry,
    /// In tables, counting the room of the roots.
    len: usize,
    first: usize,
    resident: Charge,
}

impl Pool {
    pub fn new(budget: &Arc<Budget>, geometry: Geometry) -> Result<Self, OutOfMemory> {
        let bytes = budget.limit().min(MAX_TABLES * TABLE_BYTES - 2 * HUGE_PAGE_BYTES);
        let memory = Reservation::new(bytes, geometry.huge_index_from())?;
        let roots = SLOTS / geometry.partitions * size_of::<Root>();
        let resident = budget.charge(geometry.index_bytes(roots));
        let first = roots / TABLE_BYTES;
        Ok(Self { memory, geometry, len: first, first, resident })
    }

    #[inline(always)]
    pub fn root(&self, slot: u16) -> &Root {
        bytemuck::from_bytes(&self.memory[root_offset(self.geometry, slot)..][..size_of::<Root>()])
    }

    pub fn root_mut(&mut self, slot: u16) -> &mut Root {
        let offset = root_offset(self.geometry, slot);
        bytemuck::from_bytes_mut(&mut self.memory[offset..][..size_of::<Root>()])
    }

    pub fn bytes(&self) -> usize {
        self.len * TABLE_BYTES
    }

    #[inline(always)]
    pub fn has(&self, id: TableId) -> bool {
        (self.first..self.len).contains(&(id as usize))
    }

    #[inline(always)]
    pub fn get(&self, id: TableId) -> &Table {
        bytemuck::from_bytes(&self.memory[id as usize * TABLE_BYTES..][..TABLE_BYTES])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: TableId) -> &mut Table {
        bytemuck::from_bytes_mut(&mut self.memory[id as usize * TABLE_BYTES..][..TABLE_BYTES])
    }

    #[inline]
    pub fn prefetch(&self, id: TableId) {
        prefetch_lines::<2>(self.memory.as_ptr().wrapping_add(id as usize * TABLE_BYTES));
    }

    pub fn push(&mut self, table: Table) -> Result<TableId, OutOfMemory> {
        let bytes = self.bytes() + TABLE_BYTES;
        if bytes > self.resident.bytes() {
            let resident = self.geometry.index_bytes(bytes);
            if resident > self.memory.len() {
                return Err(OutOfMemory);
            }
            self.resident.set(resident);
        }
        let id = self.len as TableId;
        self.len += 1;
        *self.get_mut(id) = table;
        Ok(id)
    }

    /// Fills the hole with the last table, and says whether that one had to move.
    pub fn swap_remove(&mut self, id: TableId) -> bool {
        self.len -= 1;
        let last = self.len as TableId;
        *self.get_mut(id) = *self.get(last);
        id != last
    }

    pub fn clear(&mut self) {
        if self.len > self.first {
            self.memory[..self.first * TABLE_BYTES].fill(0);
        }
        self.len = self.first;
    }

    pub fn can_trim(&self) -> bool {
        self.geometry.index_bytes(self.bytes() + TRIM_MARGIN_BYTES) < self.resident.bytes()
    }

    pub fn trim(&mut self) {
        let end = self.resident.bytes();
        let keep = (self.bytes() + TRIM_MARGIN_BYTES).max(end.saturating_sub(TRIM_STEP_BYTES));
        let keep = self.geometry.index_bytes(keep).min(end);
        self.memory.release(keep..end);
        self.resident.set(keep);
    }
}

#[inline(always)]
fn root_offset(geometry: Geometry, slot: u16) -> usize {
    (usize::from(slot) >> geometry.partitions.trailing_zeros()) * size_of::<Root>()
}
