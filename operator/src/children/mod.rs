//! The objects that make up a cluster. Building them needs no client.

pub mod disruption_budget;
pub mod network_policy;
mod overlay;
mod pod;
pub mod secret;
pub mod service;
pub mod stateful_set;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use ringcache_control::ports;

use crate::cluster::Labels;

pub const NODE_CONTAINER: &str = "node";

const REDIS_PORT: (&str, u16) = ("redis", ports::REDIS);
const CLUSTER_PORT: (&str, u16) = ("cluster", ports::CLUSTER);
const MEMCACHED_PORT: (&str, u16) = ("memcached", ports::MEMCACHED);
const HTTP_PORT: (&str, u16) = ("http", ports::HTTP);
const METRICS_PORT: (&str, u16) = ("metrics", ports::METRICS);

const OPEN_PORTS: [(&str, u16); 5] =
    [REDIS_PORT, CLUSTER_PORT, MEMCACHED_PORT, HTTP_PORT, METRICS_PORT];

fn matching(labels: Labels) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}
