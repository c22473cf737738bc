//! What a change did to the store, as replicas receive it.
//!
//! ```text
//! kind 1 │ key length 2 │ space 0 or 1 │ label 0 to 13 │ number 0 or 8 │ value length 0 or 4 │ key │ value
//! ```
//!
//! A rope travels as pieces, and then an effect that puts them in place. So a copy that is cut off
//! at any point has all of a collection or none of it.

use crate::item::NEVER;
use crate::rope::Entries;
use crate::{Item, Label, Millis, Name, Space};

const PUT: u8 = 1;
const PATCH: u8 = 2;
const RELABEL: u8 = 3;
const DELETE: u8 = 4;
const FLUSH: u8 = 5;
const SPLICE: u8 = 6;
const PIECE: u8 = 7;
const PUT_PIECES: u8 = 8;

const KIND_BITS: u8 = 0x0f;
const HAS_SPACE: u8 = 0x10;
const HAS_LABEL: u8 = 0x20;

const PIECE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Put {
        name: Name<'a>,
        value: &'a [u8],
        expiry: Option<Millis>,
        label: Label,
    },
    /// Overwrites or lengthens a string.
    Patch {
        name: Name<'a>,
        offset: u64,
        bytes: &'a [u8],
    },
    Relabel {
        name: Name<'a>,
        expiry: Option<Millis>,
        label: Label,
    },
    /// Evictions and expiries too.
    Delete {
        name: Name<'a>,
    },
    /// A bit for each space that is emptied.
    Flush {
        spaces: u64,
    },
    Splice {
        name: Name<'a>,
        splices: &'a [u8],
    },
    /// Packed entries of a rope, and how many came before them.
    Piece {
        name: Name<'a>,
        index: u64,
        entries: &'a [u8],
    },
    PutPieces {
        name: Name<'a>,
        expiry: Option<Millis>,
        label: Label,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the stream holds an effect of unknown kind {0}")]
pub struct BadEffect(u8);

/// Yields the effects that make another store hold an item, one at a time.
pub struct Recipe<'a> {
    name: Name<'a>,
    item: Option<Item<'a>>,
    entries: Entries<'a>,
    sent: u64,
    piece: Vec<u8>,
}

impl<'a> Recipe<'a> {
    #[inline]
    pub fn new(name: Name<'a>, item: Item<'a>) -> Self {
        let entries = item.rope.map(|rope| rope.entries_from(0)).unwrap_or_default();
        Self { name, item: Some(item), entries, sent: 0, piece: Vec::new() }
    }

    #[inline]
    pub fn next_effect(&mut self) -> Option<Effect<'_>> {
        let (name, Item { value, expiry, label, rope }) = (self.name, self.item?);
        self.piece.clear();
        // A long key is not repeated more often than it is worth.
        while rope.is_some()
            && self.piece.len() < PIECE_BYTES + 4 * name.bytes.len()
            && let entries @ [_, ..] = self.entries.next_packed()
        {
            self.piece.extend_from_slice(entries);
        }
        if self.piece.is_empty() {
            self.item = None;
            return Some(match rope {
                Some(_) => Effect::PutPieces { name, expiry, label },
                None => Effect::Put { name, value, expiry, label },
            });
        }
        let index = self.sent;
        self.sent += crate::packed::entries(&self.piece).count() as u64;
        Some(Effect::Piece { name, index, entries: &self.piece })
    }

    #[inline]
    pub fn encode(name: Name, item: Item, out: &mut Vec<u8>) {
        let Item { value, expiry, label, rope: None } = item else {
            let mut recipe = Recipe::new(name, item);
            while let Some(effect) = recipe.next_effect() {
                effect.encode(out);
            }
            return;
        };
        Effect::Put { name, value, expiry, label }.encode(out);
    }
}

impl<'a> Effect<'a> {
    /// Empty for `Flush`.
    #[inline]
    pub fn name(&self) -> Name<'a> {
        self.fields().1
    }

    /// The bytes that follow the key.
    #[inline]
    pub fn value(&self) -> &'a [u8] {
        self.fields().4
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_up_to_value(out);
        out.extend_from_slice(self.value());
    }

    #[inline(always)]
    fn fields(&self) -> (u8, Name<'a>, Label, u64, &'a [u8]) {
        let (none, at) = (Label::NONE, |expiry: Option<Millis>| expiry.unwrap_or(NEVER));
        match *self {
            Self::Put { name, value, expiry, label } => (PUT, name, label, at(expiry), value),
            Self::Patch { name, offset, bytes } => (PATCH, name, none, offset, bytes),
            Self::Relabel { name, expiry, label } => (RELABEL, name, label, at(expiry), &[]),
            Self::Delete { name } => (DELETE, name, none, 0, &[]),
            Self::Flush { spaces } => (FLUSH, Name::default(), none, spaces, &[]),
            Self::Splice { name, splices } => (SPLICE, name, none, 0, splices),
            Self::Piece { name, index, entries } => (PIECE, name, none, index, entries),
            Self::PutPieces { name, expiry, label } => (PUT_PIECES, name, label, at(expiry), &[]),
        }
    }

    #[inline(always)]
    pub(crate) fn encode_up_to_value(&self, out: &mut Vec<u8>) {
        let (kind, name, label, number, value) = self.fields();
        let [low, high] = (name.bytes.len() as u16).to_le_bytes();
        let (has_space, has_label) = (name.space != Space::FIRST, label != Label::NONE);
        let first = kind | (u8::from(has_space) * HAS_SPACE) | (u8::from(has_label) * HAS_LABEL);
        out.extend_from_slice(&[first, low, high]);
        if has_space {
            out.push(name.space.0);
        }
        if has_label {
            out.extend_from_slice(&label.encode());
        }
        if has_number(kind) {
            out.extend_from_slice(&number.to_le_bytes());
        }
        if has_value(kind) {
            out.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        out.extend_from_slice(name.bytes);
    }

    /// Takes one effect off the front of `input`. Leaves `input` alone if that is incomplete.
    #[inline]
    pub fn decode(input: &mut &'a [u8]) -> Result<Option<Self>, BadEffect> {
        match input.first() {
            Some(&first) if !(PUT..=PUT_PIECES).contains(&(first & !(HAS_SPACE | HAS_LABEL))) => {
                Err(BadEffect(first))
            }
            _ => Ok(Self::decode_known(input)),
        }
    }

    /// The key and the length of the effect that `input` begins with, whose value need not be there.
    pub fn measure(input: &'a [u8]) -> Option<(Name<'a>, usize)> {
        let mut rest = input;
        let (_, name, .., value_len) = Self::decode_up_to_value(&mut rest)?;
        Some((name, input.len() - rest.len() + value_len))
    }

    #[inline(always)]
    fn decode_up_to_value(input: &mut &'a [u8]) -> Option<(u8, Name<'a>, Label, u64, usize)> {
        let mut rest = *input;
        let [first, low, high] = take(&mut rest)?;
        let kind = first & KIND_BITS;
        let [space] = if first & HAS_SPACE != 0 { take(&mut rest)? } else { [0] };
        let label = if first & HAS_LABEL != 0 { Label::decode(&mut rest)? } else { Label::NONE };
        let number = if has_number(kind) { u64::from_le_bytes(take(&mut rest)?) } else { 0 };
        let value_len = if has_value(kind) { u32::from_le_bytes(take(&mut rest)?) } else { 0 };
        let bytes = rest.split_off(..usize::from(u16::from_le_bytes([low, high])))?;
        let name = Name { space: Space::from_number(space)?, bytes };
        *input = rest;
        Some((kind, name, label, number, value_len as usize))
    }

    #[inline]
    fn decode_known(input: &mut &'a [u8]) -> Option<Self> {
        let mut rest = *input;
        let (kind, name, label, number, value_len) = Self::decode_up_to_value(&mut rest)?;
        let value = rest.split_off(..value_len)?;
        let expiry = (number != NEVER).then_some(number);
        *input = rest;
        Some(match kind {
            PUT => Self::Put { name, value, expiry, label },
            PATCH => Self::Patch { name, offset: number, bytes: value },
            RELABEL => Self::Relabel { name, expiry, label },
            DELETE => Self::Delete { name },
            FLUSH => Self::Flush { spaces: number },
            SPLICE => Self::Splice { name, splices: value },
            PIECE => Self::Piece { name, index: number, entries: value },
            _ => Self::PutPieces { name, expiry, label },
        })
    }
}

fn has_number(kind: u8) -> bool {
    !matches!(kind, DELETE | SPLICE)
}

fn has_value(kind: u8) -> bool {
    matches!(kind, PUT | PATCH | SPLICE | PIECE)
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
