//! The commands that a coordinator sends to the owners of its keys.

use ringcache_store::{Effect, Item, MAX_KEY_BYTES, Millis, Recipe, Replay, Space};

use super::{Job, atomic, watches};
use crate::commands::{Call, Error, Wait, integer};
use crate::execute::Stop;
use crate::limits::LOCK_LIFE;

/// The answer when a script needs keys that are elsewhere, or locked. It has left no trace.
pub const BORROW: &str = "BORROW";

const LOST: &str = "ERR the transaction's locks ran out; it may have run on some shards only";

/// `node_atomic ("all" or nothing) watches requests`
pub fn atomic(call: &mut Call) -> Result<(), Error> {
    let is_transaction = !call.args.at(1).is_empty();
    let job = Job { is_transaction, watches: call.args.at(2), requests: call.args.at(3) };
    match atomic::run_here(call, job) {
        Err(Error::Stop(Stop::Forward)) => Err(BORROW.into()),
        result => result,
    }
}

/// `node_watch milliseconds key…` gives their stamp.
pub fn watch(call: &mut Call) -> Result<(), Error> {
    let stamp = watches::begin(call, integer(call.args.at(1))? as Millis);
    call.reply.bulk(&stamp);
    Ok(())
}

/// `node_check ("end" or nothing) watches` says whether all are unchanged.
pub fn check(call: &mut Call) -> Result<(), Error> {
    let (ends, list) = (!call.args.at(1).is_empty(), call.args.at(2));
    let are_intact = atomic::check_watches(&mut call.executor().0, list, ends)?;
    call.reply.integer(are_intact.into());
    Ok(())
}

/// `node_lock ("copy" or nothing) key…` gives the effects that copy them, from every database.
pub fn lock(call: &mut Call) -> Result<(), Error> {
    let (now, token) = (call.store.now(), call.session.context.loan.to_le_bytes());
    if now < call.worker.node.lends_from.load(std::sync::atomic::Ordering::Relaxed) {
        return Err(Error::Stop(Stop::Wait(Wait::ForKey)));
    }
    let (mut copies, mut bytes, room) = (Vec::new(), 0, call.room());
    for &key in call.keys.iter().filter(|_| !call.args.at(1).is_empty()) {
        for key in Space::databases().map(|space| key.within(space)) {
            if call.store.keys_in_slot(key.space(), key.slot()) > 0
                && let Some(item) = call.store.get(key)
            {
                bytes += item.bytes() + key.bytes().len() + 32;
                if bytes <= room {
                    Recipe::encode(key.name(), item, &mut copies);
                }
            }
        }
    }
    if bytes > call.limits().reply_bytes {
        let limit = call.limits().reply_bytes;
        return Err(format!("ERR keys that are borrowed from another shard may have {limit} bytes; a {{hash tag}} keeps them on one").into());
    }
    call.need_for_reply(bytes)?;
    call.reply.bulk(&copies);
    let lock = Item::string(&token, Some(now + LOCK_LIFE.as_millis() as Millis));
    let mut keys = call.keys.iter().filter(|key| key.bytes().len() <= MAX_KEY_BYTES);
    Ok(keys.try_for_each(|key| call.store.put(key.within(Space::LOCKS), lock))?)
}

/// `node_unlock effects key…`
pub fn unlock(call: &mut Call) -> Result<(), Error> {
    let (mut effects, mut replay) = (call.args.at(1), Replay::default());
    let keys = call.keys.iter().filter(|key| key.bytes().len() <= MAX_KEY_BYTES);
    let is_lost = !effects.is_empty() && keys.clone().any(|&key| call.store.lock_on(key).is_none());
    while !is_lost && let Ok(Some(effect)) = Effect::decode(&mut effects) {
        replay.apply(call.store, call.store.store().named(effect.name()), effect);
    }
    keys.for_each(|key| _ = call.store.delete(key.within(Space::LOCKS)));
    if is_lost {
        return Err(LOST.into());
    }
    call.reply.ok();
    Ok(())
}
