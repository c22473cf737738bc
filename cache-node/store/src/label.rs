//! What an item says of itself beyond its value. A plain string says nothing, and spends no byte.
//!
//! ```text
//! kind and marks 1 │ flags 0 or 4 │ token 0 or 8
//! ```

use arrayvec::ArrayVec;

pub const MAX_LABEL_BYTES: usize = 13;

const KIND_BITS: u8 = 7;
const HAS_FLAGS: u8 = 1 << 3;
const HAS_TOKEN: u8 = 1 << 4;
const STALE: u8 = 1 << 5;
const CLAIMED: u8 = 1 << 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    String,
    Hash,
    Set,
    SortedSet,
    List,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub kind: Kind,
    /// A memcached client's own.
    pub flags: u32,
    /// For compare-and-swap. It is 0 until a client asks for one, and again after each change.
    pub token: u64,
    /// Invalidated, and still served until someone refills it.
    pub is_stale: bool,
    /// A client has been told to refill it.
    pub is_claimed: bool,
}

impl Label {
    pub const NONE: Self = Self::of(Kind::String);

    pub const fn of(kind: Kind) -> Self {
        Self { kind, flags: 0, token: 0, is_stale: false, is_claimed: false }
    }

    /// What is left of it when the value changes.
    pub fn after_change(self) -> Self {
        Self { flags: self.flags, ..Self::of(self.kind) }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        if *self == Self::NONE { 0 } else { Self::len_from(self.first_byte()) }
    }

    #[inline]
    pub(crate) fn len_from(first: u8) -> usize {
        1 + usize::from(first & HAS_FLAGS != 0) * 4 + usize::from(first & HAS_TOKEN != 0) * 8
    }

    pub(crate) fn encode(&self) -> ArrayVec<u8, MAX_LABEL_BYTES> {
        let flags = self.flags.to_le_bytes().into_iter().filter(|_| self.flags != 0);
        let token = self.token.to_le_bytes().into_iter().filter(|_| self.token != 0);
        [self.first_byte()].into_iter().chain(flags).chain(token).collect()
    }

    /// Takes one off the front of `input`, unless it is incomplete.
    #[inline]
    pub(crate) fn decode(input: &mut &[u8]) -> Option<Self> {
        let &first = input.split_off_first()?;
        let kind = match first & KIND_BITS {
            0 => Kind::String,
            1 => Kind::Hash,
            2 => Kind::Set,
            3 => Kind::SortedSet,
            _ => Kind::List,
        };
        let mut label = Self::of(kind);
        (label.is_stale, label.is_claimed) = (first & STALE != 0, first & CLAIMED != 0);
        if first & HAS_FLAGS != 0 {
            label.flags = u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?);
        }
        if first & HAS_TOKEN != 0 {
            label.token = u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?);
        }
        Some(label)
    }

    #[inline]
    fn first_byte(&self) -> u8 {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        self.kind as u8
            | bit(self.flags != 0, HAS_FLAGS)
            | bit(self.token != 0, HAS_TOKEN)
            | bit(self.is_stale, STALE)
            | bit(self.is_claimed, CLAIMED)
    }
}
