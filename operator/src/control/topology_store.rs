//! Keeps a cluster's topology in a ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use ringcache_control::{Platform, StoreError, Stored, Version};

use crate::cluster::Cluster;
use crate::error::Error;

const KEY: &str = "topology.json";

pub struct TopologyStore {
    api: Api<ConfigMap>,
    cluster: Cluster,
}

impl TopologyStore {
    pub fn new(client: &Client, cluster: &Cluster) -> Self {
        Self { api: Api::namespaced(client.clone(), &cluster.namespace), cluster: cluster.clone() }
    }

    /// Fails if the name is another's, whose version the loop then never learns and cannot replace.
    pub async fn read(&self) -> Result<Option<ConfigMap>, Error> {
        let name = self.cluster.topology_name();
        let found = self.api.get_opt(&name).await;
        let found = found.map_err(Error::api(format!("read ConfigMap {name}")))?;
        found.map(|map| self.cluster.must_own(&map).map(|()| map)).transpose()
    }
}

impl Platform for TopologyStore {
    async fn load(&self) -> Result<Option<Stored>, StoreError> {
        let found = self.read().await.map_err(|error| StoreError::Unavailable(error.into()))?;
        Ok(found.map(|map| Stored {
            version: version(&map),
            document: map.data.and_then(|mut data| data.remove(KEY)).unwrap_or_default(),
        }))
    }

    async fn store(
        &self,
        document: String,
        replaces: Option<Version>,
    ) -> Result<Version, StoreError> {
        let mut map = ConfigMap {
            metadata: self.cluster.child_metadata(self.cluster.topology_name()),
            data: Some([(KEY.to_owned(), document)].into()),
            ..Default::default()
        };
        let params = PostParams::default();
        let written = match replaces {
            None => self.api.create(&params, &map).await,
            Some(Version(version)) => {
                map.metadata.resource_version = Some(version);
                self.api.replace(&map.name_any(), &params, &map).await
            }
        };
        match written {
            Ok(map) => Ok(version(&map)),
            Err(kube::Error::Api(status))
                if status.is_conflict() || status.is_already_exists() || status.is_not_found() =>
            {
                Err(StoreError::Conflict)
            }
            Err(error) => Err(StoreError::Unavailable(error.into())),
        }
    }
}

fn version(map: &ConfigMap) -> Version {
    Version(map.resource_version().unwrap_or_default())
}
