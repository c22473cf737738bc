//! Strings as bits. The first byte's highest bit is the first.

use std::ops::Range;

use ringcache_protocol::resp::parse_integer;
use ringcache_store::Kind;

use super::strings::{within, write_at};
use super::{Call, Error, integer, keyword};

pub fn offset(call: &Call, offset: Option<i64>) -> Result<usize, Error> {
    let offset = offset.and_then(|offset| usize::try_from(offset).ok());
    let offset = offset.filter(|offset| offset / 8 < call.limits().value_bytes());
    offset.ok_or_else(|| "ERR bit offset is not an integer or out of range".into())
}

pub fn bit(bytes: &[u8], at: usize) -> bool {
    bytes.get(at / 8).is_some_and(|byte| byte << (at % 8) >= 0x80)
}

pub fn getbit(call: &mut Call) -> Result<(), Error> {
    let at = offset(call, parse_integer(call.args.at(2)))?;
    let is_set = call.read(call.key(), Kind::String)?.is_some_and(|item| bit(item.value, at));
    call.reply.integer(is_set.into());
    Ok(())
}

pub fn setbit(call: &mut Call) -> Result<(), Error> {
    let (at, new) = (offset(call, parse_integer(call.args.at(2)))?, call.args.at(3));
    if !matches!(new, b"0" | b"1") {
        return Err("ERR bit is not an integer or out of range".into());
    }
    let old = call.peek(call.key(), Kind::String)?.and_then(|item| item.value.get(at / 8).copied());
    let (byte, mask) = (old.unwrap_or(0), 0x80 >> (at % 8));
    let changed = if new == b"1" { byte | mask } else { byte & !mask };
    if old != Some(changed) {
        write_at(call, at / 8, &[changed])?;
    }
    call.reply.integer((byte & mask != 0).into());
    Ok(())
}

/// A start, an end and a unit, each optional.
struct Bounds(i64, i64, usize);

impl Bounds {
    fn parse(call: &Call, at: usize) -> Result<Self, Error> {
        if call.args.len() > at + 3 {
            return Err(Error::SYNTAX);
        }
        let number = |at, default| call.args.get(at).map_or(Ok(default), integer);
        let (start, end) = (number(at, 0)?, number(at + 1, -1)?);
        match call.args.get(at + 2).map(keyword).as_deref() {
            None | Some(b"byte") => Ok(Self(start, end, 8)),
            Some(b"bit") => Ok(Self(start, end, 1)),
            Some(_) => Err(Error::SYNTAX),
        }
    }

    fn bits(&self, value: &[u8]) -> Range<usize> {
        let range = within(self.0, self.1, value.len() * 8 / self.2);
        range.start * self.2..range.end * self.2
    }
}

/// The bits before the first whole byte, the whole bytes, and the bits after them.
fn split(bits: Range<usize>) -> [Range<usize>; 3] {
    let first = bits.start.next_multiple_of(8).min(bits.end);
    let last = (bits.end / 8 * 8).max(first);
    [bits.start..first, first / 8..last / 8, last..bits.end]
}

pub fn bitcount(call: &mut Call) -> Result<(), Error> {
    let bounds = Bounds::parse(call, 2)?;
    let value = call.read(call.key(), Kind::String)?.map_or(&[][..], |item| item.value);
    let is_backwards = bounds.1 < bounds.0 && bounds.0 < 0;
    let [head, bytes, tail] = split(if is_backwards { 0..0 } else { bounds.bits(value) });
    let (words, rest) = value[bytes].as_chunks();
    let ones =
        words.iter().map(|word| u64::from_ne_bytes(*word)).chain(rest.iter().map(|&it| it.into()));
    let count = ones.map(|word| word.count_ones() as usize).sum::<usize>()
        + head.chain(tail).filter(|&at| bit(value, at)).count();
    call.reply.integer(count as i64);
    Ok(())
}

pub fn bitpos(call: &mut Call) -> Result<(), Error> {
    let wanted = match integer(call.args.at(2))? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err("ERR The bit argument must be 1 or 0.".into()),
    };
    let (bounds, has_end) = (Bounds::parse(call, 3)?, call.args.len() > 4);
    let position = match call.read(call.key(), Kind::String)? {
        None => (!wanted).then_some(0),
        Some(item) => {
            let (bits, other) = (bounds.bits(item.value), if wanted { 0 } else { 0xff });
            let [head, bytes, tail] = split(bits.clone());
            let byte = item.value[bytes.clone()].iter().position(|&byte| byte != other);
            let middle = byte.map_or(0..0, |at| (bytes.start + at) * 8..(bytes.start + at + 1) * 8);
            let found = head.chain(middle).chain(tail).find(|&at| bit(item.value, at) == wanted);
            // Without an end, zeros follow the string.
            found.or((!wanted && !has_end && !bits.is_empty()).then_some(bits.end))
        }
    };
    call.reply.integer(position.map_or(-1, |at| at as i64));
    Ok(())
}

pub fn bitop(call: &mut Call) -> Result<(), Error> {
    let (operation, sources) = (keyword(call.args.at(1)), &call.keys[1..]);
    match (&*operation, sources.len()) {
        (b"and" | b"or" | b"xor", _) | (b"not", 1) => {}
        (b"not", _) => return Err("ERR BITOP NOT must be called with a single source key.".into()),
        _ => return Err(Error::SYNTAX),
    }
    let mut len = 0;
    for &key in sources {
        len = len.max(call.peek(key, Kind::String)?.map_or(0, |item| item.value.len()));
    }
    call.need_room(3 * len)?;
    let mut result = vec![if matches!(&*operation, b"and" | b"not") { 0xff } else { 0 }; len];
    for &key in sources {
        let value = call.read(key, Kind::String)?.map_or(&[][..], |item| item.value);
        let (pairs, beyond) = result.split_at_mut(value.len());
        let pairs = pairs.iter_mut().zip(value);
        match &*operation {
            b"and" => {
                pairs.for_each(|(a, b)| *a &= b);
                beyond.fill(0);
            }
            b"or" => pairs.for_each(|(a, b)| *a |= b),
            _ => pairs.for_each(|(a, b)| *a ^= b),
        }
    }
    match len {
        0 => _ = call.delete(call.key()),
        _ => call.put(call.key(), &result, None)?,
    }
    call.reply.integer(len as i64);
    Ok(())
}
