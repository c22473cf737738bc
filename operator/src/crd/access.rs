//! The fields that say who reaches a cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::children::secret::PASSWORD_KEY;

const SECRET_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
pub struct PasswordSecret {
    /// Of a Secret in the cluster's namespace.
    #[schemars(length(max = 253), pattern(SECRET_NAME))]
    pub name: String,

    /// The key that holds the password. A newline at the password's end is ignored. While the
    /// Secret also has other-KEY, the password there works too.
    #[schemars(length(max = 253), pattern("^[-._a-zA-Z0-9]+$"))]
    #[serde(default = "default_key")]
    pub key: String,
}

fn default_key() -> String {
    PASSWORD_KEY.into()
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// Of a Secret with tls.crt and tls.key, as cert-manager writes it. Nodes follow its changes. The
    /// certificate needs the names by which clients reach the Service, and for Redis Cluster clients
    /// POD.NAMESPACE.svc of every pod.
    #[schemars(length(max = 253), pattern(SECRET_NAME))]
    pub secret_name: String,
}

#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memcached {
    /// Lets anyone who reaches the memcached port read, write and flush the strings of database 0,
    /// for clients that cannot log in. A change replaces the pods.
    #[serde(default)]
    pub without_password: bool,
}

#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
pub struct Service {
    /// NodePort and LoadBalancer open the client ports to the outside. They
    /// leave the metrics port out. Redis Cluster clients work only from inside.
    #[serde(default, rename = "type")]
    pub type_: ServiceType,

    /// For the Service, such as those that a cloud's load balancer reads.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
pub struct NetworkPolicy {
    /// Turn it off where policies of your own say who reaches the nodes.
    #[serde(default = "default_enabled")]
    pub enabled: bool,

    /// Who may reach the client ports, like `from` in a NetworkPolicy. Without this field, anyone
    /// may.
    #[schemars(schema_with = "super::peers::schema")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<NetworkPolicyPeer>,
}

impl Default for NetworkPolicy {
    fn default() -> Self {
        Self { enabled: default_enabled(), clients: Vec::new() }
    }
}

fn default_enabled() -> bool {
    true
}
