//! The latest result of each probe, shared between the probes and their readers.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use crate::Inputs;
use crate::admin::NodeStatus;
use crate::observation::{Observation, Observations};

#[derive(Default)]
pub(super) struct Findings(Mutex<HashMap<SocketAddr, Tracked>>);

struct Tracked {
    pod: Option<String>,
    finding: Option<Finding>,
}

#[allow(clippy::large_enum_variant, reason = "nearly all are answers")]
enum Finding {
    Answered { status: NodeStatus, asked: Instant, answered: Instant },
    Unanswered { first_asked: Instant, last_failed: Instant },
}

impl Findings {
    /// Results count only between this and `untrack`, so a cancelled probe leaves none behind.
    pub fn track(&self, address: SocketAddr, pod: Option<&str>) {
        self.lock().insert(address, Tracked { pod: pod.map(String::from), finding: None });
    }

    pub fn untrack(&self, address: SocketAddr) {
        self.lock().remove(&address);
    }

    pub fn answered(&self, address: SocketAddr, asked: Instant, status: NodeStatus) {
        if let Some(Tracked { finding, .. }) = self.lock().get_mut(&address) {
            *finding = Some(Finding::Answered { status, asked, answered: Instant::now() });
        }
    }

    pub fn unanswered(&self, address: SocketAddr, asked: Instant) {
        if let Some(Tracked { finding, .. }) = self.lock().get_mut(&address) {
            let first_asked = match finding {
                Some(Finding::Unanswered { first_asked, .. }) => *first_asked,
                _ => asked,
            };
            *finding = Some(Finding::Unanswered { first_asked, last_failed: Instant::now() });
        }
    }

    /// Starts the count of silence again where a pod has gone. `inputs` are those of the next plan.
    pub fn note_pods(&self, inputs: &Inputs) {
        for (&address, Tracked { pod, finding }) in self.lock().iter_mut() {
            let present = inputs.pod_at(address);
            if pod.as_deref() == present {
                continue;
            }
            *pod = present.map(String::from);
            if let Some(Finding::Unanswered { first_asked, last_failed }) = finding {
                (*first_asked, *last_failed) = (Instant::now(), Instant::now());
            }
        }
    }

    pub fn observations(&self) -> Observations {
        self.observations_since(None)
    }

    /// Leaves out answers to probes sent before `since`.
    pub fn observations_since(&self, since: Option<Instant>) -> Observations {
        let observe = |finding: &Finding| match *finding {
            Finding::Answered { asked, .. } if Some(asked) < since => None,
            Finding::Answered { ref status, answered, .. } => {
                Some(Observation::Answered { status: status.clone(), age: answered.elapsed() })
            }
            // Only time in which probes were seen to fail counts, not time that this process slept.
            Finding::Unanswered { first_asked, last_failed } => {
                Some(Observation::Unanswered(last_failed - first_asked))
            }
        };
        let findings = self.lock();
        findings.iter().filter_map(|(&at, it)| Some((at, observe(it.finding.as_ref()?)?))).collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SocketAddr, Tracked>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
