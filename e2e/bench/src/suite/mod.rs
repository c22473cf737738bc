//! One module per question that the benchmark answers.

pub mod cluster;
pub mod limit;
pub mod memory;
pub mod speed;
mod workload;
