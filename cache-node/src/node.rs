//! What all of a node's threads share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Instant, SystemTime};

use rapidhash::v3::rapidhash_v3;
use ringcache_control::admin::{Holding, NodeStatus};
use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClusterId, Epoch, InvalidTopology, Slot, Topology};
use ringcache_store::{Budget, Config, Millis, OutOfMemory, Store};
use tokio::sync::{Semaphore, watch};

use crate::fencing::Fence;
use crate::limits::{Limits, REPLY_BATCH_BYTES};
use crate::replication::{Backlog, CopyState};
use crate::routes::Routes;
use crate::stats::{Counter, WorkerStats};
use crate::worker::WorkerHandle;

pub struct Settings {
    pub cluster: ClusterId,
    pub name: String,
    pub password: Option<String>,
    /// `None` for a node that runs alone.
    pub identity: Option<Identity>,
    pub memory_bytes: usize,
}

pub struct Node {
    pub settings: Settings,
    pub boot: BootId,
    pub started: Instant,
    pub limits: Limits,
    pub store: Store,
    /// The part of the store's budget that connections use.
    pub buffers: Arc<Budget>,
    pub connections: AtomicUsize,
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
}

#[derive(Clone, Default)]
pub struct Orders {
    pub topology: Option<Arc<Topology>>,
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
        let limits = Limits::new(settings.memory_bytes, workers.len());
        let store = Store::new(Config {
            limit_bytes: limits.counted_bytes,
            workers: workers.len(),
            // The same on every node, so that a `SCAN` cursor survives a failover.
            seed: rapidhash_v3(settings.cluster.0.as_bytes()),
            slot_of: |key| Slot::of_key(key).number(),
        })?;
        let (boot, topology) = fence.with(|leases, _| (leases.boot(), leases.topology().cloned()));
        Ok(Self {
            boot,
            started: Instant::now(),
            buffers: store.budget().part(limits.buffer_bytes, limits.prepaid_buffer_bytes),
            connections: AtomicUsize::new(0),
            backlog: Arc::new(Backlog::new(store.budget(), &limits)),
            copy: CopyState::default(),
            right_of_way: Semaphore::new(1),
            fence,
            orders: watch::Sender::new(Orders { topology, closing: false }),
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
        let original = self.backlog.offset().map(|offset| Holding::Original { offset });
        NodeStatus {
            cluster: self.settings.cluster.clone(),
            name: self.settings.name.clone(),
            boot: self.boot,
            epoch,
            holding: original.unwrap_or_else(|| self.copy.holding()),
            leases: self.fence.with(|leases, now| leases.status(now)),
        }
    }

    /// It has a role, and the keys that go with it.
    pub fn is_ready(&self) -> bool {
        let routes = self.routes.borrow();
        let follows = |primary: BootId| self.copy.whole_offset(primary).is_some();
        routes.serves_any() || routes.source().is_some_and(|primary| follows(primary.boot))
    }

    /// How much in replies a connection may make before it sends them.
    #[inline]
    pub fn reply_batch_bytes(&self) -> usize {
        if self.buffers.is_exceeded() { 1 } else { REPLY_BATCH_BYTES }
    }

    /// The sum of one counter over all workers.
    pub fn total(&self, counter: impl Fn(&WorkerStats) -> &Counter) -> u64 {
        self.workers.iter().map(|worker| counter(worker.stats).get()).sum()
    }

    /// The time by which the store judges expiry. A replica runs late, so that it still has a key
    /// when the stream brings a longer life for it.
    pub fn store_time(&self) -> Millis {
        const REPLICA_GRACE_MS: Millis = 10_000;
        if self.routes.borrow().serves_any() {
            now()
        } else {
            now().saturating_sub(REPLICA_GRACE_MS)
        }
    }
}

#[inline]
pub fn now() -> Millis {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs() * 1000 + Millis::from(elapsed.subsec_millis())
}
