//! The operator's copy of what the API server holds, kept by one watch per kind.

use std::fmt::Debug;
use std::sync::Arc;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

use crate::cluster::{CLUSTER_LABEL, Cluster, ID_LABEL};
use crate::crd::Manifest;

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
    /// Marked whenever any of the above changes.
    pub changes: watch::Receiver<()>,
}

impl Watches {
    /// Returns when every kind has been listed: a pod that seems missing would be given up.
    pub async fn start(client: &Client, queue: &Queue) -> anyhow::Result<Self> {
        let (changed, changes) = watch::channel(());
        let starter = Starter { client, queue, changed };
        let (manifests, stateful_sets, budgets, services, endpoints, pods) = tokio::try_join!(
            starter.watch(watcher::Config::default(), |manifest: &Manifest| manifest
                .meta()
                .name
                .as_ref()),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
            starter.watch_children(),
        )?;
        Ok(Self { manifests, stateful_sets, budgets, services, endpoints, pods, changes })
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

struct Starter<'a> {
    client: &'a Client,
    queue: &'a Queue,
    changed: watch::Sender<()>,
}

impl Starter<'_> {
    async fn watch_children<K: Watched>(&self) -> anyhow::Result<Store<K>> {
        let labelled = watcher::Config::default().labels(CLUSTER_LABEL);
        self.watch(labelled, |child: &K| child.labels().get(CLUSTER_LABEL)).await
    }

    async fn watch<K: Watched>(
        &self,
        config: watcher::Config,
        cluster_name: fn(&K) -> Option<&String>,
    ) -> anyhow::Result<Store<K>> {
        let (store, writer) = reflector::store();
        let mut events = watcher(Api::<K>::all(self.client.clone()), config)
            .default_backoff()
            .modify(|object| object.meta_mut().managed_fields = None)
            .reflect(writer)
            .boxed();
        let (listed, queue, changed) = (store.clone(), self.queue.clone(), self.changed.clone());
        let enqueue = move |object: &K| {
            if let (Some(name), Some(namespace)) = (cluster_name(object), object.namespace()) {
                let _ = queue.send(ObjectRef::new(name).within(&namespace));
            }
        };
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                        enqueue(&object);
                    }
                    // The store shows a listing only when it is complete.
                    Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => continue,
                    Ok(watcher::Event::InitDone) => listed.state().iter().for_each(|o| enqueue(o)),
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
