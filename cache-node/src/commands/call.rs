//! What a command is given, and how it fails.

use std::borrow::Cow;

use ringcache_protocol::resp::{Reply, parse_integer};
use ringcache_store::{Access, Item, Key, Lookahead, MAX_KEY_BYTES, Millis, OutOfMemory};

use crate::batch::Args;
use crate::execute::Stop;
use crate::limits::Limits;
use crate::node::Node;
use crate::routes::Routes;
use crate::session::Session;

/// How much of a client's own text an error repeats.
pub const QUOTED_BYTES: usize = 128;

pub struct Call<'a> {
    pub args: &'a Args<'a>,
    pub keys: &'a [Key<'a>],
    pub reply: Reply<'a>,
    pub store: &'a mut Access<'static>,
    pub session: &'a mut Session,
    pub node: &'a Node,
    pub routes: &'a Routes,
    /// What was reserved after an earlier run of this call returned [`Error::NeedRoom`].
    pub room_bytes: usize,
}

pub enum Error {
    /// The client's answer, beginning with its code.
    Reply(Cow<'static, str>),
    /// Nothing was changed. Evict for this many bytes, which needs the locks, and run it again.
    NeedRoom(usize),
    /// Nothing was changed.
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    ForOwner,
    ForBuffers,
}

impl Wait {
    /// The answer when the wait has been too long.
    pub fn error(self) -> &'static str {
        match self {
            Self::ForOwner => "CLUSTERDOWN no node serves this slot; the command was not run",
            Self::ForBuffers => "OOM clients' buffers are full; the command was not run",
        }
    }
}

impl Error {
    pub const SYNTAX: Self = Self::Reply(Cow::Borrowed("ERR syntax error"));

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    pub fn subcommand(command: &str, given: &[u8]) -> Self {
        format!("ERR unknown subcommand '{}'. Try {command} HELP.", quoted(given)).into()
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

impl<'a> Call<'a> {
    #[inline]
    pub fn key(&self) -> Key<'a> {
        self.keys[0]
    }

    /// Evicts so that `bytes` can be written. It may unlock, so it comes before any use of a key.
    #[inline]
    pub fn make_room_to_write(&mut self, bytes: usize) -> Result<(), Error> {
        // What is stored goes to the backlog too.
        Ok(self.store.make_room(self.room_bytes + 2 * bytes)?)
    }

    #[inline]
    pub fn put(&mut self, key: Key, value: &[u8], expiry: Option<Millis>) -> Result<(), Error> {
        check_key(key)?;
        Ok(self.store.put(key, Item { value, expiry })?)
    }

    /// Visits the command's keys in order, with all of them locked throughout.
    #[inline]
    pub fn for_each_key(
        &mut self,
        mut visit: impl FnMut(&mut Self, Key<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.store.lock_together(self.keys.iter().copied());
        let mut lookahead = Lookahead::default();
        for keys in self.keys.chunks(Lookahead::KEYS) {
            keys.iter().for_each(|key| lookahead.push(self.store, key.place()));
            lookahead.start(self.store);
            for &key in keys {
                lookahead.step();
                visit(self, key)?;
            }
        }
        Ok(())
    }

    /// Replies with the key's value, or null, and says whether it exists.
    #[inline(always)]
    pub fn reply_with_value(&mut self, key: Key) -> Result<bool, Error> {
        let len = self.reply_if_shorter(key, self.reply_room());
        self.need_for_reply(len.unwrap_or(0))?;
        Ok(len.is_some())
    }

    /// Like `reply_with_value`, but skips a value above `room`. Gives its length.
    #[inline(always)]
    pub fn reply_if_shorter(&mut self, key: Key, room: usize) -> Option<usize> {
        // The first run has counted the hit.
        let item = if self.room_bytes == 0 { self.store.get(key) } else { self.store.peek(key) };
        let value = item.map(|item| item.value);
        if value.is_none_or(|value| value.len() <= room) {
            self.reply.optional(value);
        }
        value.map(<[u8]>::len)
    }

    #[inline]
    pub fn reply_room(&self) -> usize {
        self.room_bytes.max(Access::UNRESERVED_BYTES)
    }

    /// Fails unless there is room for a reply of this size.
    #[inline]
    pub fn need_for_reply(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.reply_room() { Ok(()) } else { Err(self.lack_of_room(bytes)) }
    }

    #[cold]
    fn lack_of_room(&self, bytes: usize) -> Error {
        let (limits, buffers) = (&self.node.limits, &self.node.buffers);
        let growth = (self.reply.out.len() + bytes).saturating_sub(self.reply.out.capacity());
        if bytes > limits.reply_bytes {
            reply_too_large(limits).into()
        } else if growth > 0 && buffers.used() + growth > buffers.limit() {
            Error::Stop(Stop::Wait(Wait::ForBuffers))
        } else {
            Error::NeedRoom(bytes)
        }
    }
}

#[inline]
pub fn check_key(key: Key) -> Result<(), Error> {
    if key.bytes().len() <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(format!("ERR a key may have {MAX_KEY_BYTES} bytes").into())
}

#[inline]
pub fn integer(text: &[u8]) -> Result<i64, Error> {
    parse_integer(text).ok_or_else(|| "ERR value is not an integer or out of range".into())
}

pub fn quoted(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(QUOTED_BYTES)])
}

/// A word in lower case, for `match`. One that is too long for any keyword comes back empty.
#[inline]
pub fn keyword(text: &[u8]) -> arrayvec::ArrayVec<u8, 24> {
    let fits = text.len() <= 24;
    text.iter().take_while(|_| fits).map(u8::to_ascii_lowercase).collect()
}
