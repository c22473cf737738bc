//! Server-side apply that takes over nothing, and writes only when something changed.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::Store;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::cluster::Cluster;
use crate::error::Error;
use crate::watches::{self, Watched};

pub trait Child: Watched + Resource<Scope = NamespaceResourceScope> + Serialize {}

impl<K: Watched + Resource<Scope = NamespaceResourceScope> + Serialize> Child for K {}

/// For each child, a digest of what was last applied together with what came of it.
#[derive(Default)]
pub struct Applied(HashMap<String, u64>);

pub struct Applier<'a> {
    pub client: &'a Client,
    pub cluster: &'a Cluster,
    pub applied: &'a mut Applied,
}

impl Applier<'_> {
    /// Returns the object as the API server now has it.
    pub async fn apply<K: Child>(
        &mut self,
        store: &Store<K>,
        mut desired: K,
    ) -> Result<Arc<K>, Error> {
        let (name, title) = (desired.name_any(), title(&desired));
        let intent = format!("{desired:?}");
        let watched = watches::named(store, self.cluster, &name);
        let last = self.applied.0.get(&title).copied();
        if let Some(live) = watched.filter(|live| last == Some(digest(&intent, live.meta()))) {
            return Ok(live);
        }

        // The watch shows only what has our label, and so cannot say that a name is free.
        let api = self.api::<K>();
        let live = api.get_opt(&name).await.map_err(Error::api(format!("read {title}")))?;
        // A manager per cluster and no force, so that losing a race for the name is a conflict.
        let mut params = PatchParams::apply(&format!("ringcache-{}", self.cluster.name));
        if let Some(live) = live {
            self.cluster.must_own(&live)?;
            desired.meta_mut().uid = live.uid();
            params = params.force();
        }
        let result = api.patch(&name, &params, &Patch::Apply(&desired)).await;
        let result = result.map_err(Error::api(format!("apply {title}")))?;
        self.applied.0.insert(title, digest(&intent, result.meta()));
        Ok(Arc::new(result))
    }

    /// One that has gone needs none.
    pub async fn annotate<K: Child>(&self, child: &K, key: &str, value: &str) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        match self.api::<K>().patch(&child.name_any(), &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop).map_err(Error::api(format!("annotate {}", title(child)))),
        }
    }

    /// Says whether it was still there.
    pub async fn delete<K: Child>(&mut self, child: &K) -> Result<bool, Error> {
        self.delete_with(child, DeleteParams::default()).await
    }

    /// Of the cluster's own children, by their names.
    pub async fn delete_where<K: Child>(
        &mut self,
        store: &Store<K>,
        is_spare: impl Fn(String) -> bool,
    ) -> Result<(), Error> {
        for child in watches::children_of(store, self.cluster) {
            if self.cluster.owns(&*child) && is_spare(child.name_any()) {
                self.delete(&*child).await?;
            }
        }
        Ok(())
    }

    /// Does not wait for the kubelet to confirm.
    pub async fn delete_by_force<K: Child>(&mut self, child: &K) -> Result<bool, Error> {
        self.delete_with(child, DeleteParams::default().grace_period(0)).await
    }

    async fn delete_with<K: Child>(
        &mut self,
        child: &K,
        params: DeleteParams,
    ) -> Result<bool, Error> {
        let params =
            params.preconditions(Preconditions { uid: child.uid(), resource_version: None });
        self.applied.0.remove(&title(child));
        match self.api::<K>().delete(&child.name_any(), &params).await {
            // A conflict means that its successor has the name already.
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {
                Ok(false)
            }
            result => result.map(|_| true).map_err(Error::api(format!("delete {}", title(child)))),
        }
    }

    fn api<K: Child>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.cluster.namespace)
    }
}

fn title<K: Child>(child: &K) -> String {
    format!("{} {}", K::kind(&()), child.name_any())
}

fn digest(intent: &str, live: &ObjectMeta) -> u64 {
    // A generation ignores changes of status. Services have none.
    let version = if live.generation.is_none() { live.resource_version.as_ref() } else { None };
    let mut hasher = DefaultHasher::new();
    (intent, &live.uid, live.generation, version, &live.labels).hash(&mut hasher);
    hasher.finish()
}
