//! A cache node, and a whole cluster of them on one machine.
//!
//! ```text
//! client ─▶ client::connection ─▶ fencing::gate ─▶ execute ─▶ commands ─▶ store ─▶ replication ─▶ replicas
//!                    └─▶ forward ─▶ peer link ─▶ the owner's gate
//! control loop ─▶ http::admin ─▶ role ─▶ Routes, read by every worker
//! ```

mod batch;
mod buffer;
mod cgroup;
mod cli;
mod client;
mod clock;
mod collection;
mod commands;
mod credentials;
mod execute;
mod fencing;
mod forward;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod hot_keys;
mod housekeeping;
mod http;
mod latency;
mod leave;
mod limits;
mod listen;
mod listeners;
mod local;
mod mailbox;
mod memcached;
mod node;
mod options;
mod outlet;
mod peer;
mod process;
mod protocol;
mod pubsub;
mod replication;
mod role;
mod routes;
mod script;
mod serve;
mod session;
mod sidecar;
mod slow_log;
mod stats;
mod sweep;
mod tracking;
mod transaction;
mod worker;
mod written;

pub use cli::run;
