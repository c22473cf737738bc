//! Running several commands, or one on several keys, as if nothing else ran meanwhile.
//!
//! | the keys | what happens |
//! | --- | --- |
//! | have one owner | it runs all of it at once: [`atomic`] |
//! | are only read | they are watched and read where they are, and read again if one has changed |
//! | each command's have one owner, and none is a script | they are locked, and each command runs where its keys are: [`in_place`] |
//! | otherwise | they are locked and fetched, and the changes are sent back: [`scratch`] |
//!
//! The node that the client reached is the [`coordinator`]. Locks are items, so they are replicated
//! and move with their slots, and a planned change in the middle does no harm.

mod atomic;
mod borrowed;
mod changes;
mod coordinator;
mod databases;
pub mod delegated;
mod in_place;
mod loan;
pub mod owner;
mod queue;
mod scratch;
mod shares;
mod survey;
mod watches;

use ringcache_protocol::resp::write_request;

use crate::batch::Args;

pub use atomic::{Atomic, atomically};
pub use coordinator::coordinate;
pub use queue::{Queue, discard, end, exec, give_up, multi, within_multi};
pub use scratch::Scratch;
pub use watches::{Watches, unwatch, watch};

#[derive(Clone, Copy)]
struct Job<'a> {
    /// RESP arrays, end to end.
    requests: &'a [u8],
    /// It does not run if one of these has changed.
    watches: &'a [u8],
    /// The reply is an array of the requests' replies. Otherwise there is one request.
    is_transaction: bool,
}

impl<'a> Job<'a> {
    /// As `node_atomic ("all" or nothing) watches requests`.
    fn write(self, out: &mut Vec<u8>) {
        let kind: &[u8] = if self.is_transaction { b"all" } else { b"" };
        write_request(out, [b"node_atomic", kind, self.watches, self.requests].into_iter());
    }

    fn read(args: &Args<'a>) -> Self {
        Self { is_transaction: !args.at(1).is_empty(), watches: args.at(2), requests: args.at(3) }
    }
}
