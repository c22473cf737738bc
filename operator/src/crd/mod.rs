//! The `CacheCluster` resource. Doc comments on its types are what `kubectl explain` shows.

mod access;
mod amounts;
mod definition;
mod partitioning;
mod peers;
mod pod_template;
mod spec;
mod status;

use kube::core::DeserializeGuard;

pub use self::access::{PasswordSecret, ServiceType, Tls};
pub use self::definition::yaml;
pub use self::partitioning::Strategy;
pub use self::pod_template::PodTemplate;
pub use self::spec::{CacheCluster, CacheClusterSpec, EvictionPolicy, Reads};
pub use self::status::{AuthorityStatus, CacheClusterStatus};

/// A `CacheCluster` that may not decode, which then must not stop the watch of the others.
pub type Manifest = DeserializeGuard<CacheCluster>;
