//! `cache-node` from the outside: real processes, reached through their ports on loopback.

mod admin;
mod bad_input;
mod cluster_port;
mod expiry;
mod forwarding;
mod greeting;
mod listing;
mod local;
mod memory;
mod monitoring;
mod password;
mod pipelines;
mod replication;
mod support;
mod wire;
