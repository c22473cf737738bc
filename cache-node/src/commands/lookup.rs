//! From a request's first word to its command.

use std::sync::LazyLock;

use super::error::{QUOTED_BYTES, quoted};
use super::{Audience, COMMANDS, COUNT, Command, Error, Kind, is_word, unsupported};
use crate::batch::Args;
use crate::memcached;
use crate::protocol::Protocol;
use crate::session::Session;

const BUCKETS: usize = (COUNT * 8).next_power_of_two();
/// Sets memcached's commands apart in metrics, and is not sent.
pub const TEXT_PREFIX: &str = "memcached_";

type Buckets = [Option<(&'static str, &'static Command)>; BUCKETS];

/// For RESP, and for memcached's text protocol.
static BY_NAME: LazyLock<[Buckets; 2]> = LazyLock::new(|| {
    let mut tables = [[None; BUCKETS]; 2];
    for command in COMMANDS.iter().filter(|command| command.audience != Audience::Binary) {
        let buckets: &mut Buckets = &mut tables[usize::from(command.audience == Audience::Text)];
        let name = command.name.trim_start_matches(TEXT_PREFIX);
        let mut free = (bucket_of(name.as_bytes())..).map(|bucket| bucket % BUCKETS);
        let bucket = free.find(|&bucket| buckets[bucket].is_none());
        buckets[bucket.expect("most buckets stay empty")] = Some((name, command));
    }
    tables
});

static BY_OPCODE: LazyLock<[Option<&Command>; 256]> = LazyLock::new(|| {
    std::array::from_fn(|opcode| {
        let name = memcached::binary::command_name(opcode as u8)?;
        COMMANDS.iter().find(|command| command.name == name)
    })
});

#[inline]
fn bucket_of(name: &[u8]) -> usize {
    let lower = |byte: Option<&u8>| byte.map_or(0, |byte| usize::from(byte | 0x20));
    lower(name.first()) * 31 + lower(name.get(1)) * 211 + lower(name.last()) * 7 + name.len() * 101
}

#[inline]
pub fn lookup(protocol: Protocol, word: &[u8]) -> Option<&'static Command> {
    if protocol == Protocol::Binary {
        return BY_OPCODE[usize::from(*word.get(1)?)];
    }
    let buckets = &BY_NAME[usize::from(protocol == Protocol::Text)];
    let (name, command) = (bucket_of(word)..)
        .map_while(|bucket| buckets[bucket % BUCKETS])
        .find(|(name, _)| is_word(word, name))?;
    (protocol == Protocol::Resp || name.as_bytes() == word).then_some(command)
}

/// The command, if the request is one that may run. Errors come in Redis's order and words.
#[inline(always)]
pub fn check(
    command: Option<&'static Command>,
    args: &Args,
    session: &Session,
) -> Result<&'static Command, Error> {
    let command = well_formed(command, args, session.is_internal)?;
    if session.authenticated || command.kind == Kind::Greeting {
        return Ok(command);
    }
    // That is how memcached's text protocol logs in.
    match (command.name, lookup(Protocol::Text, b"login")) {
        ("memcached_set", Some(login)) => Ok(login),
        _ => Err("NOAUTH Authentication required.".into()),
    }
}

/// For a request of a transaction or a script.
pub fn check_nested(args: &Args) -> Result<&'static Command, Error> {
    well_formed(lookup(Protocol::Resp, args.at(0)), args, false)
}

#[inline(always)]
fn well_formed(
    command: Option<&'static Command>,
    args: &Args,
    is_internal: bool,
) -> Result<&'static Command, Error> {
    match command.filter(|command| is_internal || command.audience != Audience::Nodes) {
        None => Err(unknown(args)),
        Some(command) if !command.takes(args.len()) => Err(Error::arity(command.name)),
        Some(command) => Ok(command),
    }
}

#[cold]
fn unknown(args: &Args) -> Error {
    let name = quoted(args.at(0));
    if let Some(family) = unsupported::family_of(args.at(0)) {
        return format!("ERR unknown command '{name}': ringcache has no {family}").into();
    }
    let mut shown = String::new();
    for argument in args.from(1) {
        let room = QUOTED_BYTES.saturating_sub(shown.len());
        if room == 0 {
            break;
        }
        shown += &format!("'{}' ", quoted(&argument[..argument.len().min(room)]));
    }
    format!("ERR unknown command '{name}', with args beginning with: {shown}").into()
}
