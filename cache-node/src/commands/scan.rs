//! Listing keys.

use rand::RngExt;
use rand::seq::IteratorRandom;
use ringcache_control::{Slot, SlotSet};
use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::{Access, Cursor, Kind, Name, Space};

use super::keys::type_name;
use super::strings::BULK_OVERHEAD_BYTES;
use super::{Call, Error, glob, integer, is_word, keyword};
use crate::batch::Args;
use crate::limits::{PATTERN_BYTES, REPLY_BATCH_BYTES, SCAN_KEYS};
use crate::routes::first_within;

/// A `SCAN` request.
pub struct Scan<'a> {
    /// `None` for a number that lies past every key.
    pub cursor: Option<Cursor>,
    pub filter: Filter<'a>,
}

/// The options of any scan.
pub struct Filter<'a> {
    pub count: usize,
    pattern: &'a [u8],
    type_name: Option<&'a [u8]>,
}

impl<'a> Filter<'a> {
    pub fn parse(
        mut options: impl Iterator<Item = &'a [u8]>,
        has_types: bool,
    ) -> Result<Self, Error> {
        let mut filter = Self { count: 10, pattern: b"*", type_name: None };
        while let Some(option) = options.next() {
            let value = options.next().ok_or(Error::SYNTAX)?;
            match &*keyword(option) {
                b"match" => filter.pattern = pattern(value)?,
                b"type" if has_types => filter.type_name = Some(value),
                b"count" => match integer(value)? {
                    count @ 1.. => filter.count = (count as usize).min(SCAN_KEYS),
                    _ => return Err(Error::SYNTAX),
                },
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        glob::matches(self.pattern, name)
    }

    fn wants(&self, kind: Kind) -> bool {
        self.type_name.is_none_or(|wanted| is_word(wanted, type_name(kind)))
    }
}

pub fn parse_cursor(text: &[u8]) -> Result<u64, Error> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| "ERR invalid cursor".into())
}

impl<'a> Scan<'a> {
    pub fn parse(args: &Args<'a>) -> Result<Self, Error> {
        let cursor = Cursor::from_number(parse_cursor(args.at(1))?);
        Ok(Self { cursor, filter: Filter::parse(args.from(2), true)? })
    }

    pub fn slot(&self) -> u16 {
        self.cursor.map_or(0, Cursor::slot)
    }

    /// `keys` holds `count` bulk strings.
    pub fn write_reply(reply: &mut Reply, next: Option<Cursor>, count: usize, keys: &[u8]) {
        reply.array(2);
        reply.bulk(itoa::Buffer::new().format(next.map_or(0, Cursor::number)).as_bytes());
        reply.array(count);
        reply.out.extend_from_slice(keys);
    }
}

pub fn pattern(text: &[u8]) -> Result<&[u8], Error> {
    if text.len() > PATTERN_BYTES {
        return Err(format!("ERR a pattern may have {PATTERN_BYTES} bytes").into());
    }
    Ok(text)
}

/// Goes in the order of slots, and stops at the first that is served elsewhere.
pub fn scan(call: &mut Call) -> Result<(), Error> {
    let (Scan { mut cursor, filter }, space) =
        (Scan::parse(call.args)?, call.session.context.space);
    let (mut keys, mut seen, mut passed, mut found, mut wants_more) = (Vec::new(), 0, 0, 0, true);
    while let Some(at) = cursor.filter(|at| wants_more && call.routes.serves(at.slot())) {
        cursor = step(call.store, space, at, |name, kind| {
            passed += 1;
            seen += usize::from(name.space == space);
            if name.space == space && filter.wants(kind) && filter.matches(name.bytes) {
                Reply { out: &mut keys, version: Version::Resp2 }.bulk(name.bytes);
                found += 1;
            }
            wants_more =
                seen < filter.count && passed < SCAN_KEYS && keys.len() < REPLY_BATCH_BYTES;
            wants_more
        });
    }
    Scan::write_reply(&mut call.reply, cursor, found, &keys);
    Ok(())
}

pub fn keys(call: &mut Call) -> Result<(), Error> {
    let (pattern, room, start) = (pattern(call.args.at(1))?, call.room(), call.reply.out.len());
    let (mut bytes, mut found, most) = (0, 0, call.limits().reply_bytes);
    for_each_key(call.store, call.session.context.space, call.routes.served(), |key| {
        if glob::matches(pattern, key) {
            bytes += key.len() + BULK_OVERHEAD_BYTES / 2;
            found += 1;
            if bytes <= room {
                call.reply.bulk(key);
            }
        }
        bytes <= most
    });
    call.need_for_reply(bytes)?;
    call.reply.insert_at(start, |reply| reply.array(found));
    Ok(())
}

/// One of the first few keys of a slot that has any, from a random point in it if there are enough.
pub fn randomkey(call: &mut Call) -> Result<(), Error> {
    let (space, mut rng) = (call.session.context.space, rand::rng());
    let mut slots: Vec<_> = call.routes.served().iter().map(Slot::number).collect();
    while !slots.is_empty() && call.store.key_counts(space).0 > 0 {
        let slot = slots.swap_remove(rng.random_range(0..slots.len()));
        let is_crowded = call.store.keys_in_slot(space, slot) > 100;
        for position in [if is_crowded { rng.random::<u32>() } else { 0 }, 0] {
            let mut cursor = Cursor::from_number(u64::from(slot) << 32 | u64::from(position));
            let mut keys = Vec::new();
            while let Some(at) = cursor.filter(|at| at.slot() == slot && keys.len() < 100) {
                cursor = step(call.store, space, at, |name, _| {
                    keys.extend((name.space == space).then(|| name.bytes.to_vec()));
                    true
                });
            }
            if let Some(key) = keys.iter().choose(&mut rng) {
                call.reply.bulk(key);
                return Ok(());
            }
        }
    }
    call.reply.null();
    Ok(())
}

fn for_each_key(
    store: &mut Access,
    space: Space,
    slots: &SlotSet,
    mut visit: impl FnMut(&[u8]) -> bool,
) {
    let (mut cursor, mut wants_more) = (Some(Cursor::START), true);
    while let Some(at) = cursor.filter(|_| wants_more).and_then(|at| first_within(slots, at)) {
        cursor = step(store, space, at, |name, _| {
            wants_more = name.space != space || visit(name.bytes);
            wants_more
        });
    }
}

/// Visits a few keys of any space, unless the slot has none in this one.
fn step(
    store: &mut Access,
    space: Space,
    at: Cursor,
    mut visit: impl FnMut(Name, Kind) -> bool,
) -> Option<Cursor> {
    match store.keys_in_slot(space, at.slot()) {
        0 => at.next_slot(),
        _ => store.scan(at, |name, item| visit(name, item.kind())),
    }
}
