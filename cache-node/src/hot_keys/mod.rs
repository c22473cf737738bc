//! Finds the keys that take most of the requests.

pub mod command;
mod report;
mod sampler;

pub use report::{HotKey, of_cluster};
pub use sampler::{HotKeys, Sampling};
