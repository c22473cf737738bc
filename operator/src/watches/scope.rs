//! Starts the watches of one namespace, or of all.

use std::collections::HashMap;

use futures_util::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::watch;

use super::{Mirror, Queue, Watched, Watches, enqueue, enqueue_all};
use crate::cluster::CLUSTER_LABEL;
use crate::crd::Manifest;
use crate::machine;

/// A watch resumes this often, which is how soon one on a dead connection is noticed.
const WATCH_SECONDS: u32 = 15;

/// Each method returns when what it watches has been listed.
#[derive(Clone)]
pub struct Scope {
    pub client: Client,
    pub queue: Queue,
    pub changed: watch::Sender<()>,
    pub namespace: Option<String>,
}

impl Scope {
    pub async fn watch_unnamespaced(&self, watches: &Watches) {
        let (queue, all, mut known) = (self.queue.clone(), watches.clone(), HashMap::new());
        // Most changes of a Node are heartbeats.
        let seen = move |node: &Node| {
            let now = all.machine(&node.name_any());
            let before = match &now {
                Some(machine) => known.insert(node.name_any(), machine.clone()),
                None => known.remove(&node.name_any()),
            };
            if before != now {
                enqueue_all(&queue, &all.manifests);
            }
        };
        let (nodes, namespaces) = (Api::all(self.client.clone()), Api::all(self.client.clone()));
        let ending = Config::default().fields("status.phase=Terminating");
        tokio::join!(
            self.watch(&watches.nodes, nodes, Config::default(), machine::trim, seen),
            self.watch(&watches.ending_namespaces, namespaces, ending, |_| {}, |_| {}),
        );
    }

    /// The manifests come last: a pod that seems missing would be given up.
    pub async fn watch_clusters(self, watches: Watches) {
        tokio::join!(
            self.watch_children(&watches.stateful_sets, |_| {}),
            self.watch_children(&watches.budgets, |_| {}),
            self.watch_children(&watches.network_policies, |_| {}),
            self.watch_children(&watches.services, |_| {}),
            self.watch_children(&watches.endpoints, |_| {}),
            self.watch_children(&watches.pods, trim_pod),
        );
        let queue = self.queue.clone();
        let seen = move |it: &Manifest| enqueue(&queue, it, it.meta().name.as_ref());
        self.watch(&watches.manifests, self.api(), Config::default(), |_| {}, seen).await;
    }

    async fn watch_children<K>(&self, mirror: &Mirror<K>, trim: fn(&mut K))
    where
        K: Watched + Resource<Scope = NamespaceResourceScope>,
    {
        let queue = self.queue.clone();
        let seen = move |it: &K| enqueue(&queue, it, it.labels().get(CLUSTER_LABEL));
        self.watch(mirror, self.api(), Config::default().labels(CLUSTER_LABEL), trim, seen).await;
    }

    async fn watch<K: Watched>(
        &self,
        mirror: &Mirror<K>,
        api: Api<K>,
        config: Config,
        trim: fn(&mut K),
        mut seen: impl FnMut(&K) + Send + 'static,
    ) {
        let events = watcher(api, config.timeout(WATCH_SECONDS)).default_backoff();
        let events = events.modify(move |object| {
            object.meta_mut().managed_fields = None;
            trim(object);
        });
        let changed = self.changed.clone();
        let seen = move |object: &K| {
            seen(object);
            changed.send_replace(());
        };
        mirror.follow(self.namespace.clone(), events.boxed(), seen).await;
    }

    fn api<K: Watched + Resource<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }
}

/// A pod's spec is most of its size, and only its machine is read.
fn trim_pod(pod: &mut Pod) {
    pod.spec = pod.spec.take().map(|it| PodSpec { node_name: it.node_name, ..Default::default() });
}
