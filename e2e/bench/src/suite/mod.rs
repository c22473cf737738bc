//! One module per question that the benchmark answers.

pub mod fill;
pub mod hit_ratio;
pub mod idle_sidecar;
pub mod limit;
pub mod matrix;
pub mod memory;
pub mod migration;
pub mod pauses;
mod sample;
pub mod shards;
pub mod stalls;
pub mod steady;
