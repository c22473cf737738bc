//! Listing keys.

use ringcache_control::SlotSet;
use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::{Access, Cursor};

use super::call::{integer, keyword};
use super::strings::BULK_OVERHEAD_BYTES;
use super::{Call, Error, glob};
use crate::batch::Args;
use crate::limits::{PATTERN_BYTES, REPLY_BATCH_BYTES, SCAN_KEYS};
use crate::routes::first_within;

/// A `SCAN` request.
pub struct Scan<'a> {
    /// `None` for a number that lies past every key.
    pub cursor: Option<Cursor>,
    pub count: usize,
    pattern: &'a [u8],
    wants_strings: bool,
}

impl<'a> Scan<'a> {
    pub fn parse(args: &Args<'a>) -> Result<Self, Error> {
        let number = str::from_utf8(args.at(1)).ok().and_then(|text| text.parse().ok());
        let cursor = Cursor::from_number(number.ok_or("ERR invalid cursor")?);
        let mut scan = Self { cursor, count: 10, pattern: b"*", wants_strings: true };
        let mut options = args.from(2);
        while let Some(option) = options.next() {
            let value = options.next().ok_or(Error::SYNTAX)?;
            match &*keyword(option) {
                b"match" => scan.pattern = pattern(value)?,
                b"type" => scan.wants_strings = &*keyword(value) == b"string",
                b"count" => match integer(value)? {
                    count @ 1.. => scan.count = (count as usize).min(SCAN_KEYS),
                    _ => return Err(Error::SYNTAX),
                },
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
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

fn pattern(text: &[u8]) -> Result<&[u8], Error> {
    if text.len() > PATTERN_BYTES {
        return Err(format!("ERR a pattern may have {PATTERN_BYTES} bytes").into());
    }
    Ok(text)
}

/// Goes in the order of slots, and stops at the first that is served elsewhere.
pub fn scan(call: &mut Call) -> Result<(), Error> {
    let scan = Scan::parse(call.args)?;
    let (mut keys, mut seen, mut found) = (Vec::new(), 0, 0);
    let (mut cursor, mut wants_more) = (scan.cursor, true);
    while let Some(at) = cursor.filter(|at| wants_more && call.routes.serves(at.slot())) {
        cursor = call.store.scan(at, |key, _| {
            seen += 1;
            if scan.wants_strings && glob::matches(scan.pattern, key) {
                Reply { out: &mut keys, version: Version::Resp2 }.bulk(key);
                found += 1;
            }
            wants_more = seen < scan.count && keys.len() < REPLY_BATCH_BYTES;
            wants_more
        });
    }
    Scan::write_reply(&mut call.reply, cursor, found, &keys);
    Ok(())
}

pub fn keys(call: &mut Call) -> Result<(), Error> {
    let (pattern, room, start) =
        (pattern(call.args.at(1))?, call.reply_room(), call.reply.out.len());
    let (mut bytes, mut found) = (0, 0);
    for_each_key(call.store, call.routes.served(), |key| {
        if glob::matches(pattern, key) {
            bytes += key.len() + BULK_OVERHEAD_BYTES / 2;
            found += 1;
            if bytes <= room {
                call.reply.bulk(key);
            }
        }
        bytes <= call.node.limits.reply_bytes
    });
    // With a margin, or keys that other workers add meanwhile could make it start over and over.
    call.need_for_reply(if bytes > room { bytes + bytes / 16 } else { 0 })?;
    // The count is known last and goes first.
    let end = call.reply.out.len();
    call.reply.array(found);
    let header = call.reply.out.len() - end;
    call.reply.out[start..].rotate_right(header);
    Ok(())
}

fn for_each_key(store: &mut Access, slots: &SlotSet, mut visit: impl FnMut(&[u8]) -> bool) {
    let (mut cursor, mut wants_more) = (Some(Cursor::START), true);
    while let Some(at) = cursor.filter(|_| wants_more).and_then(|at| first_within(slots, at)) {
        cursor = store.scan(at, |key, _| {
            wants_more = visit(key);
            wants_more
        });
    }
}
