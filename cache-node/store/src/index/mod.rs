//! From a key's place to its item's address: extendible hashing, one instance per slot.
//!
//! A full table splits in two and sparse neighbours merge, so the index never rehashes as a whole.

mod directory;
mod pool;
mod table;

use std::sync::Arc;

use pool::{Pool, TableId};

pub use directory::Directories;
pub use table::{CAPACITY, Table};

use crate::geometry::Geometry;
use crate::key::Place;
use crate::log::Address;
use crate::memory::prefetch_lines;
use crate::{Budget, OutOfMemory};

/// Well below the capacity, so that a merged table does not split again at once.
const MERGE_AT: usize = 14;

/// Where the index holds an address. Any insertion or removal outdates it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Entry {
    table: TableId,
    index: u32,
}

pub struct Index {
    directories: Directories,
    pub tables: Pool,
}

impl Index {
    pub fn new(budget: &Arc<Budget>, geometry: Geometry) -> Result<Self, OutOfMemory> {
        let directories = Directories::new(budget);
        Ok(Self { directories, tables: Pool::new(budget, geometry)? })
    }

    pub fn bytes(&self) -> usize {
        self.directories.bytes() + self.tables.bytes()
    }

    /// Gives what is slow to free.
    pub fn clear(&mut self, budget: &Arc<Budget>) -> Directories {
        self.tables.clear();
        std::mem::replace(&mut self.directories, Directories::new(budget))
    }

    #[inline(always)]
    pub fn table_of(&self, slot: u16, position: u32) -> Option<TableId> {
        self.directories.find(self.tables.root(slot), position)
    }

    pub fn tables_of(&self, slot: u16) -> impl Iterator<Item = &Table> {
        let at = move |position: u64| {
            Some(self.tables.get(self.table_of(slot, position.try_into().ok()?)?))
        };
        std::iter::successors(at(0), move |table| at(table.end()))
    }

    #[inline(always)]
    pub fn prefetch_root(&self, place: Place) {
        prefetch_lines::<1>(self.tables.root(place.slot).as_ptr().cast());
    }

    #[inline(always)]
    pub fn prefetch_table(&self, place: Place) {
        if let Some(id) = self.table_of(place.slot, place.position) {
            self.tables.prefetch(id);
        }
    }

    /// The first entry with the place's tag whose address `check` accepts.
    #[inline(always)]
    pub fn find<T>(
        &self,
        place: Place,
        mut check: impl FnMut(Address) -> Option<T>,
    ) -> Option<(Entry, T)> {
        for (entry, address) in self.candidates(place)? {
            if let Some(found) = check(address) {
                return Some((entry, found));
            }
        }
        None
    }

    /// The entries with the place's tag.
    #[inline(always)]
    pub fn candidates(&self, place: Place) -> Option<impl Iterator<Item = (Entry, Address)>> {
        let id = self.table_of(place.slot, place.position)?;
        let table = self.tables.get(id);
        let candidate =
            move |index| (Entry { table: id, index: index as u32 }, table.address(index));
        Some(table.matches(place.tag).map(candidate))
    }

    /// Whatever item has that entry now, if any has.
    #[inline(always)]
    pub fn address_at(&self, Entry { table, index }: Entry) -> Option<Address> {
        let table = self.tables.has(table).then(|| self.tables.get(table))?;
        ((index as usize) < table.len()).then(|| table.address(index as usize))
    }

    #[inline]
    pub fn set(&mut self, entry: Entry, address: Address) {
        self.tables.get_mut(entry.table).set_address(entry.index as usize, address);
    }

    /// `positions_of` gives the positions of a full table's keys, in the order of its entries.
    #[inline]
    pub fn insert(
        &mut self,
        place: Place,
        address: Address,
        positions_of: impl Fn(&Table) -> [u32; CAPACITY],
    ) -> Result<(), OutOfMemory> {
        loop {
            match self.table_of(place.slot, place.position) {
                None => self.add(Table::new(place.slot, 0, 0))?,
                Some(id) if self.tables.get(id).len() == CAPACITY => {
                    self.split(id, positions_of(self.tables.get(id)))?;
                }
                Some(id) => {
                    self.tables.get_mut(id).push(place.tag, address);
                    return Ok(());
                }
            }
        }
    }

    #[inline]
    pub fn remove(&mut self, entry: Entry) {
        let table = self.tables.get_mut(entry.table);
        table.remove(entry.index as usize);
        // One of a pair that can merge is this small; the others are spared a look at theirs.
        if table.len() <= MERGE_AT / 2 {
            self.merge(entry.table);
        }
    }

    fn add(&mut self, table: Table) -> Result<(), OutOfMemory> {
        let id = self.tables.push(table)?;
        self.point_at(id);
        Ok(())
    }

    fn split(&mut self, id: TableId, positions: [u32; CAPACITY]) -> Result<(), OutOfMemory> {
        let old = *self.tables.get(id);
        // Past 32 bits, 21 keys of one slot would have the same seeded hash.
        let bit = (1u32 << 31).checked_shr(old.depth.into()).ok_or(OutOfMemory)?;
        let mut halves = [0, bit].map(|bit| Table::new(old.slot, old.prefix | bit, old.depth + 1));
        for ((tag, address), position) in old.entries().zip(positions) {
            halves[usize::from(position & bit != 0)].push(tag, address);
        }
        self.add(halves[1])?;
        *self.tables.get_mut(id) = halves[0];
        Ok(())
    }

    fn merge(&mut self, mut id: TableId) {
        loop {
            let table = *self.tables.get(id);
            if table.depth == 0 {
                if table.len() == 0 {
                    self.directories.point(self.tables.root_mut(table.slot), 0, 0, None);
                    self.free(id);
                }
                return;
            }
            let bit = 1 << (32 - table.depth);
            let other_id =
                self.table_of(table.slot, table.prefix ^ bit).expect("slots have no gaps");
            let other = self.tables.get(other_id);
            if other.depth != table.depth || table.len() + other.len() > MERGE_AT {
                return;
            }
            let mut merged = Table::new(table.slot, table.prefix & !bit, table.depth - 1);
            table.entries().chain(other.entries()).for_each(|(tag, at)| merged.push(tag, at));
            // The lower id is kept, since freeing moves the last table.
            let freed = id.max(other_id);
            id = id.min(other_id);
            *self.tables.get_mut(id) = merged;
            self.point_at(id);
            self.free(freed);
        }
    }

    fn free(&mut self, id: TableId) {
        if self.tables.swap_remove(id) {
            self.point_at(id);
        }
    }

    fn point_at(&mut self, id: TableId) {
        let &Table { slot, prefix, depth, .. } = self.tables.get(id);
        self.directories.point(self.tables.root_mut(slot), prefix, depth, Some(id));
    }
}
