//! Counters that are kept in parts on different shards, so that no node takes all their writes.
//!
//! A part is an ordinary key: a hash tag, and then the counter's name. The tags never change, so
//! parts move like any key, and a sum over all of them is exact whatever the ring was before.

use std::sync::LazyLock;

use ringcache_control::{ShardId, Slot};
use ringcache_store::Kind;

use super::counters::add_to;
use super::expiry::{self, Time};
use super::{Call, Command, Error, Scope, integer};
use crate::execute::Stop;
use crate::routes::Routes;

pub const PARTS: usize = 64;
const INITIALS: &[u8; PARTS] = b"-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";

/// A tag is an initial, which spreads them under `Range` partitioning, and then the first number
/// that puts it in its own 64th of the ring.
static PREFIXES: LazyLock<[String; PARTS]> = LazyLock::new(|| {
    std::array::from_fn(|part| {
        let mut prefixes = (0u32..).map(|n| format!("{{{}{n}}}split:", char::from(INITIALS[part])));
        let is_placed =
            |it: &String| Slot::of_key(it.as_bytes()).index() * PARTS / Slot::COUNT == part;
        prefixes.find(is_placed).expect("numbers reach every slot")
    })
});

pub fn part_key(part: usize, counter: &[u8]) -> Vec<u8> {
    [PREFIXES[part].as_bytes(), counter].concat()
}

/// Which part the key is, if it is one, and `split:` with the counter's name.
pub fn as_part(key: &[u8]) -> Option<(usize, &[u8])> {
    let part = INITIALS.iter().position(|initial| key.get(1) == Some(initial))?;
    let tag = PREFIXES[part].strip_suffix("split:")?;
    key.starts_with(PREFIXES[part].as_bytes()).then(|| (part, &key[tag.len()..]))
}

pub fn part_slots(slot_of: fn(&[u8]) -> u16) -> [u16; PARTS] {
    std::array::from_fn(|part| slot_of(&part_key(part, b"")))
}

/// Every shard that has a part is as likely as any other, however many it has.
pub fn choose_part(routes: &Routes, slots: &[u16; PARTS]) -> usize {
    let shards = routes.topology().map_or(0, |topology| topology.shards.len() as u16);
    let mut drawn = (0..shards * 8).map(|_| ShardId(rand::random_range(0..shards)));
    let part_of = |shard| slots.iter().position(|&slot| routes.owner(slot) == Some(shard));
    drawn.find_map(part_of).unwrap_or(0)
}

pub fn spread(_: &mut Call) -> Result<(), Error> {
    Err(Error::Stop(Stop::Forward))
}

pub fn refuse_in_multi(command: &'static Command) -> Result<&'static Command, Error> {
    match command.scope {
        Scope::Parts { .. } => Err("ERR a split counter cannot be used within MULTI".into()),
        _ => Ok(command),
    }
}

/// It gives no number, since a part's own would be taken for the sum.
pub fn add(call: &mut Call) -> Result<(), Error> {
    add_to(call, integer(call.args.at(2))?)?;
    call.reply.ok();
    Ok(())
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    // Most parts are missing, and that is no miss.
    let exists = call.store.peek(call.key()).is_some();
    let part = if exists { call.read(call.key(), Kind::String)? } else { None };
    let number = part.map_or(Ok(0), |part| integer(part.value))?;
    call.reply.integer(number);
    Ok(())
}

/// Makes the part if it is missing. One that an increment made later would outlive the others.
pub fn expire(call: &mut Call, time: Time) -> Result<(), Error> {
    let is_new = call.store.peek(call.key()).is_none();
    if is_new {
        call.put(call.key(), b"0", None)?;
    }
    let name = if time == Time::InMillis { "split.pexpire" } else { "split.expire" };
    let result = expiry::expire(call, time, name);
    if is_new && call.store.peek(call.key()).is_some_and(|part| part.expiry.is_none()) {
        call.store.delete(call.key());
    }
    result
}
