//! The keys and values of one node: memory, index, eviction and expiry. No sockets and no clock.
//!
//! ```text
//! Store ─▶ Partition (one lock; slot mod count)
//!            ├─ Index    slot ─▶ directory ─▶ table of 20 (tag, address)
//!            ├─ Log      items, back to back, in segments; one or two queues, oldest first
//!            ├─ Blobs    long strings and large collections' ropes, each with a stub in the log
//!            ├─ Watches  keys whose changes someone wants to know of
//!            └─ Journal  effects on their way to the replicas
//! ```
//!
//! All of it, and whatever else the node charges, counts against one [`Budget`].

mod access;
mod blobs;
mod budget;
mod editor;
mod effect;
mod geometry;
mod heap;
mod index;
mod item;
mod journal;
mod key;
mod label;
mod log;
mod lookahead;
mod memory;
pub mod packed;
mod partition;
mod policy;
mod reclaim;
mod replay;
mod rope;
mod space;
mod store;
mod tracking;
mod trash;
mod watches;
mod write;

pub use access::Access;
pub use budget::{Budget, Charge, OutOfMemory};
pub use editor::Editor;
pub use effect::{BadEffect, Effect, Recipe};
pub use item::{Item, MAX_KEY_BYTES, OwnedItem};
pub use journal::Subscriber;
pub use key::{Cursor, Guess, Hasher, Key, Name, Place};
pub use label::{Kind, Label};
pub use lookahead::Lookahead;
pub use memory::return_freed_heap_promptly;
pub use policy::Policy;
pub use replay::Replay;
pub use rope::{Entries, Rope};
pub use space::Space;
pub use store::{Config, Stats, Store};
pub use tracking::Reader;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

const SLOTS: usize = 16384;
