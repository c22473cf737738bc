//! How a command fails.

use std::borrow::Cow;

use ringcache_store::OutOfMemory;

use crate::execute::Stop;
use crate::limits::Limits;

/// How much of a client's own text an error repeats.
pub const QUOTED_BYTES: usize = 128;

pub enum Error {
    /// The client's answer, beginning with its code.
    Reply(Cow<'static, str>),
    /// Nothing was changed. Evict for this many bytes, which needs the locks, and run it again.
    NeedRoom(usize),
    /// Nothing was changed.
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "they read as a phrase")]
pub enum Wait {
    ForOwner,
    ForBuffers,
    ForKey,
}

impl Wait {
    /// The answer when the wait has been too long.
    pub fn error(self) -> &'static str {
        match self {
            Self::ForOwner => "CLUSTERDOWN no node serves this slot; the command was not run",
            Self::ForBuffers => "OOM clients' buffers are full; the command was not run",
            Self::ForKey => "TRYAGAIN other transactions hold these keys; the command was not run",
        }
    }
}

impl Error {
    pub const SYNTAX: Self = Self::Reply(Cow::Borrowed("ERR syntax error"));
    pub const WRONG_TYPE: Self = Self::Reply(Cow::Borrowed(
        "WRONGTYPE Operation against a key holding the wrong kind of value",
    ));
    pub const NO_KEY: Self = Self::Reply(Cow::Borrowed("ERR no such key"));

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    pub fn subcommand(command: &str, given: &[u8]) -> Self {
        if given.eq_ignore_ascii_case(b"help") {
            return format!("ERR docs/compatibility.md lists the subcommands of {command}").into();
        }
        format!("ERR unknown subcommand '{}'. Try {command} HELP.", quoted(given)).into()
    }

    /// For where the command cannot be tried again.
    pub fn into_message(self) -> Cow<'static, str> {
        match self {
            Self::Reply(message) => message,
            Self::Stop(Stop::Wait(reason)) => reason.error().into(),
            _ => "ERR this command cannot run within a transaction or a script".into(),
        }
    }
}

pub fn reply_too_large(limits: &Limits) -> String {
    format!("ERR the reply would pass the limit of {} bytes", limits.reply_bytes)
}

impl From<&'static str> for Error {
    fn from(message: &'static str) -> Self {
        Self::Reply(message.into())
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Reply(message.into())
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        "OOM command not allowed when used memory > 'maxmemory'.".into()
    }
}

pub fn quoted(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(QUOTED_BYTES)])
}
