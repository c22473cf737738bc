//! Scripts are items at the owner of their digest, so that every node can find them.

use ringcache_store::Space;

use super::sources::digest;
use crate::commands::{Call, Error};

pub fn put(call: &mut Call) -> Result<(), Error> {
    if digest(call.args.at(2)) != call.key().bytes() {
        return Err("ERR that is not the script's digest".into());
    }
    call.put(call.key().within(Space::SCRIPTS), call.args.at(2), None)?;
    call.reply.ok();
    Ok(())
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    call.reply_with_value(call.key().within(Space::SCRIPTS)).map(drop)
}

pub fn flush(call: &mut Call) -> Result<(), Error> {
    call.flush([Space::SCRIPTS]);
    call.worker.node.scripts.clear();
    call.reply.ok();
    Ok(())
}
