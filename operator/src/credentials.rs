//! Generates a cluster's password and certificates, once.

use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use ringcache_control::tls::Authority;

use crate::children::secret::{self, AUTHORITY_KEY, IDENTITY_KEY, PASSWORD_KEY};
use crate::cluster::Cluster;
use crate::error::Error;

pub struct Credentials<'a> {
    api: Api<Secret>,
    cluster: &'a Cluster,
}

impl<'a> Credentials<'a> {
    pub fn new(client: &Client, cluster: &'a Cluster) -> Self {
        Self { api: Api::namespaced(client.clone(), &cluster.namespace), cluster }
    }

    /// With `nodes_exist`, a missing password or authority is an error: a new one would split the
    /// cluster into the nodes that have it and those that do not.
    pub async fn ensure(&self, nodes_exist: bool) -> Result<(), Error> {
        let name = self.cluster.auth_secret_name();
        match self.read(&name, PASSWORD_KEY).await? {
            Some(_) => {}
            None if nodes_exist => return Err(Error::SecretLost(name)),
            None => self.create(name, PASSWORD_KEY, new_password()).await?,
        }

        let name = self.cluster.ca_secret_name();
        let authority = match self.authority().await? {
            Some(authority) => authority,
            None if nodes_exist => return Err(Error::SecretLost(name)),
            None => {
                let authority = Authority::generate()?;
                self.create(name, AUTHORITY_KEY, authority.to_pem()).await?;
                authority
            }
        };

        let name = self.cluster.identity_secret_name();
        if self.read(&name, IDENTITY_KEY).await?.is_none() {
            self.create(name, IDENTITY_KEY, authority.issue_node()?).await?;
        }
        Ok(())
    }

    pub async fn authority(&self) -> Result<Option<Authority>, Error> {
        let pem = self.read(&self.cluster.ca_secret_name(), AUTHORITY_KEY).await?;
        Ok(pem.as_deref().map(Authority::from_pem).transpose()?)
    }

    async fn read(&self, name: &str, key: &str) -> Result<Option<String>, Error> {
        let found = self.api.get_opt(name).await;
        let Some(secret) = found.map_err(Error::api(format!("read Secret {name}")))? else {
            return Ok(None);
        };
        self.cluster.must_own(&secret)?;
        let value = secret::value(&secret, key).ok_or_else(|| Error::SecretLost(name.into()))?;
        Ok(Some(value.into()))
    }

    /// Not an apply, with which the second of two operators would overwrite the first one's value.
    async fn create(&self, name: String, key: &str, value: String) -> Result<(), Error> {
        let failed = Error::api(format!("create Secret {name}"));
        let secret = secret::build(self.cluster, name, key, value);
        self.api.create(&PostParams::default(), &secret).await.map(drop).map_err(failed)
    }
}

/// 128 bits, in characters that need no escaping in a URL or a shell.
fn new_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}
