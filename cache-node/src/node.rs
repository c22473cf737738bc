//! What all of a node's threads share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use rapidhash::v3::rapidhash_v3;
use ringcache_control::admin::{ChangeStatus, Holding, NodeStatus};
use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClusterId, Epoch, InvalidTopology, Slot, Topology};
use ringcache_store::{Budget, Config, Millis, OutOfMemory, Policy, Store};
use tokio::sync::{Semaphore, watch};

use crate::client::Clients;
use crate::clock::{copy_time, now};
use crate::commands::split_counters;
use crate::credentials::{Passwords, tls};
use crate::fencing::Fence;
use crate::hot_keys::HotKeys;
use crate::latency::Latencies;
use crate::limits::{Limits, REPLY_BATCH_BYTES};
use crate::process::resident_bytes;
use crate::pubsub::Hub;
use crate::replication::{Backlog, CopyState};
use crate::routes::Routes;
use crate::script::Sources;
use crate::sidecar::Upstream;
use crate::slow_log::SlowLog;
use crate::stats::{Counter, WorkerStats};
use crate::tracking::Trackers;
use crate::worker::WorkerHandle;

pub struct Settings {
    pub cluster: ClusterId,
    pub name: String,
    pub passwords: Option<Passwords>,
    /// Its memcached port needs no password.
    pub is_memcached_open: bool,
    /// For the clients' ports.
    pub tls: Option<tls::Server>,
    /// `None` for a node that runs alone.
    pub identity: Option<Identity>,
    /// Only this machine can reach it.
    pub is_on_loopback: bool,
    pub memory_bytes: usize,
    pub policy: Policy,
    /// Keys go to slots by their leading characters, which no cluster client can follow.
    pub is_ranged: bool,
    /// Only a sidecar has one.
    pub upstream: Option<Upstream>,
}

impl Settings {
    /// As Redis calls the nearest of its own, since clients check it against their list.
    pub fn maxmemory_policy(&self) -> &'static str {
        match self.policy {
            Policy::Lru => "allkeys-lru",
            Policy::S3Fifo => "allkeys-lfu",
        }
    }

    pub fn slot_of(&self) -> fn(&[u8]) -> u16 {
        match self.is_ranged {
            true => |key| Slot::of_leading(key).number(),
            false => |key| Slot::of_key(key).number(),
        }
    }
}

pub struct Node {
    pub settings: Settings,
    pub boot: BootId,
    pub started: Instant,
    pub limits: Limits,
    pub store: Store,
    /// The part of the store's budget that connections use.
    pub buffers: Arc<Budget>,
    pub clients: Clients,
    pub hub: Hub,
    pub trackers: Trackers,
    pub hot_keys: HotKeys,
    pub latencies: Latencies,
    pub counter_slots: [u16; split_counters::PARTS],
    pub scripts: Sources,
    pub slow_log: SlowLog,
    /// Before this time, no key is lent.
    pub lends_from: AtomicU64,
    /// When a delayed flush is due, or 0.
    pub flush_at: AtomicU64,
    /// How often clients have flushed it.
    pub flushes: AtomicU64,
    /// With buffers full, whoever holds this may still finish a request, so that all do in turn.
    pub right_of_way: Semaphore,
    pub backlog: Arc<Backlog>,
    pub copy: CopyState,
    pub fence: Fence,
    /// What the node should be. [`crate::role`] makes it so, and then publishes `routes`.
    pub orders: watch::Sender<Orders>,
    pub routes: watch::Sender<Routes>,
    /// The latest epoch that has taken full effect on every worker.
    pub acted_on: watch::Sender<Option<Epoch>>,
    pub workers: Vec<WorkerHandle>,
    /// Of items and index, a moment ago. The control thread must not wait for the store's locks.
    pub data_bytes: AtomicUsize,
    /// When a control loop last asked for the status.
    pub probed_at: Mutex<Instant>,
}

#[derive(Clone, Default)]
pub struct Orders {
    pub topology: Option<Arc<Topology>>,
    /// It has been asked to end, and serves on until it is relieved.
    pub leaving: bool,
    /// It serves no more, relieved or not.
    pub closing: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this node belongs to cluster {0}")]
    OtherCluster(ClusterId),
    #[error("this node already follows epoch {0}")]
    Older(Epoch),
    #[error(transparent)]
    Invalid(#[from] InvalidTopology),
}

impl Node {
    pub fn new(
        settings: Settings,
        fence: Fence,
        workers: Vec<WorkerHandle>,
    ) -> Result<Self, OutOfMemory> {
        let limits = Limits::new(settings.memory_bytes, workers.len(), settings.tls.is_some());
        let store = Store::new(Config {
            limit_bytes: limits.counted_bytes,
            workers: workers.len(),
            policy: settings.policy,
            // The same on every node, so that a `SCAN` cursor survives a failover.
            seed: rapidhash_v3(settings.cluster.0.as_bytes()),
            slot_of: settings.slot_of(),
            resident_bytes,
        })?;
        let buffers = store.budget().part(limits.buffer_bytes, limits.prepaid_buffer_bytes);
        let (boot, topology) = fence.with(|leases, _| (leases.boot(), leases.topology().cloned()));
        Ok(Self {
            boot,
            started: Instant::now(),
            clients: Clients::default(),
            hub: Hub::new(&buffers, &limits),
            trackers: Trackers::default(),
            hot_keys: HotKeys::new(store.budget()),
            latencies: Latencies::new(),
            counter_slots: split_counters::part_slots(settings.slot_of()),
            scripts: Sources::new(store.budget(), &limits),
            slow_log: SlowLog::default(),
            lends_from: AtomicU64::new(0),
            flush_at: AtomicU64::new(0),
            flushes: AtomicU64::new(0),
            buffers,
            backlog: Arc::new(Backlog::new(store.budget(), &limits)),
            copy: CopyState::default(),
            right_of_way: Semaphore::new(1),
            fence,
            orders: watch::Sender::new(Orders { topology, ..Orders::default() }),
            data_bytes: AtomicUsize::new(0),
            probed_at: Mutex::new(Instant::now()),
            acted_on: watch::Sender::default(),
            routes: watch::Sender::default(),
            settings,
            limits,
            store,
            workers,
        })
    }

    pub fn offer(&self, topology: Topology) -> Result<(), Refusal> {
        if topology.cluster != self.settings.cluster {
            return Err(Refusal::OtherCluster(self.settings.cluster.clone()));
        }
        topology.validate()?;
        let mut result = Ok(());
        self.orders.send_if_modified(|orders| match &orders.topology {
            Some(current) if current.epoch >= topology.epoch => {
                if **current != topology {
                    result = Err(Refusal::Older(current.epoch));
                }
                false
            }
            _ => {
                let topology = Arc::new(topology);
                self.fence.adopt(topology.clone());
                orders.topology = Some(topology);
                true
            }
        });
        result
    }

    pub fn status(&self) -> NodeStatus {
        // The epoch first: what is held may be ahead of it, but never behind.
        let epoch = *self.acted_on.borrow();
        let change = ChangeStatus {
            leaving: self.orders.borrow().leaving,
            data_bytes: self.data_bytes.load(Relaxed) as u64,
            memory_bytes: self.limits.memory_bytes as u64,
            following_ms: self.copy.following_ms(),
            import: self.copy.import(),
            imported: self.copy.received().imported,
            lagging: self.backlog.lagging(),
        };
        let original = self.backlog.offset().map(|offset| Holding::Original { offset });
        NodeStatus {
            cluster: self.settings.cluster.clone(),
            name: self.settings.name.clone(),
            boot: self.boot,
            epoch,
            holding: original.unwrap_or_else(|| self.copy.holding()),
            leases: self.fence.with(|leases, now| leases.status(now)),
            change,
            identity: self.settings.identity.as_ref().map_or(0, Identity::digest),
        }
    }

    /// Something has come that its duty may have been waiting for.
    pub fn review_duty(&self) {
        self.orders.send_modify(|_| {});
    }

    #[inline]
    pub fn is_sidecar(&self) -> bool {
        self.settings.upstream.is_some()
    }

    /// It is a primary, or could replace one. Disruption budgets go by this.
    pub fn is_ready(&self) -> bool {
        let routes = self.routes.borrow();
        if self.is_sidecar() {
            return routes.topology().is_some();
        }
        let is_guard = routes.source().is_some() && routes.is_in_good_standing(self.boot);
        routes.is_primary() || is_guard && self.copy.position().is_some()
    }

    /// How much in replies a connection may make before it sends them.
    #[inline]
    pub fn reply_batch_bytes(&self) -> usize {
        if self.buffers.is_exceeded() { 1 } else { REPLY_BATCH_BYTES }
    }

    /// A client that holds some and stalls is closed.
    pub fn are_buffers_scarce(&self) -> bool {
        self.buffers.used() > self.buffers.limit() / 2
    }

    /// Waiting has not kept them near their limit, so what would add to them is dropped.
    pub fn are_buffers_overrun(&self) -> bool {
        self.buffers.used() > self.buffers.limit() / 2 * 3
    }

    /// The sum of one counter over all workers.
    pub fn total(&self, counter: impl Fn(&WorkerStats) -> &Counter) -> u64 {
        self.workers.iter().map(|worker| counter(worker.stats).get()).sum()
    }

    /// The time by which the store judges expiry, apart from clients' commands.
    pub fn store_time(&self) -> Millis {
        let routes = self.routes.borrow();
        let shard = routes.home().filter(|_| routes.is_primary());
        let is_importing = |shard| routes.topology()?.move_of(shard).filter(|it| it.to == shard);
        if shard.is_some_and(|shard| is_importing(shard).is_none()) { now() } else { copy_time() }
    }
}
