//! Keyspaces. A key has the same slot in all of them, so what is kept about it moves with it.

use std::sync::Arc;

use crate::{Budget, Charge, SLOTS};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(pub(crate) u8);

impl Space {
    pub const DATABASES: u8 = 16;
    pub const FIRST: Self = Self(0);
    /// Sources, by their digest.
    pub const SCRIPTS: Self = Self(Self::DATABASES);
    /// A lock covers its key in every database.
    pub const LOCKS: Self = Self(Self::DATABASES + 1);
    pub(crate) const COUNT: usize = Self::LOCKS.0 as usize + 1;

    pub fn database(number: i64) -> Option<Self> {
        u8::try_from(number).ok().filter(|&number| number < Self::DATABASES).map(Self)
    }

    pub fn databases() -> impl Iterator<Item = Self> + Clone {
        (0..Self::DATABASES).map(Self)
    }

    pub fn from_number(number: u8) -> Option<Self> {
        (usize::from(number) < Self::COUNT).then_some(Self(number))
    }

    pub fn number(self) -> u8 {
        self.0
    }

    #[inline]
    pub fn is_database(self) -> bool {
        self.0 < Self::DATABASES
    }
}

/// How many keys a partition has, by space and slot.
pub struct Census {
    counts: [Count; Space::COUNT],
    /// A slot's position among the partition's is its number, shifted by this.
    shift: u32,
    charge: Charge,
}

#[derive(Default)]
struct Count {
    keys: u64,
    expiring: u64,
    /// Empty until the space is used.
    by_slot: Vec<u32>,
}

impl Census {
    pub fn new(budget: &Arc<Budget>, partitions: usize) -> Self {
        let counts = std::array::from_fn(|_| Count::default());
        Self { counts, shift: partitions.ilog2(), charge: budget.charge(0) }
    }

    #[inline]
    pub fn keys(&self, space: Space) -> u64 {
        self.counts[usize::from(space.0)].keys
    }

    pub fn keys_in_databases(&self) -> u64 {
        Space::databases().map(|space| self.keys(space)).sum()
    }

    pub fn expiring(&self, space: Space) -> u64 {
        self.counts[usize::from(space.0)].expiring
    }

    #[inline]
    pub fn keys_in_slot(&self, space: Space, slot: u16) -> u32 {
        let by_slot = &self.counts[usize::from(space.0)].by_slot;
        by_slot.get(usize::from(slot >> self.shift)).copied().unwrap_or(0)
    }

    #[inline]
    pub fn add(&mut self, space: Space, slot: u16, change: i32) {
        let count = &mut self.counts[usize::from(space.0)];
        if count.by_slot.is_empty() {
            count.by_slot = vec![0; SLOTS >> self.shift];
            self.charge.set(self.charge.bytes() + size_of_val(&count.by_slot[..]));
        }
        count.keys = count.keys.wrapping_add_signed(change.into());
        let in_slot = &mut count.by_slot[usize::from(slot >> self.shift)];
        *in_slot = in_slot.wrapping_add_signed(change);
    }

    #[inline]
    pub fn add_expiring(&mut self, space: Space, change: i64) {
        let expiring = &mut self.counts[usize::from(space.0)].expiring;
        *expiring = expiring.wrapping_add_signed(change);
    }

    pub fn clear(&mut self, space: Space) {
        let count = std::mem::take(&mut self.counts[usize::from(space.0)]);
        self.charge.set(self.charge.bytes() - size_of_val(&count.by_slot[..]));
    }
}
