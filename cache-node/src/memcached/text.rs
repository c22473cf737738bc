//! The classic text commands.

use ringcache_protocol::memcached::MAX_KEY_BYTES;
use ringcache_protocol::memcached::text::{parse_length, parse_number};
use ringcache_store::{Kind, Label};

use super::operations::{self, Count, Failure, Head, Mode, Write};
use super::stats;
use crate::batch::Args;
use crate::commands::{Call, Error, is_password};
use crate::execute::Stop;

pub const BAD_FORMAT: &str = "CLIENT_ERROR bad command line format";
pub const NOT_A_NUMBER: &str = "CLIENT_ERROR cannot increment or decrement non-numeric value";
const BAD_EXPIRY: &str = "CLIENT_ERROR invalid exptime argument";
const UNKNOWN: &str = "ERROR";

pub fn write_error(out: &mut Vec<u8>, request: Option<&Args>, message: &str) {
    let is_malformed =
        message.starts_with("ERR unknown command") || message.starts_with("ERR wrong number");
    let (prefix, text) = match message.split_once(' ') {
        _ if is_malformed => ("", UNKNOWN),
        Some(("CLIENT_ERROR" | "SERVER_ERROR", _)) | None => ("", message),
        Some(("NOAUTH", _)) => ("CLIENT_ERROR ", "unauthenticated"),
        Some(("ERR", text)) if text.starts_with("Protocol error") => ("CLIENT_ERROR ", text),
        Some(("ERR", text)) => ("SERVER_ERROR ", text),
        Some(_) => ("SERVER_ERROR ", message),
    };
    // A line with several keys has one answer, so a key that fails before the last is a miss.
    let is_not_last =
        |args: &Args| args.at(0).starts_with(b"g") && args.len() > 2 && args.last().is_empty();
    if text == UNKNOWN || !request.is_some_and(|args| is_quiet(args) || is_not_last(args)) {
        out.extend([prefix, text, "\r\n"].concat().as_bytes());
    }
}

#[inline]
fn is_quiet(args: &Args) -> bool {
    let after_line = match args.at(0) {
        b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas" => 1,
        b"delete" | b"incr" | b"decr" | b"touch" if args.len() > 2 => 0,
        b"flush_all" | b"verbosity" => 0,
        _ => return false,
    };
    args.len().checked_sub(1 + after_line).is_some_and(|last| args.at(last) == b"noreply")
}

#[inline]
fn answer(call: &mut Call, line: &[u8]) -> Result<(), Error> {
    if !is_quiet(call.args) {
        call.reply.out.extend_from_slice(line);
        call.reply.out.extend_from_slice(b"\r\n");
    }
    Ok(())
}

fn fail(call: &mut Call, failure: Failure) -> Result<(), Error> {
    match failure {
        Failure::NotStored => answer(call, b"NOT_STORED"),
        Failure::Exists => answer(call, b"EXISTS"),
        Failure::NotFound => answer(call, b"NOT_FOUND"),
        Failure::NotANumber => Err(NOT_A_NUMBER.into()),
    }
}

#[inline]
pub fn check_line(call: &Call, most_words: usize) -> Result<(), Error> {
    match (call.args.len() <= most_words, call.key().bytes().len()) {
        (true, 1..=MAX_KEY_BYTES) => Ok(()),
        (true, _) => Err(BAD_FORMAT.into()),
        (false, _) => Err(UNKNOWN.into()),
    }
}

#[inline]
pub fn push_number(out: &mut Vec<u8>, before: &[u8], number: impl itoa::Integer) {
    out.extend_from_slice(before);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
fn write_value(out: &mut Vec<u8>, key: &[u8], value: &[u8], label: Label, with_token: bool) {
    out.extend_from_slice(b"VALUE ");
    out.extend_from_slice(key);
    push_number(out, b" ", label.flags);
    push_number(out, b" ", value.len());
    if with_token {
        push_number(out, b" ", label.token);
    }
    [b"\r\n", value, b"\r\n"].iter().for_each(|part| out.extend_from_slice(part));
}

/// One key of a `get`, `gets`, `gat` or `gats`.
pub fn get(call: &mut Call, with_token: bool) -> Result<(), Error> {
    check_line(call, 4)?;
    let (key, room, now) = (call.key(), call.room(), call.store.now());
    let seconds = call.args.get(2).filter(|_| call.args.len() == 4);
    let seconds = seconds.map(|it| parse_number(it).ok_or(BAD_EXPIRY)).transpose()?;
    if !with_token && seconds.is_none() {
        if let Ok((Some(item), reply)) = call.read_into_reply(key, Kind::String) {
            let len = item.value.len();
            if len <= room {
                write_value(reply.out, key.bytes(), item.value, item.label, false);
            }
            call.need_for_reply(len)?;
        }
    } else if let Some((old, mut new)) = operations::open(call, true, with_token)? {
        new.expiry = seconds.map_or(old.expiry, |seconds| operations::expiry(seconds, now));
        operations::with_value(call, |out, value| {
            write_value(out, key.bytes(), value, new.label, with_token)
        });
        operations::update(call, old, new)?;
    }
    if !call.args.last().is_empty() {
        call.reply.out.extend_from_slice(b"END\r\n");
    }
    Ok(())
}

/// The request's value, whose length is the word at `at`.
#[inline]
pub fn value<'a>(call: &mut Call<'a>, at: usize, mode: Mode) -> Result<&'a [u8], Error> {
    let block = call.args.last();
    if let Some(value) = block.strip_suffix(b"\r\n") {
        return Ok(value);
    } else if !block.is_empty() {
        return Err("CLIENT_ERROR bad data chunk".into());
    }
    call.args.get(at).and_then(parse_length).ok_or(BAD_FORMAT)?;
    // The old value would otherwise pass for the current one.
    if let (Mode::Set, &[key]) = (mode, call.keys) {
        call.delete(key);
    }
    Err("SERVER_ERROR object too large for cache".into())
}

pub fn store(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let (mode, compares) = match args.at(0) {
        b"set" => (Mode::Set, false),
        b"add" => (Mode::Add, false),
        b"replace" => (Mode::Replace, false),
        b"append" => (Mode::Append, false),
        b"prepend" => (Mode::Prepend, false),
        _ => (Mode::Replace, true),
    };
    check_line(call, 7 + usize::from(compares))?;
    let flags = parse_number(args.at(2)).ok_or(BAD_FORMAT)?;
    let expiry = operations::expiry(parse_number(args.at(3)).ok_or(BAD_FORMAT)?, call.store.now());
    let compare = compares.then(|| parse_number(args.at(5)).ok_or(BAD_FORMAT)).transpose()?;
    let write =
        Write { mode, value: value(call, 4, mode)?, flags, expiry, compare, ..Write::default() };
    match operations::store(call, write)? {
        Ok(_) => answer(call, b"STORED"),
        Err(failure) => fail(call, failure),
    }
}

pub fn delete(call: &mut Call) -> Result<(), Error> {
    check_line(call, 4)?;
    // Old clients send a delay of zero.
    if !matches!(
        Vec::from_iter(call.args.from(2))[..],
        [] | [b"0" | b"noreply"] | [b"0", b"noreply"]
    ) {
        return Err("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]".into());
    }
    match operations::delete(call, None) {
        Ok(()) => answer(call, b"DELETED"),
        Err(failure) => fail(call, failure),
    }
}

pub fn count(call: &mut Call) -> Result<(), Error> {
    check_line(call, 4)?;
    let amount =
        parse_number(call.args.at(2)).ok_or("CLIENT_ERROR invalid numeric delta argument")?;
    match operations::count(
        call,
        Count { is_down: call.args.at(0) == b"decr", amount, ..Count::default() },
    )? {
        Ok((number, _)) => answer(call, itoa::Buffer::new().format(number).as_bytes()),
        Err(failure) => fail(call, failure),
    }
}

pub fn touch(call: &mut Call) -> Result<(), Error> {
    check_line(call, 4)?;
    let expiry =
        operations::expiry(parse_number(call.args.at(2)).ok_or(BAD_EXPIRY)?, call.store.now());
    let string = operations::head(call).filter(|it| it.label.kind == Kind::String);
    let Some(old) = string else { return fail(call, Failure::NotFound) };
    operations::update(call, old, Head { expiry, ..old })?;
    answer(call, b"TOUCHED")
}

pub fn flush_all(call: &mut Call) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(UNKNOWN.into());
    }
    let delay = call.args.get(1).filter(|&word| word != b"noreply");
    operations::flush(call, delay.map_or(Some(0), parse_number).ok_or(BAD_EXPIRY)?);
    answer(call, b"OK")
}

pub fn stats(call: &mut Call) -> Result<(), Error> {
    for (name, value) in
        stats::of_group(call, call.args.get(1).unwrap_or_default()).ok_or(UNKNOWN)?
    {
        answer(call, format!("STAT {name} {value}").as_bytes())?;
    }
    answer(call, b"END")
}

pub fn version(call: &mut Call) -> Result<(), Error> {
    answer(call, format!("VERSION {}", stats::VERSION).as_bytes())
}

/// No client sets the log's level.
pub fn verbosity(call: &mut Call) -> Result<(), Error> {
    if call.args.len() > 3 { Err(UNKNOWN.into()) } else { answer(call, b"OK") }
}

pub fn quit(_: &mut Call) -> Result<(), Error> {
    Err(Error::Stop(Stop::Close))
}

/// A `set` of any key before authentication, whose value is any name, a space and the password.
pub fn login(call: &mut Call) -> Result<(), Error> {
    if call.args.at(0) != b"set" {
        return Err(UNKNOWN.into());
    }
    let password = value(call, 4, Mode::Add)?.splitn(2, |&byte| byte == b' ').nth(1);
    if password.is_some_and(|it| is_password(call.worker.node, it)) {
        call.session.log_in();
        answer(call, b"STORED")
    } else {
        Err("CLIENT_ERROR authentication failure".into())
    }
}
