//! Runs one control loop for each cluster. It reads the watches itself and never waits for the
//! reconciler, so that no failing or hanging apply can hold up a failover.

mod identity;
mod inputs;
mod routing;
mod topology_store;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use kube::runtime::reflector::ObjectRef;
use kube::{Client, Resource};
use parking_lot::Mutex;
use ringcache_control::{ClusterId, Driver, View};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::Instrument;

pub use self::topology_store::TopologyStore;
use crate::cluster::Cluster;
use crate::events;
use crate::monitoring::counters::{self, Tally};
use crate::watches::{Queue, Watches};

pub struct ControlLoops {
    client: Client,
    watches: Watches,
    queue: Queue,
    leads: watch::Receiver<bool>,
    running: Mutex<HashMap<ClusterId, Running>>,
}

struct Running {
    cluster: watch::Sender<Cluster>,
    view: Arc<OnceLock<watch::Receiver<View>>>,
    task: JoinHandle<()>,
    _tally: Tally,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl ControlLoops {
    pub fn new(
        client: Client,
        watches: Watches,
        queue: Queue,
        leads: watch::Receiver<bool>,
    ) -> Arc<Self> {
        Arc::new(Self { client, watches, queue, leads, running: Mutex::default() })
    }

    /// Not `informed` while the cluster's loop is starting.
    pub fn view(&self, id: &ClusterId) -> View {
        let running = self.running.lock();
        running.get(id).and_then(|it| Some(it.view.get()?.borrow().clone())).unwrap_or_default()
    }

    pub fn is_running(&self, id: &ClusterId) -> bool {
        self.running.lock().contains_key(id)
    }

    pub async fn run(self: Arc<Self>) {
        let (mut changes, mut leads) = (self.watches.changes.clone(), self.leads.clone());
        loop {
            self.match_manifests();
            tokio::select! {
                Ok(()) = changes.changed() => {}
                Ok(()) = leads.changed() => {}
                else => return,
            }
        }
    }

    fn match_manifests(self: &Arc<Self>) {
        // A loop would put back the topology that a foreground deletion is waiting to see gone.
        // And while there is one, a node that is asked to end waits for a successor.
        let manifests = self.watches.manifests.state_filter(|m| !self.watches.is_being_deleted(m));
        let mut running = self.running.lock();
        // A loop whose manifest no longer decodes goes on with the last spec that did.
        running.retain(|id, _| manifests.iter().any(|m| m.meta().uid.as_ref() == Some(&id.0)));
        for cluster in manifests.iter().filter_map(|manifest| Cluster::validate(manifest).ok()) {
            if let Some(running) = running.get(&cluster.id) {
                running.cluster.send_replace(cluster);
            } else {
                running.insert(cluster.id.clone(), self.start(cluster));
            }
        }
    }

    fn start(self: &Arc<Self>, cluster: Cluster) -> Running {
        let span = tracing::info_span!("control", cluster.namespace, cluster.name);
        let _tally = Tally::new(&cluster);
        let (cluster, updates) = watch::channel(cluster);
        let view = Arc::new(OnceLock::new());
        let task = tokio::spawn(self.clone().drive(updates, view.clone()).instrument(span));
        Running { cluster, view, task, _tally }
    }

    /// `updates` is marked on every change that the watches see, of a pod as much as of the spec.
    async fn drive(
        self: Arc<Self>,
        mut updates: watch::Receiver<Cluster>,
        view: Arc<OnceLock<watch::Receiver<View>>>,
    ) {
        let cluster = updates.borrow().clone();
        let identity = identity::first(&self.client, &cluster).await;
        let (inputs, receiver) =
            watch::channel(inputs::gather(&cluster, &self.watches, *self.leads.borrow()));
        let store = TopologyStore::new(&self.client, &cluster);
        let (driver, mut outputs) =
            Driver::new(cluster.id.clone(), identity.clone(), store, receiver);
        let renew = identity::follow(&self.client, &cluster, &identity, outputs.view.clone());

        let _ = view.set(outputs.view.clone());
        let (mut labelled_view, mut labelled_pods) = (outputs.view.clone(), updates.clone());
        let route = async {
            loop {
                let view = labelled_view.borrow_and_update().clone();
                if routing::relabel(&self.client, &cluster, &self.watches, &view).await {
                    tokio::select! {
                        Ok(()) = labelled_view.changed() => {}
                        Ok(()) = labelled_pods.changed() => {}
                        else => return,
                    }
                }
            }
        };
        let feed = async {
            while updates.changed().await.is_ok() {
                let cluster = updates.borrow_and_update().clone();
                let latest = inputs::gather(&cluster, &self.watches, *self.leads.borrow());
                if *inputs.borrow() != latest {
                    inputs.send_replace(latest);
                }
            }
        };
        let report = async {
            while outputs.view.changed().await.is_ok() {
                let _ = self.queue.send(ObjectRef::new(&cluster.name).within(&cluster.namespace));
            }
        };
        let announce = async {
            while let Some(event) = outputs.events.recv().await {
                counters::count(&cluster, &event);
                events::publish(&self.client, &cluster, &event).await;
            }
        };
        tokio::join!(driver.run(), feed, route, report, announce, renew);
    }
}

#[cfg(test)]
pub fn example_node(name: &str, role: ringcache_control::Role) -> ringcache_control::NodeView {
    ringcache_control::NodeView {
        name: name.into(),
        shard: ringcache_control::ShardId(0),
        role: Some(role),
        reachable: true,
        identity: Some(1),
        fenced: false,
        epoch: Some(ringcache_control::Epoch(1)),
    }
}
