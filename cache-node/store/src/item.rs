//! How an item lies in a segment.
//!
//! ```text
//! flags 1 │ key length 1, value length 1 (or 2 and 4) │ expiry 0, 5 or 8 │ space 0 or 1 │ label │ key │ value
//! ```

use crate::label::MAX_LABEL_BYTES;
use crate::{Kind, Label, Millis, Name, Rope, Space};

pub const MAX_KEY_BYTES: usize = u16::MAX as usize;
pub const MAX_HEADER_BYTES: usize = 16 + MAX_LABEL_BYTES;

/// How often it has been read or overwritten, less the times that eviction has passed it.
pub const HEAT: u8 = 3;
/// In place of a heat. Deleted or moved: the index no longer points here.
pub const DEAD: u8 = 3;
/// The value is the number of a blob.
pub const STUB: u8 = 1 << 2;
const WIDE_LENGTHS: u8 = 1 << 3;
/// An item keeps this field when it loses its expiry, so that `SET` and then `EXPIRE` copy nothing.
pub const NEAR_EXPIRY: u8 = 1 << 4;
const FAR_EXPIRY: u8 = 1 << 5;
const HAS_SPACE: u8 = 1 << 6;
const HAS_LABEL: u8 = 1 << 7;

/// Five bytes of milliseconds from the start of 2025 reach into 2059.
const NEAR_FROM: Millis = 1_735_689_600_000;
/// The highest number stands for [`NEVER`].
const NEAR_SPAN: Millis = (1 << 40) - 1;

/// The expiry of an item that has none.
pub const NEVER: Millis = Millis::MAX;
/// The expiry that an item is read with once its space has been flushed.
pub const FLUSHED: Millis = 0;

/// What is stored under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// A string, or a small collection's packed entries.
    pub value: &'a [u8],
    /// A large collection's entries.
    pub rope: Option<&'a Rope>,
    /// The first millisecond at which it is gone.
    pub expiry: Option<Millis>,
    pub label: Label,
}

/// An item that outlives its lock.
pub struct OwnedItem {
    value: Vec<u8>,
    rope: Option<Rope>,
    expiry: Option<Millis>,
    pub label: Label,
}

impl<'a> Item<'a> {
    #[inline]
    pub fn string(value: &'a [u8], expiry: Option<Millis>) -> Self {
        Self { value, rope: None, expiry, label: Label::NONE }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.label.kind
    }

    /// The memory that its value takes.
    pub fn bytes(&self) -> usize {
        self.rope.map_or(self.value.len(), Rope::bytes)
    }

    /// A rope is shared, not copied.
    pub fn owned(&self) -> OwnedItem {
        let Self { value, rope, expiry, label } = *self;
        OwnedItem { value: value.into(), rope: rope.cloned(), expiry, label }
    }
}

impl OwnedItem {
    pub fn item(&self) -> Item<'_> {
        let Self { ref value, ref rope, expiry, label } = *self;
        Item { value, rope: rope.as_ref(), expiry, label }
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub flags: u8,
    pub space: Space,
    label_len: u8,
    pub expiry: Millis,
    key_start: usize,
    value_start: usize,
    /// Of the whole item.
    pub size: usize,
}

impl Header {
    #[inline(always)]
    pub fn new(mut flags: u8, name: Name, value_len: usize, expiry: Millis, label: &Label) -> Self {
        let (space, key_len, label_len) = (name.space, name.bytes.len(), label.len() as u8);
        let keeps_field = flags & NEAR_EXPIRY != 0 && expiry == NEVER;
        flags &= HEAT | STUB;
        let mut key_start = 3;
        if (key_len | value_len) > u8::MAX.into() {
            flags |= WIDE_LENGTHS;
            key_start = 7;
        }
        if expiry.wrapping_sub(NEAR_FROM) < NEAR_SPAN || keeps_field {
            flags |= NEAR_EXPIRY;
            key_start += 5;
        } else if expiry != NEVER {
            flags |= FAR_EXPIRY;
            key_start += 8;
        }
        if space != Space::FIRST {
            flags |= HAS_SPACE;
            key_start += 1;
        }
        if label_len > 0 {
            flags |= HAS_LABEL;
            key_start += usize::from(label_len);
        }
        let value_start = key_start + key_len;
        let size = value_start + value_len;
        Self { flags, space, label_len, expiry, key_start, value_start, size }
    }

    #[inline(always)]
    pub fn read(item: &[u8]) -> Self {
        let [flags, key_len, value_len] = field(item, 0);
        let (key_len, value_len, mut key_start) = if flags & WIDE_LENGTHS == 0 {
            (key_len.into(), value_len.into(), 3)
        } else {
            let key_len = usize::from(u16::from_le_bytes(field(item, 1)));
            (key_len, u32::from_le_bytes(field(item, 3)) as usize, 7)
        };
        let mut expiry = NEVER;
        if flags & NEAR_EXPIRY != 0 {
            // The load begins three bytes early, in the lengths, so that it is one instruction.
            let near = u64::from_le_bytes(field(item, key_start - 3)) >> 24;
            expiry = if near == NEAR_SPAN { NEVER } else { NEAR_FROM + near };
            key_start += 5;
        } else if flags & FAR_EXPIRY != 0 {
            expiry = u64::from_le_bytes(field(item, key_start));
            key_start += 8;
        }
        let (mut space, mut label_len) = (Space::FIRST, 0);
        if flags & (HAS_SPACE | HAS_LABEL) != 0 {
            if flags & HAS_SPACE != 0 {
                space = Space(item[key_start]);
                key_start += 1;
            }
            if flags & HAS_LABEL != 0 {
                label_len = Label::len_from(item[key_start]) as u8;
                key_start += usize::from(label_len);
            }
        }
        let value_start = key_start + key_len;
        let size = value_start + value_len;
        Self { flags, space, label_len, expiry, key_start, value_start, size }
    }

    /// Writes the header alone.
    #[inline(always)]
    pub fn write(&self, item: &mut [u8], label: &Label) {
        let (key_len, value_len) =
            (self.value_start - self.key_start, self.size - self.value_start);
        if self.flags & WIDE_LENGTHS == 0 {
            item[..3].copy_from_slice(&[self.flags, key_len as u8, value_len as u8]);
        } else {
            item[0] = self.flags;
            item[1..3].copy_from_slice(&(key_len as u16).to_le_bytes());
            item[3..7].copy_from_slice(&(value_len as u32).to_le_bytes());
        }
        let mut end = self.key_start;
        if self.flags & HAS_LABEL != 0 {
            end -= usize::from(self.label_len);
            item[end..self.key_start].copy_from_slice(&label.encode());
        }
        if self.flags & HAS_SPACE != 0 {
            end -= 1;
            item[end] = self.space.0;
        }
        if self.flags & NEAR_EXPIRY != 0 {
            let near = (self.expiry - NEAR_FROM).min(NEAR_SPAN);
            item[end - 5..end].copy_from_slice(&near.to_le_bytes()[..5]);
        } else if self.flags & FAR_EXPIRY != 0 {
            item[end - 8..end].copy_from_slice(&self.expiry.to_le_bytes());
        }
    }

    #[inline(always)]
    pub fn write_item(&self, item: &mut [u8], label: &Label, key: &[u8], value: &[u8]) {
        self.write(item, label);
        item[self.key_start..self.value_start].copy_from_slice(key);
        item[self.value_start..self.size].copy_from_slice(value);
    }

    #[inline]
    pub fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn heat(&self) -> u8 {
        self.flags & HEAT
    }

    #[inline]
    pub fn key<'a>(&self, item: &'a [u8]) -> &'a [u8] {
        &item[self.key_start..self.value_start]
    }

    #[inline]
    pub fn name<'a>(&self, item: &'a [u8]) -> Name<'a> {
        Name { space: self.space, bytes: self.key(item) }
    }

    #[inline(always)]
    pub fn label(&self, item: &[u8]) -> Label {
        if self.label_len == 0 {
            return Label::NONE;
        }
        Label::decode(&mut &item[self.key_start - usize::from(self.label_len)..])
            .unwrap_or_default()
    }

    #[inline]
    pub fn value_mut<'a>(&self, item: &'a mut [u8]) -> &'a mut [u8] {
        &mut item[self.value_start..self.size]
    }

    #[inline]
    pub fn value<'a>(&self, item: &'a [u8]) -> &'a [u8] {
        &item[self.value_start..self.size]
    }
}

#[inline(always)]
fn field<const N: usize>(item: &[u8], at: usize) -> [u8; N] {
    item[at..at + N].try_into().expect("the range is N bytes long")
}
