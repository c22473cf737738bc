//! How an item lies in a segment.
//!
//! ```text
//! flags 1 │ key length 1, value length 1 (or 2 and 4) │ expiry 0, 5 or 8 │ key │ value
//! ```

use crate::Millis;

pub const MAX_KEY_BYTES: usize = u16::MAX as usize;
pub const MAX_HEADER_BYTES: usize = 15;

/// Deleted or moved: the index no longer points here.
pub const DEAD: u8 = 1;
/// Read or overwritten since eviction last passed it.
pub const USED: u8 = 1 << 1;
/// The value is the number of a blob.
pub const STUB: u8 = 1 << 2;
const WIDE_LENGTHS: u8 = 1 << 3;
const NEAR_EXPIRY: u8 = 1 << 4;
const FAR_EXPIRY: u8 = 1 << 5;

/// Five bytes of milliseconds from the start of 2025 reach into 2059.
const NEAR_FROM: Millis = 1_735_689_600_000;
const NEAR_SPAN: Millis = 1 << 40;

/// The expiry of an item that has none.
pub const NEVER: Millis = Millis::MAX;

/// What is stored under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    pub value: &'a [u8],
    /// The first millisecond at which it is gone.
    pub expiry: Option<Millis>,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub flags: u8,
    pub expiry: Millis,
    key_start: usize,
    value_start: usize,
    /// Of the whole item.
    pub size: usize,
}

impl Header {
    #[inline]
    pub fn new(mut flags: u8, key_len: usize, value_len: usize, expiry: Millis) -> Self {
        flags &= USED | STUB;
        let mut key_start = 3;
        if (key_len | value_len) > u8::MAX.into() {
            flags |= WIDE_LENGTHS;
            key_start = 7;
        }
        if expiry.wrapping_sub(NEAR_FROM) < NEAR_SPAN {
            flags |= NEAR_EXPIRY;
            key_start += 5;
        } else if expiry != NEVER {
            flags |= FAR_EXPIRY;
            key_start += 8;
        }
        let value_start = key_start + key_len;
        Self { flags, expiry, key_start, value_start, size: value_start + value_len }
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
            expiry = NEAR_FROM + (u64::from_le_bytes(field(item, key_start - 3)) >> 24);
            key_start += 5;
        } else if flags & FAR_EXPIRY != 0 {
            expiry = u64::from_le_bytes(field(item, key_start));
            key_start += 8;
        }
        let value_start = key_start + key_len;
        Self { flags, expiry, key_start, value_start, size: value_start + value_len }
    }

    /// Writes the header alone.
    #[inline(always)]
    pub fn write(&self, item: &mut [u8]) {
        let (key_len, value_len) =
            (self.value_start - self.key_start, self.size - self.value_start);
        if self.flags & WIDE_LENGTHS == 0 {
            item[..3].copy_from_slice(&[self.flags, key_len as u8, value_len as u8]);
        } else {
            item[0] = self.flags;
            item[1..3].copy_from_slice(&(key_len as u16).to_le_bytes());
            item[3..7].copy_from_slice(&(value_len as u32).to_le_bytes());
        }
        let end = self.key_start;
        if self.flags & NEAR_EXPIRY != 0 {
            item[end - 5..end].copy_from_slice(&(self.expiry - NEAR_FROM).to_le_bytes()[..5]);
        } else if self.flags & FAR_EXPIRY != 0 {
            item[end - 8..end].copy_from_slice(&self.expiry.to_le_bytes());
        }
    }

    #[inline(always)]
    pub fn write_item(&self, item: &mut [u8], key: &[u8], value: &[u8]) {
        self.write(item);
        item[self.key_start..self.value_start].copy_from_slice(key);
        item[self.value_start..self.size].copy_from_slice(value);
    }

    #[inline]
    pub fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn key<'a>(&self, item: &'a [u8]) -> &'a [u8] {
        &item[self.key_start..self.value_start]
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
