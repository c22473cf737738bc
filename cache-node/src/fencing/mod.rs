//! Keeps a primary from replying once another may have taken its place.
//!
//! The rules are in [`ringcache_control::lease`]. The control thread runs them, so that no lease
//! waits behind a client, and the workers read the outcome from one atomic, in [`gate`].

pub mod gate;
pub mod gossip;
mod pod_lock;
mod renewal;
mod watchdog;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use pod_lock::LockError;
use pod_lock::PodLock;
use ringcache_control::lease::Leases;
use ringcache_control::{BootId, ClusterId, FailoverTimeout, Topology};
use tokio::task::spawn_local;
use tracing::error;

use crate::node::Node;

pub struct Fence {
    origin: Instant,
    leases: Mutex<Leases>,
    lock: Option<PodLock>,
    /// [`Leases::serves_until`] in microseconds, or `u64::MAX` if no lease is needed.
    serves_until: AtomicU64,
    /// A worker hangs. The node then acts as if all of it did, so that it is replaced.
    is_stalled: AtomicBool,
}

impl Fence {
    pub fn new(boot: BootId, cluster: &ClusterId, lock: Option<&Path>) -> Result<Self, LockError> {
        let (lock, legacy) = lock.map(|path| PodLock::take(path, cluster)).transpose()?.unzip();
        let leases = Leases::new(boot, legacy.flatten());
        if let Some(lock) = &lock {
            lock.leave(&leases.legacy(Duration::ZERO))?;
        }
        Ok(Self {
            origin: Instant::now(),
            leases: Mutex::new(leases),
            lock,
            serves_until: AtomicU64::new(0),
            is_stalled: AtomicBool::new(false),
        })
    }

    /// Gives `act` the leases and the time, and tells the workers what comes of it.
    pub fn with<T>(&self, act: impl FnOnce(&mut Leases, Duration) -> T) -> T {
        let mut leases = self.leases.lock();
        let result = act(&mut leases, self.origin.elapsed());
        let until = leases.serves_until().as_micros();
        self.serves_until.store(until.try_into().unwrap_or(u64::MAX), Relaxed);
        result
    }

    pub fn adopt(&self, topology: Arc<Topology>) {
        self.with(|leases, now| {
            leases.adopt(topology, now);
            if let Some(Err(error)) = self.lock.as_ref().map(|it| it.leave(&leases.legacy(now))) {
                // A successor would grant by the old topology, to a primary that is deposed.
                error!(%error, "exiting");
                std::process::exit(1);
            }
        });
    }

    /// For how much longer it may reply as a primary, if it may. It reads the clock only if need be.
    #[inline]
    pub fn remaining(&self) -> Option<Duration> {
        match self.serves_until.load(Relaxed) {
            0 => None,
            u64::MAX => Some(Duration::MAX),
            until => Duration::from_micros(until).checked_sub(self.origin.elapsed()),
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(Relaxed)
    }

    pub fn timeout(&self) -> FailoverTimeout {
        self.leases.lock().topology().map(|it| it.failover_timeout).unwrap_or_default()
    }
}

/// Call it on the control thread of a node in a cluster.
pub fn start(node: &'static Node) {
    spawn_local(renewal::run(node));
    spawn_local(gossip::run(node));
    spawn_local(watchdog::run(node));
}
