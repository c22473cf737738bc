//! The control plane, without Kubernetes. The operator and local mode both run it: see [`driver`].

pub mod admin;
mod ids;
mod inputs;
mod platform;
pub mod ports;
mod ring;
mod slot;
pub mod tls;
mod topology;

pub use event::{Event, Evidence};
pub use ids::{BootId, ClusterId, Epoch, ShardId};
pub use inputs::{Candidate, Inputs, Spec};
pub use platform::{Platform, StoreError, Stored, Version};
pub use ring::{InvalidRing, Ring};
pub use slot::Slot;
pub use topology::{ClientAddress, InvalidTopology, Member, Replica, Shard, Topology};
