//! Where a key lies on the ring.

use crc::{CRC_16_XMODEM, Crc, Table};
use serde::{Deserialize, Serialize};

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// One of the 16384 positions on the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct Slot(u16);

#[derive(Debug, thiserror::Error)]
#[error("slot {0} is out of range: slots end at 16383")]
pub struct SlotOutOfRange(u16);

impl Slot {
    pub const COUNT: usize = 16384;

    /// The slot that Redis Cluster gives this key.
    #[inline]
    pub fn of_key(key: &[u8]) -> Self {
        Self(crc16(hash_tag(key).unwrap_or(key)) % Self::COUNT as u16)
    }

    /// For `Range` partitioning: the first two bytes, as seven bits each. It keeps the keys' order.
    pub fn of_leading(key: &[u8]) -> Self {
        let key = hash_tag(key).unwrap_or(key);
        let [first, second] = [0, 1].map(|at| key.get(at).copied().map_or(0, u16::from));
        Self((first << 7 | second.min(127)).min(Self::COUNT as u16 - 1))
    }

    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    #[inline]
    pub fn number(self) -> u16 {
        self.0
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl TryFrom<u16> for Slot {
    type Error = SlotOutOfRange;

    fn try_from(number: u16) -> Result<Self, SlotOutOfRange> {
        if usize::from(number) < Self::COUNT {
            Ok(Self(number))
        } else {
            Err(SlotOutOfRange(number))
        }
    }
}

/// The library takes the bytes beyond whole blocks last, each waiting for the one before. This CRC
/// starts from zero, so they can be taken first and all at once.
#[inline(always)]
fn crc16(bytes: &[u8]) -> u16 {
    let (head, blocks) = bytes.split_at(bytes.len() % CRC16.table().len());
    let parts = head.iter().rev().zip(CRC16.table()).map(|(&byte, table)| table[usize::from(byte)]);
    let mut digest = CRC16.digest_with_initial(parts.fold(0, |crc, part| crc ^ part));
    digest.update(blocks);
    digest.finalize()
}

/// What lies between the first `{` and the next `}`, unless that is nothing.
#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    memchr::memchr(b'}', rest).filter(|&end| end > 0).map(|end| &rest[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_match_redis_cluster() {
        assert_eq!(Slot::of_key(b"123456789").number(), 0x31c3);
        assert_eq!(Slot::of_key(b"foo").number(), 12182);
    }

    #[test]
    fn the_checksum_is_the_librarys_at_every_length() {
        let bytes: Vec<u8> = (0..100u8).map(|at| at.wrapping_mul(151)).rev().collect();
        (0..bytes.len())
            .for_each(|len| assert_eq!(crc16(&bytes[..len]), CRC16.checksum(&bytes[..len])));
    }

    #[test]
    fn only_the_first_non_empty_braces_are_a_tag() {
        assert_eq!(hash_tag(b"{user}.name"), Some(&b"user"[..]));
        assert_eq!(hash_tag(b"a{b}{c}"), Some(&b"b"[..]));
        assert_eq!(hash_tag(b"a{{b}}"), Some(&b"{b"[..]));
        assert_eq!(hash_tag(b"a{}{b}"), None);
        assert_eq!(hash_tag(b"a}{b"), None);
    }
}
