//! Generates a cluster's password and certificates, once.

use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use ringcache_control::tls::Authority;

use crate::children::secret::{self, AUTHORITY_KEY, IDENTITY_KEY, PASSWORD_KEY};
use crate::cluster::Cluster;
use crate::crd::PasswordSecret;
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
        match &self.cluster.declared.password_secret {
            Some(theirs) => self.check_password(theirs).await?,
            None => self.ensure_password(nodes_exist).await?,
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

    async fn ensure_password(&self, nodes_exist: bool) -> Result<(), Error> {
        let name = self.cluster.auth_secret_name();
        match self.read(&name, PASSWORD_KEY).await? {
            Some(_) => Ok(()),
            None if nodes_exist => Err(Error::SecretLost(name)),
            None => self.create(name, PASSWORD_KEY, new_password()).await,
        }
    }

    /// A pod would only hang or crash, and say less.
    async fn check_password(&self, theirs: &PasswordSecret) -> Result<(), Error> {
        let PasswordSecret { name, key } = theirs;
        let fault = match self.get(name).await?.as_ref().map(|it| secret::value(it, key)) {
            Some(Some(password)) if !password.trim().is_empty() => return Ok(()),
            Some(_) => format!("has no text under the key {key}; put the password there"),
            None => format!("does not exist in namespace {}; create it", self.cluster.namespace),
        };
        Err(Error::NoPassword { name: name.clone(), fault })
    }

    async fn get(&self, name: &str) -> Result<Option<Secret>, Error> {
        self.api.get_opt(name).await.map_err(Error::api(format!("read Secret {name}")))
    }

    /// Of a Secret that the operator has made.
    async fn read(&self, name: &str, key: &str) -> Result<Option<String>, Error> {
        let Some(secret) = self.get(name).await? else { return Ok(None) };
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
