//! The commands that a coordinator sends to the owners of its keys.

use ringcache_store::{Effect, Item, Key, MAX_KEY_BYTES, Millis, Recipe, Replay, Space};

use super::atomic::{self, Ran};
use super::databases::Databases;
use super::{Job, watches};
use crate::commands::{Call, Error, Wait, integer, track};
use crate::execute::Stop;
use crate::limits::{LOCK_LIFE, WATCH_LIFE_MS};
use crate::tracking::NOBODY;

/// With a stamp after it, the answer for [`Ran::Strayed`]. It is not RESP, so no script can give it.
pub const STRAYED: &[u8] = b"strayed";
pub const RENEW: &[u8] = b"renew";

const LOST: &str = "ERR the transaction's locks ran out; it may have run on some shards only";

/// `node_atomic ("all" or nothing) watches requests`
pub fn atomic(call: &mut Call) -> Result<(), Error> {
    let job = Job::read(call.args);
    if let Ran::Strayed(stamp) = atomic::run_here(call, job)? {
        call.reply.out.extend(STRAYED.iter().chain(&stamp));
    }
    Ok(())
}

/// `node_watch milliseconds key…` gives their stamp.
pub fn watch(call: &mut Call) -> Result<(), Error> {
    let lifetime = (integer(call.args.at(1))? as Millis).min(WATCH_LIFE_MS);
    let stamp = watches::begin(call, lifetime);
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

/// `node_lock databases key…` gives the effects that copy them from those databases.
/// `node_lock renew key…` makes its locks last longer, unless it has lost one.
pub fn lock(call: &mut Call) -> Result<(), Error> {
    if call.args.at(1) == RENEW {
        if !holds_locks(call) {
            return Err(LOST.into());
        }
        call.reply.ok();
        return put_locks(call);
    }
    let (now, databases) = (call.store.now(), Databases(integer(call.args.at(1))? as u64));
    if now < call.worker.node.lends_from.load(std::sync::atomic::Ordering::Relaxed) {
        return Err(Error::Stop(Stop::Wait(Wait::ForKey)));
    }
    let (mut copies, mut bytes, room) = (Vec::new(), 0, call.room());
    for &key in call.keys {
        for key in databases.iter().map(|space| key.within(space)) {
            if call.session.context.reader != NOBODY {
                track(call.store, call.session, &[key]);
            }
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
    put_locks(call)
}

/// A longer key cannot exist, and needs no lock.
fn lockable<'k>(keys: &[Key<'k>]) -> impl Iterator<Item = Key<'k>> {
    keys.iter().copied().filter(|key| key.bytes().len() <= MAX_KEY_BYTES)
}

fn put_locks(call: &mut Call) -> Result<(), Error> {
    let token = call.session.context.loan.to_le_bytes();
    let lock = Item::string(&token, Some(call.store.now() + LOCK_LIFE.as_millis() as Millis));
    Ok(lockable(call.keys).try_for_each(|key| call.store.put(key.within(Space::LOCKS), lock))?)
}

/// The command would not be running if any of them were another's.
fn holds_locks(call: &mut Call) -> bool {
    lockable(call.keys).all(|key| call.store.lock_on(key).is_some())
}

/// `node_unlock effects key…`
pub fn unlock(call: &mut Call) -> Result<(), Error> {
    let (mut effects, mut replay) = (call.args.at(1), Replay::default());
    // They go into the store unchecked.
    if call.session.link.is_from_sidecar && !effects.is_empty() {
        return Err("ERR only a node may send changes".into());
    }
    let is_lost = !effects.is_empty() && !holds_locks(call);
    while !is_lost && let Ok(Some(effect)) = Effect::decode(&mut effects) {
        replay.apply(call.store, call.store.store().named(effect.name()), effect);
    }
    lockable(call.keys).for_each(|key| _ = call.store.delete(key.within(Space::LOCKS)));
    if is_lost {
        return Err(LOST.into());
    }
    call.reply.ok();
    Ok(())
}
