//! A cluster's Secrets, each with one value.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use crate::cluster::Cluster;

pub const PASSWORD_KEY: &str = "password";
pub const AUTHORITY_KEY: &str = "authority.pem";
pub const IDENTITY_KEY: &str = "identity.pem";

/// Not `immutable`: the kubelet stops watching those, and would give the old value to the pods of a
/// cluster that is made again under the same name.
pub fn build(cluster: &Cluster, name: String, key: &str, value: String) -> Secret {
    Secret {
        metadata: cluster.child_metadata(name),
        data: Some([(key.to_owned(), ByteString(value.into_bytes()))].into()),
        ..Default::default()
    }
}

pub fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}
