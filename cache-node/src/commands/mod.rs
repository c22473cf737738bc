//! The commands. They run on the store and write replies, and know nothing of sockets.

mod call;
mod cluster;
mod connection;
mod counters;
mod expiry;
mod glob;
mod info;
mod introspection;
mod keys;
mod scan;
mod strings;
mod table;
mod wait;

use std::sync::LazyLock;

pub use call::{Call, Error, Wait, reply_too_large};
pub use scan::Scan;
pub use table::{COMMANDS, COUNT};
pub use wait::Quorum;

use crate::batch::Args;

pub struct Command {
    /// In lower case.
    pub name: &'static str,
    /// As Redis counts: with the name, and negative for "at least".
    pub arity: i32,
    pub kind: Kind,
    pub scope: Scope,
    pub run: fn(&mut Call) -> Result<(), Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// Must not be sent again if its fate is unknown.
    Write,
    /// About the connection or the node.
    Meta,
    /// The same, and allowed before authentication.
    Greeting,
}

/// Where a command runs.
#[derive(Clone, Copy)]
pub enum Scope {
    /// On the node that the client reached.
    Node,
    /// On the owner of its first argument.
    Key,
    /// Every `step`th argument is a key. Over several shards it runs once per key.
    Keys { step: usize, merge: Merge },
    /// On every shard, or for the cluster port on the node's own.
    Shards(Merge),
    /// On the owner of the cursor's slot.
    Cursor,
}

/// How the replies of a command's parts become one. An error in any part is the reply.
#[derive(Clone, Copy)]
pub enum Merge {
    /// They are all alike.
    First,
    Sum,
    /// Arrays, end to end.
    Concatenate,
}

impl Command {
    #[inline]
    pub fn has_keys(&self) -> bool {
        matches!(self.scope, Scope::Key | Scope::Keys { .. })
    }

    /// Its position in [`COMMANDS`].
    #[inline]
    pub fn index(&self) -> usize {
        (std::ptr::from_ref(self).addr() - COMMANDS.as_ptr().addr()) / size_of::<Self>()
    }

    #[inline]
    fn takes(&self, words: usize) -> bool {
        let counted = match usize::try_from(self.arity) {
            Ok(exactly) => words == exactly,
            Err(_) => words >= self.arity.unsigned_abs() as usize,
        };
        counted
            && !matches!(self.scope, Scope::Keys { step, .. } if !(words - 1).is_multiple_of(step))
    }
}

const BUCKETS: usize = (COUNT * 8).next_power_of_two();

static BY_NAME: LazyLock<[Option<&Command>; BUCKETS]> = LazyLock::new(|| {
    let mut buckets = [None; BUCKETS];
    for command in &COMMANDS {
        let mut free = (bucket_of(command.name.as_bytes())..).map(|bucket| bucket % BUCKETS);
        let bucket = free.find(|&bucket| Option::is_none(&buckets[bucket]));
        buckets[bucket.expect("most buckets stay empty")] = Some(command);
    }
    buckets
});

#[inline]
fn bucket_of(name: &[u8]) -> usize {
    let lower = |byte: Option<&u8>| byte.map_or(0, |byte| usize::from(byte | 0x20));
    lower(name.first()) * 31 + lower(name.last()) * 7 + name.len() * 101
}

#[inline]
pub fn lookup(name: &[u8]) -> Option<&'static Command> {
    let buckets = &*BY_NAME;
    (bucket_of(name)..)
        .map_while(|bucket| buckets[bucket % BUCKETS])
        .find(|command| is_word(name, command.name))
}

/// Whether `given` is `word`, which is in lower case, in any case.
#[inline(always)]
fn is_word(given: &[u8], word: &str) -> bool {
    given.len() == word.len()
        && given.iter().zip(word.bytes()).all(|(a, b)| a.to_ascii_lowercase() == b)
}

/// The command, if the request is one that may run. Errors come in Redis's order and words.
#[inline(always)]
pub fn check(
    command: Option<&'static Command>,
    args: &Args,
    authenticated: bool,
) -> Result<&'static Command, Error> {
    match command {
        None => Err(unknown(args)),
        Some(command) if !command.takes(args.len()) => Err(Error::arity(command.name)),
        Some(command) if authenticated || command.kind == Kind::Greeting => Ok(command),
        Some(_) => Err("NOAUTH Authentication required.".into()),
    }
}

#[cold]
fn unknown(args: &Args) -> Error {
    let mut shown = String::new();
    for argument in args.from(1) {
        let room = call::QUOTED_BYTES.saturating_sub(shown.len());
        if room == 0 {
            break;
        }
        shown += &format!("'{}' ", call::quoted(&argument[..argument.len().min(room)]));
    }
    format!("ERR unknown command '{}', with args beginning with: {shown}", call::quoted(args.at(0)))
        .into()
}
