//! What probing has found.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::admin::NodeStatus;

/// By admin address. An address is missing until its first probe has ended.
pub type Observations = HashMap<SocketAddr, Observation>;

/// How the latest probe of an address ended. Times are relative, so readers need no clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "nearly all are answers")]
pub enum Observation {
    Answered {
        status: NodeStatus,
        age: Duration,
    },
    /// Every probe sent in this time has failed. It starts again when the pod there is deleted: a
    /// process that was out of reach before has only then been told to end.
    Unanswered(Duration),
}

impl Observation {
    pub fn status(&self) -> Option<&NodeStatus> {
        match self {
            Self::Answered { status, .. } => Some(status),
            Self::Unanswered(_) => None,
        }
    }
}
