//! Sees that the client ports have their password and their certificate.

use super::Secrets;
use crate::children::secret::{self, PASSWORD_KEY, TLS_KEYS};
use crate::cluster::Cluster;
use crate::crd::{PasswordSecret, Tls};
use crate::error::Error;

/// With `nodes_exist`, a missing password is an error: a new one would lock every client out.
pub async fn ensure(
    secrets: &Secrets<'_>,
    cluster: &Cluster,
    nodes_exist: bool,
) -> Result<(), Error> {
    if let Some(Tls { secret_name: name }) = &cluster.declared.tls
        && let Some(fault) = fault(secrets, cluster, name, &TLS_KEYS).await?
    {
        return Err(Error::NoCertificate { name: name.clone(), fault });
    }
    if let Some(PasswordSecret { name, key }) = &cluster.declared.password_secret {
        let fault = fault(secrets, cluster, name, &[key]).await?;
        return fault.map_or(Ok(()), |fault| Err(Error::NoPassword { name: name.clone(), fault }));
    }
    let name = cluster.auth_secret_name();
    match secrets.get_own(&name).await? {
        Some(found) => secret::required(&found, PASSWORD_KEY).map(drop),
        None if nodes_exist => Err(Error::SecretLost(name)),
        None => {
            let mut new = secret::build(cluster, name);
            secret::set(&mut new, PASSWORD_KEY, Some(new_password()));
            secrets.write(&new).await.map(drop)
        }
    }
}

/// Of a user's own Secret. A pod would only hang or crash, and say less.
async fn fault(
    secrets: &Secrets<'_>,
    cluster: &Cluster,
    name: &str,
    keys: &[&str],
) -> Result<Option<String>, Error> {
    let Some(found) = secrets.get(name).await? else {
        return Ok(Some(format!("does not exist in namespace {}; create it", cluster.namespace)));
    };
    let is_blank = |key: &&&str| secret::value(&found, key).is_none_or(|it| it.trim().is_empty());
    Ok(keys.iter().find(is_blank).map(|key| format!("has no text under the key {key}; add it")))
}

/// 128 bits, in characters that need no escaping in a URL or a shell.
fn new_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}
