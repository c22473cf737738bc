//! Sees that the client ports have their password and their certificate.

use k8s_openapi::api::core::v1::Secret;
use ringcache_control::client_tls;

use super::Secrets;
use crate::children::secret::{self, PASSWORD_KEY, TLS_KEYS};
use crate::cluster::Cluster;
use crate::crd::{PasswordSecret, Tls};
use crate::error::Error;

/// With `nodes_exist`, a missing password is an error: a new one would lock every client out.
///
/// A user's own Secret is checked here, since a pod would only hang or crash, and say less.
pub async fn ensure(
    secrets: &Secrets<'_>,
    cluster: &Cluster,
    nodes_exist: bool,
) -> Result<(), Error> {
    let missing = || format!("does not exist in namespace {}; create it", cluster.namespace);
    if let Some(Tls { secret_name: name }) = &cluster.declared.tls {
        let checked = secrets.get(name).await?.ok_or_else(missing).and_then(|it| check_pair(&it));
        checked.map_err(|fault| Error::NoCertificate { name: name.clone(), fault })?;
    }
    if let Some(PasswordSecret { name, key }) = &cluster.declared.password_secret {
        let found = secrets.get(name).await?.ok_or_else(missing);
        let checked = found.and_then(|it| text(&it, key).map(drop));
        return checked.map_err(|fault| Error::NoPassword { name: name.clone(), fault });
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

fn check_pair(secret: &Secret) -> Result<(), String> {
    let [chain, key] = TLS_KEYS.map(|key| text(secret, key));
    client_tls::server_config(chain?, key?)
        .map(drop)
        .map_err(|why| format!("cannot be used, because {why}; put a matching pair in it"))
}

fn text<'a>(secret: &'a Secret, key: &str) -> Result<&'a str, String> {
    let found = secret::value(secret, key).filter(|it| !it.trim().is_empty());
    found.ok_or_else(|| format!("has no text under the key {key}; add it"))
}

/// 128 bits, in characters that need no escaping in a URL or a shell.
fn new_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}

#[cfg(test)]
mod tests {
    use ringcache_control::tls::Authority;

    use super::*;

    #[test]
    fn a_pair_with_which_no_node_would_start_is_refused_with_the_cause() {
        let check = |pair: [&str; 2]| {
            let mut found = Secret::default();
            for (key, value) in TLS_KEYS.into_iter().zip(pair) {
                secret::set(&mut found, key, Some(value.into()));
            }
            check_pair(&found)
        };
        // Each has both a certificate and its key.
        let [one, other] = [(); 2].map(|()| Authority::generate().unwrap().issue_node().unwrap());
        assert_eq!(check([&one, &one]), Ok(()));
        let garbled = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
        for (pair, wanted) in [
            ([&*one, " "], "no text under the key tls.key"),
            (["text", &one], "tls.crt has no certificate"),
            ([&one, "text"], "tls.key has no unencrypted private key"),
            ([&one, &other], "tls.key is not the key of the first certificate"),
            ([&one, garbled], "are refused"),
        ] {
            let fault = check(pair).unwrap_err();
            assert!(fault.contains(wanted), "{fault}");
        }
    }
}
