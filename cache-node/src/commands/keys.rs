//! Commands about keys, whatever they hold.

use std::sync::atomic::Ordering::Relaxed;

use ringcache_control::{Slot, SlotSet};
use ringcache_store::{Access, Key, Kind, Space};

use super::call::check_key;
use super::connection::database;
use super::{Call, Error, integer, is_word, keyword};
use crate::session::Port;

const SAME_KEY: &str = "ERR source and destination objects are the same";

pub fn del(call: &mut Call) -> Result<(), Error> {
    count(call, |call, key| call.delete(key))
}

pub fn exists(call: &mut Call) -> Result<(), Error> {
    count(call, |call, key| call.store.peek(key).is_some())
}

pub fn touch(call: &mut Call) -> Result<(), Error> {
    count(call, |call, key| call.store.get(key).is_some())
}

fn count(call: &mut Call, test: impl Fn(&mut Call, Key) -> bool) -> Result<(), Error> {
    let mut count = 0;
    call.for_each_key(|call, key| {
        count += i64::from(test(call, key));
        Ok(())
    })?;
    call.reply.integer(count);
    Ok(())
}

pub fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::String => "string",
        Kind::Hash => "hash",
        Kind::Set => "set",
        Kind::SortedSet => "zset",
        Kind::List => "list",
    }
}

pub fn type_of(call: &mut Call) -> Result<(), Error> {
    let name = call.store.peek(call.key()).map_or("none", |item| type_name(item.kind()));
    call.reply.status(name);
    Ok(())
}

pub fn rename(call: &mut Call, may_replace: bool) -> Result<(), Error> {
    let (from, to) = (call.keys[0], call.keys[1]);
    call.store.peek(from).ok_or(Error::NO_KEY)?;
    let is_moved = from.bytes() != to.bytes() && duplicate(call, from, to, may_replace)?;
    if is_moved {
        call.store.delete(from);
    }
    if may_replace {
        call.reply.ok()
    } else {
        call.reply.integer(is_moved.into())
    }
    Ok(())
}

pub fn copy(call: &mut Call) -> Result<(), Error> {
    let (from, mut to, mut may_replace) = (call.keys[0], call.keys[1], false);
    let mut options = call.args.from(3);
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"replace" => may_replace = true,
            b"db" => to = to.within(database(options.next().ok_or(Error::SYNTAX)?)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    if call.session.port == Port::Cluster && to.space() != Space::FIRST {
        return Err("ERR Copying to another database is not allowed in cluster mode".into());
    } else if from.name() == to.name() {
        return Err(SAME_KEY.into());
    }
    let is_copied = duplicate(call, from, to, may_replace)?;
    call.reply.integer(is_copied.into());
    Ok(())
}

pub fn move_to_database(call: &mut Call) -> Result<(), Error> {
    if call.session.port == Port::Cluster {
        return Err("ERR MOVE is not allowed in cluster mode".into());
    }
    let (from, to) = (call.key(), call.key().within(database(call.args.at(2))?));
    if from.name() == to.name() {
        return Err(SAME_KEY.into());
    }
    let is_moved = duplicate(call, from, to, false)? && call.store.delete(from);
    call.reply.integer(is_moved.into());
    Ok(())
}

/// A large collection is shared until one of the two changes, but replicas are sent it whole.
fn duplicate(call: &mut Call, from: Key, to: Key, may_replace: bool) -> Result<bool, Error> {
    if !may_replace && call.store.peek(to).is_some() {
        return Ok(false);
    }
    let Some(len) = call.store.peek(from).map(|item| item.value.len()) else { return Ok(false) };
    check_key(to)?;
    call.need_room(3 * len)?;
    call.atomic.iter_mut().for_each(|atomic| atomic.remember(call.store, to));
    let mut owned = call.store.peek(from).expect("it was just seen").owned();
    owned.label = owned.label.after_change();
    call.put_item(to, owned.item()).map(|()| true)
}

/// Keys of slots that are coming or have gone are counted where they are served.
pub fn dbsize(call: &mut Call) -> Result<(), Error> {
    let (space, others) = (call.session.context.space, SlotSet::ALL - call.routes.served());
    call.store.lock_all();
    let elsewhere: u64 =
        others.iter().map(|it| call.store.keys_in_slot(space, Slot::number(it))).sum();
    let keys = call.store.key_counts(space).0 - elsewhere;
    call.reply.integer(keys as i64);
    Ok(())
}

/// The keys are gone at once in either mode, and their memory is freed in the background.
pub fn flush(call: &mut Call, is_of_all: bool) -> Result<(), Error> {
    check_flush_mode(call, 1).ok_or(Error::SYNTAX)?;
    let selected = call.session.context.space;
    call.flush(Space::databases().filter(|&space| is_of_all || space == selected));
    call.reply.ok();
    Ok(())
}

pub fn check_flush_mode(call: &Call, at: usize) -> Option<()> {
    let is_mode = |word| is_word(word, "sync") || is_word(word, "async");
    (call.args.len() <= at + 1 && call.args.from(at).all(is_mode)).then_some(())
}

impl Call<'_> {
    pub fn flush(&mut self, spaces: impl IntoIterator<Item = Space>) {
        self.store.flush(spaces);
        self.worker.node.flushes.fetch_add(1, Relaxed);
    }
}

pub fn memory(call: &mut Call) -> Result<(), Error> {
    if !is_word(call.args.at(1), "usage") {
        return Err(Error::subcommand("MEMORY", call.args.at(1)));
    }
    match call.args.len() {
        2 => return Err(Error::arity("memory|usage")),
        3 => {}
        5 if is_word(call.args.at(3), "samples") && integer(call.args.at(4))? >= 0 => {}
        _ => return Err(Error::SYNTAX),
    }
    let key = call.key();
    match call.store.peek(key).map(|item| item.bytes() + key.bytes().len()) {
        Some(bytes) => call.reply.integer((bytes + Access::USUAL_OVERHEAD_BYTES) as i64),
        None => call.reply.null(),
    }
    Ok(())
}
