//! Copying keys to a replica, or to the target of a move. The two are one mechanism.
//!
//! The primary sends effects ([`ringcache_store::Effect`]), with marks of its own between them. An
//! *offset* counts the bytes of effects since the stream began. A full sync walks the slots and
//! sends what it finds as puts, in their place among the changes that happen meanwhile, so it needs
//! no snapshot. The reader answers each heartbeat with its offset, as eight bytes.

mod backlog;
mod copy;
mod feed;
mod import;
mod incoming;
mod replica;

use std::time::Duration;

pub use backlog::Backlog;
pub use copy::CopyState;
pub use feed::feed;
pub use import::import;
#[cfg(any(test, feature = "fuzzing"))]
pub use incoming::Incoming;
pub use replica::follow;
use serde::{Deserialize, Serialize};

const HEARTBEAT: u8 = 0x80;
/// Ends a full sync. The offset follows, as eight bytes.
const SYNCED: u8 = 0x81;
/// A move has ended in the primary's keys. Its id follows, as eight bytes. It counts as an effect.
const IMPORTED: u8 = 0x82;
/// The primary has stopped serving what this link carries, and has sent all of it.
const END: u8 = 0x83;
/// What a reader answers during a full sync.
const NO_OFFSET: u64 = u64::MAX;

const HEARTBEAT_EVERY: Duration = Duration::from_millis(100);
/// Either side gives up a link on which it has heard nothing for this long.
const SILENCE: Duration = Duration::from_secs(10);
const RECONNECT_AFTER: Duration = Duration::from_millis(20);

/// Names the stream of one primary, for as long as it has no gap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    stream: StreamId,
    offset: u64,
}

fn mark(kind: u8, number: u64) -> [u8; 9] {
    let mut mark = [kind; 9];
    mark[1..].copy_from_slice(&number.to_le_bytes());
    mark
}
