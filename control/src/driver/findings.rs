//! The latest result of each probe, shared between the probes and their readers.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use crate::admin::NodeStatus;
use crate::observation::{Observation, Observations};

#[derive(Default)]
pub(super) struct Findings(Mutex<HashMap<SocketAddr, Option<Finding>>>);

enum Finding {
    Answered { status: NodeStatus, asked: Instant, answered: Instant },
    Unanswered { first_asked: Instant, last_failed: Instant },
}

impl Findings {
    /// Results count only between this and `untrack`, so a cancelled probe leaves none behind.
    pub fn track(&self, address: SocketAddr) {
        self.lock().insert(address, None);
    }

    pub fn untrack(&self, address: SocketAddr) {
        self.lock().remove(&address);
    }

    pub fn answered(&self, address: SocketAddr, asked: Instant, status: NodeStatus) {
        if let Some(finding) = self.lock().get_mut(&address) {
            *finding = Some(Finding::Answered { status, asked, answered: Instant::now() });
        }
    }

    pub fn unanswered(&self, address: SocketAddr, asked: Instant) {
        if let Some(finding) = self.lock().get_mut(&address) {
            let first_asked = match finding {
                Some(Finding::Unanswered { first_asked, .. }) => *first_asked,
                _ => asked,
            };
            *finding = Some(Finding::Unanswered { first_asked, last_failed: Instant::now() });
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
        findings.iter().filter_map(|(&at, found)| Some((at, observe(found.as_ref()?)?))).collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SocketAddr, Option<Finding>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
