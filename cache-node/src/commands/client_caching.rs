//! `CLIENT TRACKING`, for clients that keep copies of what they read.

use ringcache_protocol::resp::Version;

use super::{Call, Error, keyword};

/// Every read is tracked and every change is told. So a client that asks for less, with `OPTIN`,
/// `OPTOUT` or `NOLOOP`, hears of some keys that it has no copy of, which does no harm.
pub fn tracking(call: &mut Call) -> Result<(), Error> {
    for option in call.args.from(3) {
        match &*keyword(option) {
            b"optin" | b"optout" | b"noloop" => {}
            b"bcast" | b"prefix" | b"redirect" => {
                return Err(
                    "ERR ringcache tracks the keys that a connection reads, and tells that \
                    connection: it has no BCAST, PREFIX or REDIRECT"
                        .into(),
                );
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    match &*keyword(call.args.at(2)) {
        b"on" if call.session.context.version == Version::Resp2 => {
            return Err("ERR CLIENT TRACKING needs RESP3: send HELLO 3 first".into());
        }
        b"on" => call.session.start_tracking(call.worker.node),
        b"off" => call.session.stop_tracking(),
        _ => return Err(Error::SYNTAX),
    }
    call.reply.ok();
    Ok(())
}

pub fn caching(call: &mut Call) -> Result<(), Error> {
    call.session.tracker.as_ref().ok_or("ERR CLIENT CACHING needs CLIENT TRACKING to be on")?;
    if !matches!(&*keyword(call.args.at(2)), b"yes" | b"no") {
        return Err(Error::SYNTAX);
    }
    call.reply.ok();
    Ok(())
}
