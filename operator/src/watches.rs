//! The operator's copy of what the API server holds, kept by one watch per kind.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

use crate::cluster::{CLUSTER_LABEL, Cluster, ID_LABEL};
use crate::crd::Manifest;
use crate::machine::{self, Machine};

/// A watch resumes this often, which is how soon one on a dead connection is noticed.
const WATCH_SECONDS: u32 = 15;

/// Asks for a cluster to be reconciled. The receiver drains it at once, and merges repeats.
pub type Queue = mpsc::UnboundedSender<ObjectRef<Manifest>>;

pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Watched for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

#[derive(Clone)]
pub struct Watches {
    pub manifests: Store<Manifest>,
    pub stateful_sets: Store<StatefulSet>,
    pub budgets: Store<PodDisruptionBudget>,
    pub services: Store<Service>,
    pub endpoints: Store<EndpointSlice>,
    pub pods: Store<Pod>,
    nodes: Store<Node>,
    ending_namespaces: Store<Namespace>,
    /// Marked whenever any of the above changes.
    pub changes: watch::Receiver<()>,
}

impl Watches {
    /// Returns when every kind has been listed: a pod that seems missing would be given up.
    pub async fn start(client: &Client, queue: &Queue) -> anyhow::Result<Self> {
        let (changed, changes) = watch::channel(());
        let starter = Starter { client, queue, changed };
        let manifests = starter.watch_manifests().await?;
        let ending = watcher::Config::default().fields("status.phase=Terminating");
        let (ending_namespaces, nodes, stateful_sets, budgets, services, endpoints, pods) = tokio::try_join!(
            starter.watch(ending, |_| {}, |_, _| {}),
            starter.watch_nodes(manifests.clone()),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
        )?;
        Ok(Self {
            manifests,
            stateful_sets,
            budgets,
            services,
            endpoints,
            pods,
            nodes,
            ending_namespaces,
            changes,
        })
    }

    /// A namespace's pods are deleted first, and the manifest only once they have gone.
    pub fn is_being_deleted(&self, manifest: &Manifest) -> bool {
        let namespace = ObjectRef::new(&manifest.namespace().unwrap_or_default());
        manifest.meta().deletion_timestamp.is_some()
            || self.ending_namespaces.get(&namespace).is_some()
    }

    pub fn machine(&self, name: &str) -> Option<Machine> {
        self.nodes.get(&ObjectRef::new(name)).map(|node| Machine::from(&*node))
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.nodes.state().iter().map(|node| Machine::from(&**node)).collect()
    }
}

pub fn children_of<K: Watched>(store: &Store<K>, cluster: &Cluster) -> Vec<Arc<K>> {
    store.state_filter(|object| {
        object.labels().get(ID_LABEL) == Some(&cluster.id.0)
            && object.meta().namespace.as_ref() == Some(&cluster.namespace)
    })
}

pub fn named<K: Watched>(store: &Store<K>, cluster: &Cluster, name: &str) -> Option<Arc<K>> {
    store.get(&ObjectRef::new(name).within(&cluster.namespace))
}

fn enqueue(queue: &Queue, object: &impl Resource, cluster_name: Option<&String>) {
    if let (Some(name), Some(namespace)) = (cluster_name, &object.meta().namespace) {
        let _ = queue.send(ObjectRef::new(name).within(namespace));
    }
}

pub fn enqueue_all(queue: &Queue, manifests: &Store<Manifest>) {
    manifests.state().iter().for_each(|it| enqueue(queue, &**it, it.meta().name.as_ref()));
}

struct Starter<'a> {
    client: &'a Client,
    queue: &'a Queue,
    changed: watch::Sender<()>,
}

impl Starter<'_> {
    async fn watch_manifests(&self) -> anyhow::Result<Store<Manifest>> {
        let queue = self.queue.clone();
        let seen = move |_: &_, it: &Manifest| enqueue(&queue, it, it.meta().name.as_ref());
        self.watch(watcher::Config::default(), |_| {}, seen).await
    }

    async fn watch_children<K: Watched>(&self) -> anyhow::Result<Store<K>> {
        let queue = self.queue.clone();
        let seen = move |_: &_, it: &K| enqueue(&queue, it, it.labels().get(CLUSTER_LABEL));
        self.watch(watcher::Config::default().labels(CLUSTER_LABEL), |_| {}, seen).await
    }

    async fn watch_nodes(&self, manifests: Store<Manifest>) -> anyhow::Result<Store<Node>> {
        let (queue, mut known) = (self.queue.clone(), HashMap::new());
        // Most changes of a Node are heartbeats.
        let seen = move |nodes: &Store<Node>, node: &Node| {
            let now = nodes.get(&ObjectRef::from_obj(node)).map(|node| Machine::from(&*node));
            let before = match &now {
                Some(machine) => known.insert(node.name_any(), machine.clone()),
                None => known.remove(&node.name_any()),
            };
            if before != now {
                enqueue_all(&queue, &manifests);
            }
        };
        self.watch(watcher::Config::default(), machine::trim, seen).await
    }

    async fn watch<K: Watched>(
        &self,
        config: watcher::Config,
        trim: fn(&mut K),
        mut seen: impl FnMut(&Store<K>, &K) + Send + 'static,
    ) -> anyhow::Result<Store<K>> {
        let (store, writer) = reflector::store();
        let mut events = watcher(Api::<K>::all(self.client.clone()), config.timeout(WATCH_SECONDS))
            .default_backoff()
            .modify(move |object| {
                object.meta_mut().managed_fields = None;
                trim(object);
            })
            .reflect(writer)
            .boxed();
        let (listed, changed) = (store.clone(), self.changed.clone());
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                        seen(&listed, &object);
                    }
                    // The store shows a listing only when it is complete.
                    Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => continue,
                    Ok(watcher::Event::InitDone) => {
                        listed.state().iter().for_each(|object| seen(&listed, object));
                    }
                    Err(error) => {
                        tracing::warn!(kind = %K::kind(&()), %error, "watch failed; retrying");
                        continue;
                    }
                }
                changed.send_replace(());
            }
        });
        store.wait_until_ready().await?;
        Ok(store)
    }
}
