//! What the tests share.

mod client;
mod local;
mod managed;
mod model;
mod node;
mod peak;
mod process;
mod reply;
mod sidecar;
mod supervised;
mod valve;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use client::Client;
pub(crate) use client::request;
pub use local::Local;
pub use managed::{Cluster, Managed, block_on};
pub use model::Model;
pub use node::{Node, Server, announced};
pub use peak::{assert_peak_of_a_release_within, assert_peak_within};
pub use process::{Process, signal};
pub use reply::Reply;
pub use sidecar::Sidecar;
pub use supervised::Supervised;
pub use valve::Valve;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats each task on a thread of its own, for as long as `change` takes.
pub fn throughout<T: FnMut() + Send>(tasks: impl IntoIterator<Item = T>, change: impl FnOnce()) {
    /// Also when `change` panics.
    struct Stop<'a>(&'a AtomicBool);

    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for mut task in tasks {
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    task();
                }
                task();
            });
        }
        let _stop = Stop(is_over);
        change();
    });
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
