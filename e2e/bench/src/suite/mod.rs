//! One module per question that the benchmark answers.

pub mod cluster;
pub mod families;
pub mod forwarding;
pub mod limit;
pub mod memory;
pub mod migration;
pub mod pauses;
pub mod speed;
mod workload;
