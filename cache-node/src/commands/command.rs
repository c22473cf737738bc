//! What the table says of each command.

use ringcache_protocol::resp::parse_integer;

use super::{COMMANDS, Call, Error};
use crate::batch::Args;

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case.
    pub name: &'static str,
    /// As Redis counts: with the name, and negative for "at least".
    pub arity: i32,
    pub kind: Kind,
    pub scope: Scope,
    pub audience: Audience,
    pub reading: Reading,
    /// Its time can grow with the data, so it is timed for the slow log.
    pub is_slow: bool,
    /// Its heading in the manual.
    pub family: &'static str,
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

/// What else may answer a command than its own run on its keys' owner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Another's reply to the same request, or a replica.
    Stable,
    /// Only a replica, since the reply goes by the time or by chance.
    Varying,
    /// Only another's reply, since it may give the item a CAS token.
    Stamping,
    /// Nothing.
    Exact,
}

impl Reading {
    #[inline]
    pub fn may_be_shared(self) -> bool {
        matches!(self, Self::Stable | Self::Stamping)
    }

    #[inline]
    pub fn may_use_copy(self) -> bool {
        matches!(self, Self::Stable | Self::Varying)
    }
}

/// Who may send a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// RESP clients, and their scripts.
    Everyone,
    Clients,
    Nodes,
    Text,
    Binary,
}

/// Where a command runs. Each request matches on it several times, so it has a tag of its own.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Scope {
    /// On the node that the client reached.
    Node,
    /// The same, but a sidecar passes it to a node.
    Member,
    /// On the owner of its first argument.
    Key,
    /// Every `step`th argument is a key. Over several shards it runs once per key.
    Keys { step: usize, merge: Merge },
    /// It needs its keys in one place, and borrows them if they are not.
    Together(Positions),
    /// The same, and it may find that it needs more.
    Script,
    /// On the owners of all its arguments, with an answer that stays in the session.
    Watch,
    /// It holds other commands, and runs where their keys are.
    Transaction,
    /// On every shard, or for the cluster port on the node's own.
    Shards(Merge),
    /// On the owner of the cursor's slot.
    Cursor,
    /// It is about a split counter, and `each` runs in its place: on one part, or with `merge` on all.
    Parts { each: &'static str, merge: Option<Merge> },
}

#[derive(Clone, Copy)]
pub enum Positions {
    /// `last` is negative to count from the end.
    Range { first: usize, last: isize, step: usize },
    /// The word at `at` says how many keys follow it. A destination comes before it.
    Counted { at: usize, has_destination: bool },
}

/// How the replies of a command's parts become one. An error in any part is the reply.
#[derive(Clone, Copy)]
pub enum Merge {
    /// They are all alike.
    First,
    Sum,
    Greatest,
    /// Arrays, end to end.
    Concatenate,
    /// One that is not null, at random.
    Any,
}

impl Command {
    #[inline]
    pub fn starts_with_key(&self) -> bool {
        matches!(self.scope, Scope::Key | Scope::Keys { .. })
    }

    /// The word that is likely to be a key, and worth fetching from memory early.
    #[inline(always)]
    pub fn first_key(&self) -> Option<usize> {
        match self.scope {
            Scope::Key | Scope::Keys { .. } => Some(1),
            Scope::Together(Positions::Range { first, .. }) => Some(first),
            Scope::Script => Some(3),
            _ => None,
        }
    }

    /// It starts with a key, and the request has no other.
    #[inline(always)]
    pub fn has_one_key(&self, args: &Args) -> bool {
        match self.scope {
            Scope::Keys { step, .. } => args.len() == 1 + step,
            scope => matches!(scope, Scope::Key),
        }
    }

    /// One that is slow only for having many keys is not timed with one.
    #[inline(always)]
    pub fn is_timed(&self, args: &Args) -> bool {
        self.is_slow && !matches!(self.scope, Scope::Keys { step, .. } if args.len() == 1 + step)
    }

    #[inline]
    pub fn positions(&self) -> Option<Positions> {
        match self.scope {
            Scope::Key | Scope::Parts { .. } => {
                Some(Positions::Range { first: 1, last: 1, step: 1 })
            }
            Scope::Keys { step, .. } => Some(Positions::Range { first: 1, last: -1, step }),
            Scope::Watch => Some(Positions::Range { first: 1, last: -1, step: 1 }),
            Scope::Together(positions) => Some(positions),
            Scope::Script => Some(Positions::Counted { at: 2, has_destination: false }),
            Scope::Node | Scope::Member | Scope::Transaction | Scope::Shards(_) | Scope::Cursor => {
                None
            }
        }
    }

    /// Empty if the request's count of keys is wrong: the command then says so.
    #[inline]
    pub fn key_positions(&self, args: &Args) -> impl Iterator<Item = usize> + Clone + use<> {
        let (destination, range, step) = match self.positions() {
            None => (None, 0..0, 1),
            Some(Positions::Range { first, last, step }) => {
                let end = usize::try_from(last).map_or(args.len(), |last| last + 1);
                (None, first..end.min(args.len()), step)
            }
            Some(Positions::Counted { at, has_destination }) => {
                let count = parse_integer(args.at(at)).and_then(|it| usize::try_from(it).ok());
                let count = count.filter(|&count| count < args.len() - at).unwrap_or(0);
                ((has_destination && count > 0).then_some(1), at + 1..at + 1 + count, 1)
            }
        };
        destination.into_iter().chain(range.step_by(step))
    }

    /// Its position in [`COMMANDS`].
    #[inline]
    pub fn index(&self) -> usize {
        (std::ptr::from_ref(self).addr() - COMMANDS.as_ptr().addr()) / size_of::<Self>()
    }

    /// It watches, locks or fetches keys for another command, or is another node's that names no key.
    pub fn is_preparation(&self) -> bool {
        self.audience == Audience::Nodes
            && self.reading == Reading::Exact
            && !self.starts_with_key()
    }

    pub fn is_for_resp_clients(&self) -> bool {
        matches!(self.audience, Audience::Everyone | Audience::Clients)
    }

    #[inline]
    pub fn takes(&self, words: usize) -> bool {
        let counted = match usize::try_from(self.arity) {
            Ok(exactly) => words == exactly,
            Err(_) => words >= self.arity.unsigned_abs() as usize,
        };
        counted
            && !matches!(self.scope, Scope::Keys { step, .. } if !(words - 1).is_multiple_of(step))
    }
}
