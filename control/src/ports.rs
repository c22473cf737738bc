//! The ports of a node, before any offset.

/// RESP as one standalone server.
pub const REDIS: u16 = 6379;
/// RESP as Redis Cluster.
pub const CLUSTER: u16 = 6380;
/// memcached's text, meta and binary protocols.
pub const MEMCACHED: u16 = 11211;
/// Keys over HTTP.
pub const HTTP: u16 = 8080;
/// Topology and probes, over mutual TLS.
pub const ADMIN: u16 = 7386;
/// Replication and forwarding, over mutual TLS.
pub const PEER: u16 = 7387;
/// `/metrics`, `/healthz` and `/readyz`.
pub const METRICS: u16 = 9090;
