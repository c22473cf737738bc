//! `BITFIELD`: integers of any width within a string.

use std::ops::{Range, RangeInclusive};

use ringcache_protocol::resp::parse_integer;
use ringcache_store::Kind;

use super::bits::{self, bit};
use super::strings::write_at;
use super::{Call, Error, integer, keyword};

const BAD_TYPE: &str = "ERR Invalid bitfield type. Use something like i16 u8. \
    Note that u64 is not supported but i64 is.";

struct Field {
    bits: Range<usize>,
    values: RangeInclusive<i128>,
    change: Option<(Change, i64)>,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Set,
    Add,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

pub fn bitfield(call: &mut Call, may_write: bool) -> Result<(), Error> {
    let (fields, key) = (parse(call)?, call.key());
    let end =
        fields.iter().filter(|it| it.change.is_some()).map(|it| it.bits.end.div_ceil(8)).max();
    if end.is_some() && !may_write {
        return Err("ERR BITFIELD_RO only supports the GET subcommand".into());
    }
    let len = call.read(key, Kind::String)?.map_or(0, |item| item.value.len());
    // At once, so that no later step can lack room.
    if let Some(end) = end.filter(|&end| end > len) {
        write_at(call, end - 1, &[0])?;
    }
    call.reply.array(fields.len());
    for field in fields {
        let value = call.store.peek(key).map_or(&[][..], |item| item.value);
        let raw = field.bits.clone().fold(0, |number, at| number << 1 | i128::from(bit(value, at)));
        let old = field.wrap(raw);
        let Some((change, amount)) = field.change else {
            call.reply.integer(old as i64);
            continue;
        };
        let wanted = match change {
            Change::Add => old + i128::from(amount),
            Change::Set if *field.values.start() == 0 => (amount as u64).into(),
            Change::Set => amount.into(),
        };
        let new = match field.overflow {
            Overflow::Wrap => field.wrap(wanted),
            Overflow::Saturate => wanted.clamp(*field.values.start(), *field.values.end()),
            Overflow::Fail if field.values.contains(&wanted) => wanted,
            Overflow::Fail => {
                call.reply.null();
                continue;
            }
        };
        let first = field.bits.start / 8;
        let mut bytes = value[first..field.bits.end.div_ceil(8)].to_vec();
        for (place, at) in field.bits.clone().rev().enumerate() {
            let (byte, mask) = (&mut bytes[at / 8 - first], 0x80 >> (at % 8));
            *byte = if new >> place & 1 == 1 { *byte | mask } else { *byte & !mask };
        }
        call.store.patch(key, first, &bytes)?;
        call.reply.integer(if change == Change::Set { old } else { new } as i64);
    }
    Ok(())
}

impl Field {
    fn wrap(&self, number: i128) -> i128 {
        (number - self.values.start()).rem_euclid(1 << self.bits.len()) + self.values.start()
    }
}

fn parse(call: &Call) -> Result<Vec<Field>, Error> {
    call.need_room(call.args.len() * size_of::<Field>())?;
    let (mut fields, mut overflow, mut words) = (Vec::new(), Overflow::Wrap, call.args.from(2));
    while let Some(word) = words.next() {
        let change = match (&*keyword(word), words.len()) {
            (b"get", 2..) => None,
            (b"set", 3..) => Some(Change::Set),
            (b"incrby", 3..) => Some(Change::Add),
            (b"overflow", 1..) => {
                overflow = match &*keyword(words.next().unwrap_or_default()) {
                    b"wrap" => Overflow::Wrap,
                    b"sat" => Overflow::Saturate,
                    b"fail" => Overflow::Fail,
                    _ => return Err("ERR Invalid OVERFLOW type specified".into()),
                };
                continue;
            }
            _ => return Err(Error::SYNTAX),
        };
        let mut next = || words.next().unwrap_or_default();
        let (sign, width) = next().split_first().ok_or(BAD_TYPE)?;
        let (width, values) = match (sign, parse_integer(width).ok_or(BAD_TYPE)?) {
            (b'i', width @ 1..=64) => (width, -(1 << (width - 1))..=(1 << (width - 1)) - 1),
            (b'u', width @ 1..=63) => (width, 0..=(1 << width) - 1),
            _ => return Err(BAD_TYPE.into()),
        };
        let start = match next() {
            [b'#', index @ ..] => parse_integer(index).and_then(|index| index.checked_mul(width)),
            offset => parse_integer(offset),
        };
        let start = bits::offset(call, start)?;
        let change =
            change.map(|change| integer(next()).map(|amount| (change, amount))).transpose()?;
        fields.push(Field { bits: start..start + width as usize, values, change, overflow });
    }
    Ok(fields)
}
