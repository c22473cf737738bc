//! Reads and writes a cluster's Secrets by name. None is watched or kept.

use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use crate::cluster::Cluster;
use crate::error::Error;

pub struct Secrets<'a> {
    api: Api<Secret>,
    cluster: &'a Cluster,
}

impl<'a> Secrets<'a> {
    pub fn new(client: &Client, cluster: &'a Cluster) -> Self {
        Self { api: Api::namespaced(client.clone(), &cluster.namespace), cluster }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Secret>, Error> {
        self.api.get_opt(name).await.map_err(Error::api(format!("read Secret {name}")))
    }

    /// One that the operator has made.
    pub async fn get_own(&self, name: &str) -> Result<Option<Secret>, Error> {
        let found = self.get(name).await?;
        found.map(|secret| self.cluster.must_own(&secret).map(|()| secret)).transpose()
    }

    /// Creates it, or replaces the version that was read. Not an apply, with which the second of two
    /// operators would overwrite the first one's value.
    pub async fn write(&self, secret: &Secret) -> Result<Secret, Error> {
        let (name, params) = (secret.name_any(), PostParams::default());
        let written = match secret.resource_version() {
            None => self.api.create(&params, secret).await,
            Some(_) => self.api.replace(&name, &params, secret).await,
        };
        written.map_err(Error::api(format!("write Secret {name}")))
    }
}
