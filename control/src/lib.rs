//! The control plane, without Kubernetes. The operator and local mode both run it: see [`driver`].

pub mod admin;
mod admin_client;
pub mod driver;
pub mod duty;
mod event;
pub mod http;
mod ids;
mod inputs;
pub mod lease;
pub mod observation;
pub mod planner;
mod platform;
pub mod ports;
pub mod quantity;
mod ring;
mod shard;
mod slot;
pub mod timing;
pub mod tls;
mod topology;
mod view;

pub use admin_client::{AdminClient, AdminError};
pub use driver::{Driver, Outputs};
pub use event::{Event, Evidence};
pub use ids::{BootId, ClusterId, Epoch, ShardId};
pub use inputs::{Candidate, Inputs, Spec};
pub use platform::{Platform, StoreError, Stored, Version};
pub use ring::{InvalidRing, Ring};
pub use shard::{ClientAddress, Member, Neighbour, Phase, Replica, Shard, Standing};
pub use slot::Slot;
pub use timing::FailoverTimeout;
pub use topology::{InvalidTopology, Topology};
pub use view::{NodeView, Role, ShardView, View};
