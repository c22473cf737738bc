//! The operator's copy of what the API server holds, kept by watches.

mod mirror;
mod scope;

use std::fmt::Debug;
use std::sync::Arc;

use futures_util::future::select_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

use self::mirror::Mirror;
use self::scope::Scope;
use crate::cluster::{Cluster, ID_LABEL};
use crate::crd::Manifest;
use crate::machine::Machine;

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
    pub manifests: Mirror<Manifest>,
    pub stateful_sets: Mirror<StatefulSet>,
    pub budgets: Mirror<PodDisruptionBudget>,
    pub network_policies: Mirror<NetworkPolicy>,
    pub services: Mirror<Service>,
    pub endpoints: Mirror<EndpointSlice>,
    pub pods: Mirror<Pod>,
    nodes: Mirror<Node>,
    ending_namespaces: Mirror<Namespace>,
    /// Marked whenever any of the above changes.
    pub changes: watch::Receiver<()>,
}

impl Watches {
    /// With no `namespaces`, watches all. Returns once any of them is listed, so that one which is
    /// gone or forbidden holds up no other.
    pub async fn start(client: &Client, namespaces: &[String], queue: &Queue) -> Self {
        let (changed, changes) = watch::channel(());
        let watches = Self {
            manifests: Mirror::default(),
            stateful_sets: Mirror::default(),
            budgets: Mirror::default(),
            network_policies: Mirror::default(),
            services: Mirror::default(),
            endpoints: Mirror::default(),
            pods: Mirror::default(),
            nodes: Mirror::default(),
            ending_namespaces: Mirror::default(),
            changes,
        };
        let all = Scope { client: client.clone(), queue: queue.clone(), changed, namespace: None };
        all.watch_unnamespaced(&watches).await;

        let within = |name: &String| Scope { namespace: Some(name.clone()), ..all.clone() };
        let scopes = match namespaces {
            [] => vec![all],
            names => names.iter().map(within).collect(),
        };
        let listings =
            scopes.into_iter().map(|it| tokio::spawn(it.watch_clusters(watches.clone())));
        let _ = select_all(listings).await;
        watches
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
