//! `CONFIG`, `SLOWLOG` and `TIME`, on the node that the client reached.

use std::time::SystemTime;

use ringcache_store::Space;

use super::{Call, Error, glob, integer, is_word, keyword, pattern, quoted};
use crate::session::Port;
use crate::slow_log;

/// Deletes and expiries, by key and by event. They are always on.
const EVENTS: &str = "gxKE";

pub fn time(call: &mut Call) -> Result<(), Error> {
    let borrowed = call.atomic.as_mut().and_then(|atomic| atomic.borrowed.as_mut());
    let now = borrowed.map_or_else(SystemTime::now, |borrowed| borrowed.time());
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    call.reply.array(2);
    call.reply.bulk(now.as_secs().to_string().as_bytes());
    call.reply.bulk(now.subsec_micros().to_string().as_bytes());
    Ok(())
}

pub fn config(call: &mut Call) -> Result<(), Error> {
    match (&*keyword(call.args.at(1)), call.args.len()) {
        (b"get", 3..) => {
            let patterns = call.args.from(2).map(|it| Ok(pattern(it)?.to_ascii_lowercase()));
            let patterns = patterns.collect::<Result<Vec<_>, Error>>()?;
            let mut found = settings(call);
            found.retain(|(name, _)| patterns.iter().any(|it| glob::matches(it, name.as_bytes())));
            call.reply.map(found.len());
            found.iter().for_each(|(name, value)| call.reply.field(name).bulk(value.as_bytes()));
        }
        // Frameworks set this as they start, and get what they ask for.
        (b"set", 4)
            if is_word(call.args.at(2), "notify-keyspace-events")
                && call.args.at(3).iter().all(|class| EVENTS.as_bytes().contains(class)) =>
        {
            call.reply.ok();
        }
        (b"set", 4..) => {
            let name = quoted(call.args.at(2));
            return Err(format!(
                "ERR CONFIG SET cannot change '{name}': settings come from the CacheCluster"
            )
            .into());
        }
        (known @ (b"get" | b"set"), _) => {
            return Err(Error::arity(&format!("config|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("CONFIG", call.args.at(1))),
    }
    Ok(())
}

fn settings(call: &Call) -> Vec<(&'static str, String)> {
    let (limits, is_cluster) = (call.limits(), call.session.port == Port::Cluster);
    vec![
        ("appendonly", "no".into()),
        ("cluster-enabled", if is_cluster { "yes" } else { "no" }.into()),
        ("databases", if is_cluster { 1 } else { Space::DATABASES }.to_string()),
        ("maxclients", limits.connections.to_string()),
        ("maxmemory", call.worker.node.store.budget().limit().to_string()),
        ("maxmemory-policy", call.worker.node.settings.maxmemory_policy().into()),
        ("notify-keyspace-events", EVENTS.into()),
        ("proto-max-bulk-len", limits.value_bytes().to_string()),
        ("replica-read-only", "yes".into()),
        ("save", String::new()),
        ("slave-read-only", "yes".into()),
        ("slowlog-log-slower-than", slow_log::SLOW.as_micros().to_string()),
        ("slowlog-max-len", slow_log::ENTRIES.to_string()),
        ("timeout", "0".into()),
    ]
}

pub fn slowlog(call: &mut Call) -> Result<(), Error> {
    let log = &call.worker.node.slow_log;
    match (&*keyword(call.args.at(1)), call.args.len()) {
        (b"get", 2 | 3) => {
            let most = match call.args.get(2).map_or(Ok(10), integer) {
                Ok(most @ -1..) => most as usize,
                _ => return Err("ERR count should be greater than or equal to -1".into()),
            };
            call.need_for_reply(log.len().min(most) * slow_log::ENTRY_BYTES)?;
            log.write(most, &mut call.reply);
        }
        (b"len", 2) => call.reply.integer(log.len() as i64),
        (b"reset", 2) => {
            log.reset();
            call.reply.ok();
        }
        (known @ (b"len" | b"reset"), _) => {
            return Err(Error::arity(&format!("slowlog|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("SLOWLOG", call.args.at(1))),
    }
    Ok(())
}
