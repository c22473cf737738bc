//! Commands about keys, whatever they hold.

use ringcache_control::{Slot, SlotSet};
use ringcache_store::{Access, Key};

use super::call::keyword;
use super::{Call, Error};

pub fn del(call: &mut Call) -> Result<(), Error> {
    count(call, |store, key| store.delete(key))
}

pub fn exists(call: &mut Call) -> Result<(), Error> {
    count(call, |store, key| store.peek(key).is_some())
}

fn count(call: &mut Call, test: impl Fn(&mut Access, Key) -> bool) -> Result<(), Error> {
    let mut count = 0;
    call.for_each_key(|call, key| {
        count += i64::from(test(call.store, key));
        Ok(())
    })?;
    call.reply.integer(count);
    Ok(())
}

pub fn type_of(call: &mut Call) -> Result<(), Error> {
    let exists = call.store.peek(call.key()).is_some();
    call.reply.status(if exists { "string" } else { "none" });
    Ok(())
}

/// Keys of slots that are coming or have gone are counted where they are served.
pub fn dbsize(call: &mut Call) -> Result<(), Error> {
    let others = SlotSet::ALL - call.routes.served();
    let keys = call.store.keys_outside(others.iter().map(Slot::number));
    call.reply.integer(keys as i64);
    Ok(())
}

/// The keys are gone at once in either mode, and their memory is freed in the background.
pub fn flush(call: &mut Call) -> Result<(), Error> {
    let is_mode = |word: &[u8]| matches!(&*keyword(word), b"sync" | b"async");
    if call.args.len() > 2 || !call.args.from(1).all(is_mode) {
        return Err(Error::SYNTAX);
    }
    call.store.clear();
    call.reply.ok();
    Ok(())
}
