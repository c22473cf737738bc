//! Where forwarders send reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Inputs;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reads {
    #[default]
    Primary,
    /// To each of a shard's copies that is in sync.
    Spread,
    /// The same, but to those in the forwarder's zone if there are any.
    Nearest,
}

impl Reads {
    pub fn is_primary(&self) -> bool {
        *self == Self::Primary
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub machine: Option<String>,
    pub zone: Option<String>,
}

/// By the pod's name.
pub type Locations = BTreeMap<String, Location>;

/// Empty unless reads go by them, since every change costs an epoch.
pub(crate) fn locations(inputs: &Inputs) -> Locations {
    let pods = inputs.candidates.iter().filter(|_| inputs.spec.reads == Reads::Nearest);
    pods.map(|pod| {
        (pod.name.clone(), Location { machine: pod.machine.clone(), zone: pod.zone.clone() })
    })
    .collect()
}
