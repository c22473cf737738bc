//! What memcached's commands do. To a read or a touch, a key that holds a collection is a miss.

use std::sync::atomic::Ordering::Relaxed;

use ringcache_protocol::memcached::text::parse_number;
use ringcache_store::{Item, Kind, Label, Millis, Space};

use crate::clock::now;
use crate::commands::{Call, Error, write_at};
use crate::node::Node;

/// A longer time is a moment since 1970.
const LONGEST_RELATIVE_SECONDS: i64 = 30 * 24 * 60 * 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    NotStored,
    Exists,
    NotFound,
    NotANumber,
}

pub type Outcome<T> = Result<Result<T, Failure>, Error>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

/// The token that an item is to have after a change.
#[derive(Clone, Copy, Default)]
pub enum Token {
    #[default]
    Unneeded,
    New,
    Given(u64),
}

#[derive(Clone, Copy, Default)]
pub struct Write<'a> {
    pub mode: Mode,
    pub value: &'a [u8],
    pub flags: u32,
    pub expiry: Option<Millis>,
    pub compare: Option<u64>,
    pub token: Token,
    /// With an older token to compare, it is stored, and marked as stale.
    pub accepts_late: bool,
    /// Appending to nothing makes the key.
    pub creates: bool,
}

/// All of an item but its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub len: usize,
    pub expiry: Option<Millis>,
    pub label: Label,
}

impl Head {
    pub fn of(item: Item) -> Self {
        Self { len: item.value.len(), expiry: item.expiry, label: item.label }
    }

    /// No client can hold the token of an item that has none.
    pub fn matches(&self, compare: Option<u64>) -> bool {
        compare.is_none_or(|token| token != 0 && token == self.label.token)
    }
}

impl Token {
    pub fn make(self, call: &mut Call) -> u64 {
        match self {
            Self::Unneeded => 0,
            Self::New => call.store.new_token(call.key()),
            Self::Given(token) => token,
        }
    }
}

#[inline]
pub fn expiry(seconds: i64, now: Millis) -> Option<Millis> {
    match seconds {
        0 => None,
        ..0 => Some(now),
        1..=LONGEST_RELATIVE_SECONDS => Some(now + seconds as Millis * 1000),
        _ => Some((seconds as Millis).saturating_mul(1000)),
    }
}

pub fn head(call: &mut Call) -> Option<Head> {
    call.store.peek(call.key()).map(Head::of)
}

/// Looks a string up for a reply: as it is, and with a token if that is wanted.
pub fn open(
    call: &mut Call,
    is_a_use: bool,
    wants_token: bool,
) -> Result<Option<(Head, Head)>, Error> {
    let key = call.key();
    let item = if is_a_use { call.read(key, Kind::String) } else { call.peek(key, Kind::String) };
    let Some(old) = item.ok().flatten().map(Head::of) else { return Ok(None) };
    call.need_for_reply(old.len)?;
    let mut new = old;
    if wants_token && old.label.token == 0 {
        // The token makes the item longer, though this is a read.
        if call.room_bytes == 0 && call.store.store().budget().is_exceeded() {
            return Err(Error::NeedRoom(0));
        }
        new.label.token = Token::New.make(call);
    }
    Ok(Some((old, new)))
}

/// Lets `write` reply with the value of a key that has been opened.
pub fn with_value(call: &mut Call, write: impl FnOnce(&mut Vec<u8>, &[u8])) {
    write(call.reply.out, call.store.peek(call.key()).map_or(&[], |item| item.value));
}

pub fn update(call: &mut Call, old: Head, new: Head) -> Result<(), Error> {
    if call.has_passed(new.expiry) {
        call.delete(call.key());
    } else if new != old {
        call.store.relabel(call.key(), new.expiry, new.label)?;
    }
    Ok(())
}

#[inline]
pub fn put(
    call: &mut Call,
    value: &[u8],
    expiry: Option<Millis>,
    label: Label,
) -> Result<Head, Error> {
    let item = Item { value, expiry, label, rope: None };
    match call.has_passed(expiry) {
        true => _ = call.delete(call.key()),
        false => call.put_item(call.key(), item)?,
    }
    Ok(Head::of(item))
}

#[inline]
pub fn store(call: &mut Call, write: Write) -> Outcome<Head> {
    let Write { mode, value, compare, mut expiry, .. } = write;
    let old = if mode == Mode::Set && compare.is_none() { None } else { head(call) };
    let mut label = Label { flags: write.flags, ..Label::NONE };
    match (mode, old) {
        (Mode::Add, Some(_)) => return Ok(Err(Failure::NotStored)),
        (Mode::Append | Mode::Prepend, Some(old)) => return extend(call, write, old),
        (Mode::Append | Mode::Prepend, None) if !write.creates => {
            return Ok(Err(Failure::NotStored));
        }
        (Mode::Set | Mode::Replace, None) if compare.is_some() => {
            return Ok(Err(Failure::NotFound));
        }
        (Mode::Replace, None) => return Ok(Err(Failure::NotStored)),
        (_, Some(old)) if !old.matches(compare) => {
            if !write.accepts_late || (old.label.token != 0 && compare > Some(old.label.token)) {
                return Ok(Err(Failure::Exists));
            }
            (expiry, label.is_stale, label.is_claimed) = (old.expiry, true, old.label.is_claimed);
        }
        _ => {}
    }
    label.token = write.token.make(call);
    put(call, value, expiry, label).map(Ok)
}

fn extend(call: &mut Call, write: Write, old: Head) -> Outcome<Head> {
    let len = old.len + write.value.len();
    if !old.matches(write.compare.filter(|&token| token != 0)) {
        return Ok(Err(Failure::Exists));
    } else if old.label.kind != Kind::String || len > call.limits().value_bytes() {
        return Ok(Err(Failure::NotStored));
    }
    let label = Label { token: write.token.make(call), ..old.label.after_change() };
    if write.mode == Mode::Append {
        write_at(call, old.len, write.value)?;
        let new = Head { len, label, ..old };
        return update(call, Head { label: label.after_change(), ..new }, new).map(|()| Ok(new));
    }
    call.need_room(3 * old.len)?;
    let joined = [write.value, call.store.peek(call.key()).map_or(&[], |item| item.value)].concat();
    put(call, &joined, old.expiry, label).map(Ok)
}

pub fn delete(call: &mut Call, compare: Option<u64>) -> Result<(), Failure> {
    if compare.is_some() && !head(call).ok_or(Failure::NotFound)?.matches(compare) {
        return Err(Failure::Exists);
    }
    call.delete(call.key()).then_some(()).ok_or(Failure::NotFound)
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub is_down: bool,
    pub amount: u64,
    pub compare: Option<u64>,
    pub token: Token,
    /// The number and the expiry of a key that does not exist yet.
    pub initial: Option<(u64, Option<Millis>)>,
}

/// It wraps upwards, and stops at zero downwards.
pub fn count(call: &mut Call, count: Count) -> Outcome<(u64, Head)> {
    let (number, expiry, mut label) = match (call.store.peek(call.key()), count.initial) {
        (None, None) => return Ok(Err(Failure::NotFound)),
        (None, Some((number, expiry))) => (number, expiry, Label::NONE),
        (Some(item), _) if !item.value.is_empty() && !Head::of(item).matches(count.compare) => {
            return Ok(Err(Failure::Exists));
        }
        (Some(item), _) => {
            let digits = Some(item.value).filter(|it| item.kind() == Kind::String && it.len() < 64);
            let Some(old) = digits.and_then(|it| parse_number::<u64>(it.trim_ascii())) else {
                return Ok(Err(Failure::NotANumber));
            };
            let new = if count.is_down {
                old.saturating_sub(count.amount)
            } else {
                old.wrapping_add(count.amount)
            };
            (new, item.expiry, item.label.after_change())
        }
    };
    label.token = count.token.make(call);
    Ok(Ok((number, put(call, itoa::Buffer::new().format(number).as_bytes(), expiry, label)?)))
}

/// At once, or after so many seconds. A later one takes the place of one that is waiting.
pub fn flush(call: &mut Call, seconds: i64) {
    let now = call.store.now();
    let at = expiry(seconds, now).filter(|&at| at > now);
    call.worker.node.flush_at.store(at.unwrap_or(0), Relaxed);
    if at.is_none() {
        call.flush([Space::FIRST]);
    }
}

pub fn flush_if_due(node: &Node) {
    let is_due = |at| (1..=now()).contains(&at).then_some(0);
    if node.flush_at.fetch_update(Relaxed, Relaxed, is_due).is_ok()
        && node.routes.borrow().is_primary()
    {
        node.store.access(now()).flush([Space::FIRST]);
        node.flushes.fetch_add(1, Relaxed);
    }
}
