//! The node's HTTP ports. They run on a thread of their own, so that load does not look like death.

pub mod admin;
mod metrics;
pub mod monitoring;
