//! What the tests share.

mod client;
mod local;
mod managed;
mod model;
mod node;
mod process;
mod reply;
mod supervised;
mod valve;

use std::time::{Duration, Instant};

pub use client::Client;
pub(crate) use client::request;
pub use local::Local;
pub use managed::{Cluster, Managed, block_on};
pub use model::Model;
pub use node::{Node, Server};
pub use process::{Process, signal};
pub use reply::Reply;
pub use supervised::Supervised;
pub use valve::Valve;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
