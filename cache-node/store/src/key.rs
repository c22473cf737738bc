//! A key's place in the index.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline, rapidhash_v3_seeded};

use crate::index::Entry;
use crate::{SLOTS, Space};

/// All that tells one key from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Name<'a> {
    pub space: Space,
    pub bytes: &'a [u8],
}

/// A key with its slot and hash, worked out once and outside any lock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Key<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) place: Place,
    pub(crate) guess: Guess,
}

impl<'a> Key<'a> {
    /// `place` must be what the store gave for these bytes.
    #[inline]
    pub fn at(bytes: &'a [u8], place: Place) -> Self {
        Self { bytes, place, guess: Guess::default() }
    }

    /// A right guess spares a search of the index. A wrong one does no harm.
    #[inline]
    pub fn guessing(self, guess: Guess) -> Self {
        Self { guess, ..self }
    }

    #[inline]
    pub fn place(&self) -> Place {
        self.place
    }

    #[inline]
    pub fn within(self, space: Space) -> Self {
        Self { place: self.place.within(space), ..self }
    }

    #[inline]
    pub fn space(&self) -> Space {
        self.place.space
    }

    #[inline]
    pub fn name(&self) -> Name<'a> {
        Name { space: self.space(), bytes: self.bytes }
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn slot(&self) -> u16 {
        self.place.slot
    }
}

/// Where the index had a key a moment ago.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guess(pub(crate) Entry);

/// A key's slot and hash.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Place {
    pub(crate) slot: u16,
    /// Orders the keys of a slot. Its leading bits choose the table.
    pub(crate) position: u32,
    /// Tells most keys of a table apart without a look at the item.
    pub(crate) tag: u8,
    pub(crate) space: Space,
}

impl Place {
    /// The place of the same bytes in that space.
    #[inline]
    pub fn within(self, space: Space) -> Self {
        if space == self.space {
            return self;
        }
        std::hint::cold_path();
        Self { space, position: self.position ^ salt(self.space) ^ salt(space), ..self }
    }

    /// Nearly unique.
    #[inline]
    pub fn id(self) -> u64 {
        u64::from(self.position) << 32 | u64::from(self.slot) << 8 | u64::from(self.tag)
    }

    #[inline]
    pub fn slot(self) -> u16 {
        self.slot
    }
}

#[derive(Clone, Copy)]
pub struct Placer {
    secrets: RapidSecrets,
    slot_of: fn(&[u8]) -> u16,
}

impl Placer {
    pub fn new(seed: u64, slot_of: fn(&[u8]) -> u16) -> Self {
        Self { secrets: RapidSecrets::seed(seed), slot_of }
    }

    #[inline(always)]
    pub fn place(&self, Name { space, bytes }: Name) -> Place {
        let hash = self.hash(bytes);
        let position = (hash >> 32) as u32 ^ salt(space);
        Place { slot: (self.slot_of)(bytes), position, tag: hash as u8, space }
    }

    #[inline]
    pub fn position(&self, name: Name) -> u32 {
        (self.hash(name.bytes) >> 32) as u32 ^ salt(name.space)
    }

    #[inline]
    pub fn hash(&self, bytes: &[u8]) -> u64 {
        match bytes.len() {
            // Up to here the two agree, and this one makes no call.
            ..=48 => rapidhash_v3_nano_inline::<true, false>(bytes, &self.secrets),
            _ => rapidhash_v3_seeded(bytes, &self.secrets),
        }
    }
}

/// Keeps a key that is in many spaces from filling one table.
#[inline]
fn salt(space: Space) -> u32 {
    u32::from(space.0).wrapping_mul(0x9e37_79b9)
}

/// A point in the order of all keys: by slot, then by position. Neither changes when tables split
/// or items move, and stores with one seed agree on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(u64);

impl Cursor {
    pub const START: Self = Self(0);

    /// `None` past the last slot.
    pub fn from_number(number: u64) -> Option<Self> {
        (number >> 32 < SLOTS as u64).then_some(Self(number))
    }

    pub fn start_of(slot: u16) -> Option<Self> {
        Self::from_number(u64::from(slot) << 32)
    }

    /// Below 2^46.
    pub fn number(self) -> u64 {
        self.0
    }

    pub fn slot(self) -> u16 {
        (self.0 >> 32) as u16
    }

    pub fn next_slot(self) -> Option<Self> {
        self.at(1 << 32)
    }

    pub(crate) fn position(self) -> u32 {
        self.0 as u32
    }

    /// A position in this slot, where 2^32 is the start of the next.
    pub(crate) fn at(self, position: u64) -> Option<Self> {
        Self::from_number((u64::from(self.slot()) << 32) + position)
    }
}

/// The same in all stores with one seed.
#[derive(Clone, Copy)]
pub struct Hasher<'a>(pub(crate) &'a Placer);

impl Hasher<'_> {
    #[inline]
    pub fn hash(self, bytes: &[u8]) -> u64 {
        self.0.hash(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A replica repeats a collection's changes by position, and positions follow from hashes.
    #[test]
    fn the_hash_is_rapidhash_v3_at_every_length() {
        let (placer, bytes) = (Placer::new(7, |_| 0), Vec::from_iter(0..200));
        for bytes in (0..bytes.len()).map(|len| &bytes[..len]) {
            assert_eq!(placer.hash(bytes), rapidhash_v3_seeded(bytes, &placer.secrets));
        }
    }
}
