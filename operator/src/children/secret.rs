//! A cluster's Secrets.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::cluster::Cluster;
use crate::error::Error;

pub const PASSWORD_KEY: &str = "password";
pub const IDENTITY_KEY: &str = "identity.pem";
pub const TLS_KEYS: [&str; 2] = ["tls.crt", "tls.key"];

/// Not `immutable`: the kubelet stops watching those, and would give the old value to the pods of a
/// cluster that is made again under the same name.
pub fn build(cluster: &Cluster, name: String) -> Secret {
    Secret { metadata: cluster.child_metadata(name), ..Default::default() }
}

/// `None` removes the key.
pub fn set(secret: &mut Secret, key: &str, value: Option<String>) {
    let data = secret.data.get_or_insert_default();
    match value {
        Some(value) => data.insert(key.into(), ByteString(value.into_bytes())),
        None => data.remove(key),
    };
}

/// Of a Secret that the operator has made.
pub fn required<'a>(secret: &'a Secret, key: &str) -> Result<&'a str, Error> {
    value(secret, key).ok_or_else(|| Error::SecretLost(secret.name_any()))
}

pub fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}
