//! Nodes under the real control loop, where the test is the kubelet and says when the loop runs.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{
    Candidate, ClusterId, Driver, Inputs, Platform, Shard, ShardId, Spec, StoreError, Stored,
    Topology, Version, View,
};
use tokio::sync::watch;

use super::managed::CLUSTER_ID;
use super::{Cluster, Managed, block_on, wait_until};

pub struct Supervised {
    /// Shard by shard. The first of each starts as its primary.
    pub nodes: Vec<Managed>,
    cluster: Cluster,
    args: &'static [&'static str],
    inputs: watch::Sender<Inputs>,
    store: Store,
    control: Option<Control>,
}

/// The loop ends when this is dropped.
struct Control {
    view: watch::Receiver<View>,
    _alive: tokio::sync::oneshot::Sender<()>,
}

/// Every topology that was stored, and when.
#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<(Instant, Topology)>>>);

impl Supervised {
    /// Long enough that a busy machine causes no failover of its own.
    pub const CALM_MS: u64 = 2000;

    pub fn start(shards: u16, replicas: u16, timeout_ms: u64) -> Self {
        let mut cluster = Self::unformed(shards, replicas, timeout_ms, &[]);
        cluster.start_control();
        cluster.await_whole();
        cluster
    }

    pub fn unformed(shards: u16, replicas: u16, timeout_ms: u64, args: &'static [&str]) -> Self {
        let cluster = Cluster::new();
        let places = (0..shards).flat_map(|shard| (0..=replicas).map(move |nth| (shard, nth)));
        let start = |(shard, nth)| {
            let node = cluster.start(&format!("node-{shard}-{nth}"), args);
            let candidate = candidate(&node, (ShardId(shard), nth));
            (node, candidate)
        };
        let (nodes, candidates) = places.map(start).unzip();
        let failover_timeout = timeout_ms.try_into().unwrap();
        let spec = Spec { failover_timeout, ..Spec::new(shards, replicas) };
        let inputs = watch::Sender::new(Inputs::new(spec, candidates));
        Self { nodes, cluster, args, inputs, store: Store::default(), control: None }
    }

    pub fn start_control(&mut self) {
        self.control = Some(self.control_trusted_by(&self.cluster.authority));
    }

    /// Every probe of this loop fails, though nothing is wrong between the nodes.
    pub fn start_blind_control(&mut self) {
        self.control = Some(self.control_trusted_by(&Authority::generate().unwrap()));
    }

    pub fn stop_control(&mut self) {
        let Control { mut view, _alive: alive } = self.control.take().unwrap();
        drop(alive);
        block_on(async { while view.changed().await.is_ok() {} });
    }

    fn control_trusted_by(&self, authority: &Authority) -> Control {
        let identity = Identity::from_pem(&authority.issue_control().unwrap()).unwrap();
        let (id, inputs) = (ClusterId(CLUSTER_ID.into()), self.inputs.subscribe());
        let (driver, outputs) = Driver::new(id, identity, self.store.clone(), inputs);
        let (alive, dropped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            block_on(async {
                tokio::select! {
                    () = driver.run() => {}
                    _ = dropped => {}
                }
            });
        });
        Control { view: outputs.view, _alive: alive }
    }

    pub fn edit_candidate(&self, node: usize, edit: impl FnOnce(&mut Candidate)) {
        self.inputs.send_modify(|inputs| edit(&mut inputs.candidates[node]));
    }

    pub fn edit_spec(&self, edit: impl FnOnce(&mut Spec)) {
        self.inputs.send_modify(|inputs| edit(&mut inputs.spec));
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node].server.process.kill();
    }

    /// At new addresses, since another test may have taken the old ports.
    pub fn restart(&mut self, node: usize) {
        self.kill(node);
        self.nodes[node] = self.cluster.start(&self.nodes[node].member.name, self.args);
        self.edit_candidate(node, |it| *it = candidate(&self.nodes[node], (it.shard, it.ordinal)));
    }

    pub fn view(&self) -> View {
        self.control.as_ref().unwrap().view.borrow().clone()
    }

    pub fn commits(&self) -> Vec<(Instant, Topology)> {
        self.store.0.lock().unwrap().clone()
    }

    /// As it is stored.
    pub fn shard(&self, shard: usize) -> Shard {
        self.store.0.lock().unwrap().last().unwrap().1.shards[shard].clone()
    }

    pub fn is_primary(&self, node: usize) -> bool {
        let (commits, boot) = (self.store.0.lock().unwrap(), self.nodes[node].member.boot);
        commits.last().is_some_and(|(_, topology)| topology.led_by(boot).is_some())
    }

    /// Each of the present processes has its role, and each shard its guards.
    pub fn await_whole(&self) {
        wait_until("the cluster is whole", || {
            let (view, commits) = (self.view(), self.store.0.lock().unwrap());
            commits.last().is_some_and(|(_, stored)| {
                let is_member =
                    |node: &Managed| stored.members().any(|it| it.boot == node.member.boot);
                view.complete
                    && view.epoch == Some(stored.epoch)
                    && self.nodes.iter().all(is_member)
            })
        });
    }
}

fn candidate(node: &Managed, place: (ShardId, u16)) -> Candidate {
    let it = node.member.clone();
    Candidate::new(it.name, place, [it.admin, it.peer], it.client)
}

fn version(topology: &Topology) -> Version {
    Version(topology.epoch.to_string())
}

impl Platform for Store {
    async fn load(&self) -> Result<Option<Stored>, StoreError> {
        Ok(self.0.lock().unwrap().last().map(|(_, it)| Stored {
            document: serde_json::to_string(it).unwrap(),
            version: version(it),
        }))
    }

    async fn store(
        &self,
        document: String,
        replaces: Option<Version>,
    ) -> Result<Version, StoreError> {
        let mut commits = self.0.lock().unwrap();
        if commits.last().map(|(_, topology)| version(topology)) != replaces {
            return Err(StoreError::Conflict);
        }
        let (_, topology) =
            commits.push_mut((Instant::now(), serde_json::from_str(&document).unwrap()));
        println!("stored epoch {}: {:?}", topology.epoch, topology.shards);
        Ok(version(topology))
    }
}
