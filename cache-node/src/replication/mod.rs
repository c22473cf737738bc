//! Keeping replicas' copies current.
//!
//! The primary sends effects ([`ringcache_store::Effect`]), with two marks of its own between them.
//! An *offset* counts the bytes of effects since the stream began. A full sync walks the slots and
//! sends what it finds as puts, in their place among the changes that happen meanwhile, so it needs
//! no snapshot. The replica answers each heartbeat with its offset, as eight bytes.

mod backlog;
mod copy;
mod primary;
mod replica;

use std::time::Duration;

pub use backlog::Backlog;
pub use copy::CopyState;
pub use primary::feed;
pub use replica::follow;

const HEARTBEAT: u8 = 0x80;
/// Ends a full sync. The offset follows, as eight bytes.
const SYNCED: u8 = 0x81;
/// What a replica answers during a full sync.
const NO_OFFSET: u64 = u64::MAX;

const HEARTBEAT_EVERY: Duration = Duration::from_millis(100);
/// Either side gives up a link on which it has heard nothing for this long.
const SILENCE: Duration = Duration::from_secs(10);
