//! `cache-node` from the outside: real processes, reached through their ports on loopback.

mod admin;
mod bad_input;
mod cluster_port;
mod expiry;
mod failure;
mod forwarding;
mod greeting;
mod history;
mod leases;
mod leaving;
mod listing;
mod local;
mod memory;
mod monitoring;
mod password;
mod pipelines;
mod replication;
mod scaling;
mod support;
mod wait;
mod wire;
