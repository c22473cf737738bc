//! Strings.

use std::ops::Range;

use ringcache_store::{Kind, Millis};

use super::call::check_key;
use super::expiry::Time;
use super::words::between;
use super::{Call, Error, integer, is_word};

/// What `$length\r\n…\r\n` adds to a value, at most.
pub const BULK_OVERHEAD_BYTES: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Condition {
    #[default]
    Always,
    IfAbsent,
    IfPresent,
}

/// What a command's options say about the key's expiry.
#[derive(Clone, Copy, Default)]
enum Lifetime<'a> {
    #[default]
    Unsaid,
    /// `KEEPTTL` for `SET`, and `PERSIST` for `GETEX`: the opposite of the command's default.
    Opposite,
    Until(Time, &'a [u8]),
}

impl<'a> Lifetime<'a> {
    /// Takes in the option `word`, with its argument. An option may repeat, but not contradict.
    #[inline(always)]
    fn update(
        &mut self,
        word: &[u8],
        opposite: &str,
        rest: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        *self = match (*self, Time::of_option(word)) {
            (Self::Unsaid | Self::Opposite, None) if is_word(word, opposite) => Self::Opposite,
            (Self::Unsaid, Some(time)) => Self::Until(time, rest.next().ok_or(Error::SYNTAX)?),
            (Self::Until(earlier, _), Some(time)) if earlier == time => {
                Self::Until(time, rest.next().ok_or(Error::SYNTAX)?)
            }
            _ => return Err(Error::SYNTAX),
        };
        Ok(())
    }

    #[inline]
    fn expiry(self, now: Millis, command: &str) -> Result<Option<Millis>, Error> {
        let Self::Until(time, amount) = self else { return Ok(None) };
        time.positive_expiry(amount, now, command).map(Some)
    }
}

#[derive(Default)]
struct Set {
    condition: Condition,
    expiry: Option<Millis>,
    keeps_expiry: bool,
    replies_with_old: bool,
}

impl Set {
    /// Says whether the condition held.
    #[inline(always)]
    fn run(mut self, call: &mut Call, value: &[u8]) -> Result<bool, Error> {
        let key = call.key();
        if self.replies_with_old {
            call.reply_with_value(key)?;
        }
        if self.condition != Condition::Always || self.keeps_expiry {
            match (call.store.peek(key), self.condition) {
                (Some(_), Condition::IfAbsent) | (None, Condition::IfPresent) => return Ok(false),
                (Some(old), _) if self.keeps_expiry => self.expiry = old.expiry,
                _ => {}
            }
        }
        if call.has_passed(self.expiry) {
            call.delete(key);
        } else {
            call.put(call.key(), value, self.expiry)?;
        }
        Ok(true)
    }
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    if call.room_bytes > 0 && send_long_value(call) {
        return Ok(());
    }
    call.reply_with_value(call.key()).map(drop)
}

/// It comes once room has been made for the whole reply, since the socket may take none of it.
#[cold]
fn send_long_value(call: &mut Call) -> bool {
    let (outlet, node, room) = (call.outlet, call.worker.node, call.room());
    match (outlet, call.read_into_reply(call.key(), Kind::String)) {
        (Some(outlet), Ok((Some(item), reply))) if item.value.len() <= room => {
            outlet.bulk(node, reply, item.value)
        }
        _ => return false,
    }
    true
}

pub fn set(call: &mut Call) -> Result<(), Error> {
    let (mut set, mut lifetime, mut options) =
        (Set::default(), Lifetime::Unsaid, call.args.from(3));
    while let Some(option) = options.next() {
        if is_word(option, "nx") && set.condition != Condition::IfPresent {
            set.condition = Condition::IfAbsent;
        } else if is_word(option, "xx") && set.condition != Condition::IfAbsent {
            set.condition = Condition::IfPresent;
        } else if is_word(option, "get") {
            set.replies_with_old = true;
        } else {
            lifetime.update(option, "keepttl", &mut options)?;
        }
    }
    set.expiry = lifetime.expiry(call.store.now(), "set")?;
    set.keeps_expiry = matches!(lifetime, Lifetime::Opposite);
    match (set.replies_with_old, set.run(call, call.args.at(2))?) {
        (true, _) => {}
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    Ok(())
}

pub fn setex(call: &mut Call, time: Time, name: &str) -> Result<(), Error> {
    let expiry = Some(time.positive_expiry(call.args.at(2), call.store.now(), name)?);
    Set { expiry, ..Set::default() }.run(call, call.args.at(3))?;
    call.reply.ok();
    Ok(())
}

pub fn setnx(call: &mut Call) -> Result<(), Error> {
    let written =
        Set { condition: Condition::IfAbsent, ..Set::default() }.run(call, call.args.at(2))?;
    call.reply.integer(written.into());
    Ok(())
}

pub fn getset(call: &mut Call) -> Result<(), Error> {
    Set { replies_with_old: true, ..Set::default() }.run(call, call.args.at(2)).map(drop)
}

pub fn getex(call: &mut Call) -> Result<(), Error> {
    let (key, mut lifetime, mut options) = (call.key(), Lifetime::Unsaid, call.args.from(2));
    while let Some(option) = options.next() {
        lifetime.update(option, "persist", &mut options)?;
    }
    let expiry = lifetime.expiry(call.store.now(), "getex")?;
    if call.reply_with_value(key)? && !matches!(lifetime, Lifetime::Unsaid) {
        super::expiry::set_or_delete(call, expiry)?;
    }
    Ok(())
}

pub fn getdel(call: &mut Call) -> Result<(), Error> {
    call.reply_with_value(call.key())?;
    call.delete(call.key());
    Ok(())
}

pub fn mget(call: &mut Call) -> Result<(), Error> {
    call.reply.array(call.keys.len());
    let mut bytes = 0;
    call.for_each_key(|call, key| {
        let len =
            call.reply_if_shorter(key, call.room().saturating_sub(bytes)).unwrap_or_else(|_| {
                call.reply.null();
                None
            });
        bytes += len.unwrap_or(0) + BULK_OVERHEAD_BYTES;
        Ok(())
    })?;
    call.need_for_reply(bytes)
}

pub fn mset(call: &mut Call) -> Result<(), Error> {
    put_pairs(call)?;
    call.reply.ok();
    Ok(())
}

pub fn msetnx(call: &mut Call) -> Result<(), Error> {
    if call.args.len().is_multiple_of(2) {
        return Err(Error::arity("msetnx"));
    }
    let are_new = call.keys.iter().all(|&key| call.store.peek(key).is_none());
    if are_new {
        put_pairs(call)?;
    }
    call.reply.integer(are_new.into());
    Ok(())
}

fn put_pairs(call: &mut Call) -> Result<(), Error> {
    call.keys.iter().try_for_each(|&key| check_key(key))?;
    let mut values = call.args.from(2).step_by(2);
    call.for_each_key(|call, key| call.put(key, values.next().ok_or(Error::SYNTAX)?, None))
}

pub fn append(call: &mut Call) -> Result<(), Error> {
    let len = call.peek(call.key(), Kind::String)?.map_or(0, |old| old.value.len());
    let len = write_at(call, len, call.args.at(2))?;
    call.reply.integer(len as i64);
    Ok(())
}

pub fn setrange(call: &mut Call) -> Result<(), Error> {
    let offset =
        usize::try_from(integer(call.args.at(2))?).map_err(|_| "ERR offset is out of range")?;
    let len = call.peek(call.key(), Kind::String)?.map_or(0, |old| old.value.len());
    let len =
        if call.args.at(3).is_empty() { len } else { write_at(call, offset, call.args.at(3))? };
    call.reply.integer(len as i64);
    Ok(())
}

/// Writes into the key's string, which it makes if need be, and gives the new length.
pub fn write_at(call: &mut Call, offset: usize, bytes: &[u8]) -> Result<usize, Error> {
    let (key, end, limit) =
        (call.key(), offset.saturating_add(bytes.len()), call.limits().value_bytes());
    if end > limit {
        return Err(format!("ERR string exceeds maximum allowed size ({limit} bytes)").into());
    }
    let exists = call.peek(key, Kind::String)?.is_some();
    let cost = if exists { call.store.patch_cost(key, end) } else { 2 * offset };
    call.need_room(cost)?;
    match (exists, offset) {
        (true, _) => {}
        (false, 0) => return call.put(key, bytes, None).map(|()| end),
        (false, _) => call.put(key, &[], None)?,
    }
    Ok(call.store.patch(key, offset, bytes)?.unwrap_or(0))
}

pub fn getrange(call: &mut Call) -> Result<(), Error> {
    let (start, end, room) = (integer(call.args.at(2))?, integer(call.args.at(3))?, call.room());
    let (item, reply) = call.read_into_reply(call.key(), Kind::String)?;
    let value = item.map_or(&[][..], |item| item.value);
    let part =
        &value[if end < start && start < 0 { 0..0 } else { within(start, end, value.len()) }];
    let len = part.len();
    if len <= room {
        reply.bulk(part);
    }
    call.need_for_reply(len)
}

/// As for lists, but an end before the string's start counts as that start.
pub fn within(start: i64, end: i64, len: usize) -> Range<usize> {
    between(start, end.max(-(len as i64)), len)
}

pub fn strlen(call: &mut Call) -> Result<(), Error> {
    let len = call.read(call.key(), Kind::String)?.map_or(0, |item| item.value.len());
    call.reply.integer(len as i64);
    Ok(())
}
