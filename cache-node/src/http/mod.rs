//! The node's HTTP ports. All but that for keys run on a thread of their own, so that load does not
//! look like death.

pub mod admin;
mod browser;
mod counters;
pub mod keys;
mod metrics;
pub mod monitoring;
pub mod owner;
