//! The keys and values of one node: memory, index, eviction and expiry. No sockets and no clock.
//!
//! ```text
//! Store ─▶ Partition (one lock; slot mod count)
//!            ├─ Index    slot ─▶ directory ─▶ table of 20 (tag, address)
//!            ├─ Log      items, back to back, in segments; oldest first
//!            ├─ Blobs    values too large for a segment, each with a stub in the log
//!            └─ Journal  effects on their way to the replicas
//! ```
//!
//! All of it, and whatever else the node charges, counts against one [`Budget`].

mod access;
mod blobs;
mod budget;
mod effect;
mod geometry;
mod index;
mod item;
mod journal;
mod key;
mod log;

mod lookahead;
mod memory;
mod partition;
mod reclaim;
mod store;

pub use access::Access;
pub use budget::{Budget, Charge, OutOfMemory};
pub use effect::{BadEffect, Effect};
pub use item::{Item, MAX_KEY_BYTES};
pub use journal::Subscriber;
pub use key::{Cursor, Key, Place};

pub use lookahead::Lookahead;
pub use memory::return_freed_heap_promptly;
pub use store::{Config, Stats, Store};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

const SLOTS: usize = 16384;
