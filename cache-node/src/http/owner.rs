//! HTTP's requests, as commands for the key's owner.
//!
//! Each has the key, `If-Match` and `If-None-Match`, which are empty if they were not sent. The
//! reply is a status, an entity tag and a body. A tag is a hash of the value, so it takes no room,
//! and is the same whichever protocol wrote the value and whichever node holds it.

use hyper::StatusCode;
use ringcache_protocol::resp::Reply;
use ringcache_store::{Hasher, Kind, Millis};

use crate::commands::{Call, Error, integer};

fn tag_by(hasher: Hasher, value: &[u8]) -> String {
    format!("\"{:016x}\"", hasher.hash(value))
}

fn answer(reply: &mut Reply, status: StatusCode, tag: &str, body: &[u8]) -> Result<(), Error> {
    reply.array(3);
    reply.integer(status.as_u16().into());
    reply.bulk(tag.as_bytes());
    reply.bulk(body);
    Ok(())
}

/// The status for a condition that fails. `if_present` is that for `If-None-Match`.
fn failed_condition(
    conditions: [&[u8]; 2],
    tag: Option<&str>,
    if_present: StatusCode,
) -> Option<StatusCode> {
    let lists = |header: &[u8], is_weak_enough: bool| {
        let mut given = header.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        tag.is_some_and(|tag| {
            given.any(|it| {
                it == b"*"
                    || it.strip_prefix(b"W/").filter(|_| is_weak_enough).unwrap_or(it)
                        == tag.as_bytes()
            })
        })
    };
    if !conditions[0].is_empty() && !lists(conditions[0], false) {
        return Some(StatusCode::PRECONDITION_FAILED);
    }
    lists(conditions[1], true).then_some(if_present)
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    let (conditions, room, hasher) =
        ([call.args.at(2), call.args.at(3)], call.room(), call.store.store().hasher());
    let (Some(item), reply) = call.read_into_reply(call.key(), Kind::String)? else {
        return answer(&mut call.reply, StatusCode::NOT_FOUND, "", &[]);
    };
    let len = item.value.len();
    if len > room {
        return call.need_for_reply(len);
    }
    let tag = tag_by(hasher, item.value);
    match failed_condition(conditions, Some(&tag), StatusCode::NOT_MODIFIED) {
        Some(status) => answer(reply, status, &tag, &[]),
        None => answer(reply, StatusCode::OK, &tag, item.value),
    }
}

/// Whether the key exists, unless a condition fails.
fn check_conditions(call: &mut Call) -> Result<Result<bool, StatusCode>, Error> {
    let (conditions, hasher) = ([call.args.at(2), call.args.at(3)], call.store.store().hasher());
    if conditions == [b""; 2] {
        return Ok(Ok(call.store.peek(call.key()).is_some()));
    }
    let tag = call.peek(call.key(), Kind::String)?.map(|item| tag_by(hasher, item.value));
    Ok(failed_condition(conditions, tag.as_deref(), StatusCode::PRECONDITION_FAILED)
        .map_or(Ok(tag.is_some()), Err))
}

/// After the conditions come the TTL in milliseconds, or 0, and the value.
pub fn put(call: &mut Call) -> Result<(), Error> {
    let existed = match check_conditions(call)? {
        Ok(existed) => existed,
        Err(status) => return answer(&mut call.reply, status, "", &[]),
    };
    let ttl = Millis::try_from(integer(call.args.at(4))?).map_err(|_| Error::SYNTAX)?;
    let value = call.args.at(5);
    call.put(call.key(), value, (ttl > 0).then(|| call.store.now() + ttl))?;
    let tag = tag_by(call.store.store().hasher(), value);
    answer(
        &mut call.reply,
        if existed { StatusCode::NO_CONTENT } else { StatusCode::CREATED },
        &tag,
        &[],
    )
}

pub fn delete(call: &mut Call) -> Result<(), Error> {
    let status = match check_conditions(call)? {
        Ok(_) if call.delete(call.key()) => StatusCode::NO_CONTENT,
        Ok(_) => StatusCode::NOT_FOUND,
        Err(status) => status,
    };
    answer(&mut call.reply, status, "", &[])
}
