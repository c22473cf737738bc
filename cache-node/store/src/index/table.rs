//! The index's unit: the addresses of up to 20 keys, in two cache lines.

use bytemuck::{Pod, Zeroable};
use wide::u8x16;

use crate::log::Address;

pub const CAPACITY: usize = 20;

/// Holds the keys of `slot` whose position begins with the first `depth` bits of `prefix`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Table {
    tags: [u8; CAPACITY],
    pub prefix: u32,
    pub slot: u16,
    pub depth: u8,
    len: u8,
    addresses: [[u8; 5]; CAPACITY],
}

impl Table {
    pub fn new(slot: u16, prefix: u32, depth: u8) -> Self {
        Self { slot, prefix, depth, ..Self::zeroed() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The entries that have this tag.
    #[inline(always)]
    pub fn matches(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let lanes: &[[u8; 16]; 8] = bytemuck::cast_ref(self);
        let equal =
            |lane: usize| u8x16::from_array(lanes[lane]).simd_eq(u8x16::splat(tag)).to_bitmask();
        let mut mask = (equal(0) | equal(1) << 16) & ((1 << self.len) - 1);
        std::iter::from_fn(move || {
            let entry = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
            mask &= mask - 1;
            Some(entry)
        })
    }

    #[inline(always)]
    pub fn address(&self, entry: usize) -> Address {
        let [low @ .., high] = self.addresses[entry];
        Address(u64::from(u32::from_le_bytes(low)) | u64::from(high) << 32)
    }

    #[inline]
    pub fn set_address(&mut self, entry: usize, address: Address) {
        self.addresses[entry].copy_from_slice(&address.0.to_le_bytes()[..5]);
    }

    pub fn entries(&self) -> impl Iterator<Item = (u8, Address)> {
        (0..self.len()).map(|entry| (self.tags[entry], self.address(entry)))
    }

    #[inline]
    pub fn push(&mut self, tag: u8, address: Address) {
        self.tags[self.len()] = tag;
        self.set_address(self.len(), address);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, entry: usize) {
        self.len -= 1;
        self.tags[entry] = self.tags[self.len()];
        self.addresses[entry] = self.addresses[self.len()];
    }

    /// One past the last position that it covers.
    pub fn end(&self) -> u64 {
        u64::from(self.prefix) + (1 << (32 - self.depth))
    }
}
