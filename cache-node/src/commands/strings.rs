//! Reading and writing whole values.

use ringcache_store::{Access, Millis};

use super::call::{check_key, keyword};
use super::expiry::Time;
use super::{Call, Error};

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
    #[inline]
    fn update(
        &mut self,
        word: &[u8],
        opposite: &[u8],
        rest: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        *self = match (*self, Time::of_option(word)) {
            (Self::Unsaid | Self::Opposite, None) if word == opposite => Self::Opposite,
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
        call.make_room_to_write(value.len())?;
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
        if self.expiry.is_some_and(|expiry| expiry <= call.store.now()) {
            call.store.delete(key);
        } else {
            call.put(key, value, self.expiry)?;
        }
        Ok(true)
    }
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    call.reply_with_value(call.key()).map(drop)
}

pub fn set(call: &mut Call) -> Result<(), Error> {
    let (mut set, mut lifetime, mut options) =
        (Set::default(), Lifetime::Unsaid, call.args.from(3));
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"nx" if set.condition != Condition::IfPresent => set.condition = Condition::IfAbsent,
            b"xx" if set.condition != Condition::IfAbsent => set.condition = Condition::IfPresent,
            b"get" => set.replies_with_old = true,
            word => lifetime.update(word, b"keepttl", &mut options)?,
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
        lifetime.update(&keyword(option), b"persist", &mut options)?;
    }
    let expiry = lifetime.expiry(call.store.now(), "getex")?;
    call.make_room_to_write(0)?;
    if call.reply_with_value(key)? && !matches!(lifetime, Lifetime::Unsaid) {
        super::expiry::set_or_delete(call, expiry)?;
    }
    Ok(())
}

pub fn getdel(call: &mut Call) -> Result<(), Error> {
    call.reply_with_value(call.key())?;
    call.store.delete(call.key());
    Ok(())
}

pub fn mget(call: &mut Call) -> Result<(), Error> {
    call.reply.array(call.keys.len());
    let mut bytes = 0;
    call.for_each_key(|call, key| {
        let room = call.reply_room().saturating_sub(bytes);
        bytes += call.reply_if_shorter(key, room).unwrap_or(0) + BULK_OVERHEAD_BYTES;
        Ok(())
    })?;
    call.need_for_reply(bytes)
}

pub fn mset(call: &mut Call) -> Result<(), Error> {
    call.keys.iter().try_for_each(|&key| check_key(key))?;
    call.make_room_to_write(
        call.args.raw().len() + call.keys.len() * Access::ITEM_OVERHEAD_BYTES / 2,
    )?;
    let mut values = call.args.from(2).step_by(2);
    call.for_each_key(|call, key| call.put(key, values.next().ok_or(Error::SYNTAX)?, None))?;
    call.reply.ok();
    Ok(())
}

pub fn append(call: &mut Call) -> Result<(), Error> {
    let (key, suffix, limit) = (call.key(), call.args.at(2), call.node.limits.value_bytes());
    call.make_room_to_write(suffix.len())?;
    if call.store.peek(key).is_some_and(|old| old.value.len() + suffix.len() > limit) {
        return Err(format!("ERR string exceeds maximum allowed size ({limit} bytes)").into());
    }
    let cost = call.store.append_cost(key, suffix.len());
    if cost > call.reply_room() {
        return Err(Error::NeedRoom(cost));
    }
    let len = match call.store.append(key, suffix)? {
        Some(len) => len,
        None => call.put(key, suffix, None).map(|()| suffix.len())?,
    };
    call.reply.integer(len as i64);
    Ok(())
}

pub fn strlen(call: &mut Call) -> Result<(), Error> {
    let len = call.store.get(call.key()).map_or(0, |item| item.value.len());
    call.reply.integer(len as i64);
    Ok(())
}
