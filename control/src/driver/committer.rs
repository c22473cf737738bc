//! Keeps the stored topology equal to what the planner wants.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::Committed;
use super::complaint::Complaint;
use super::findings::Findings;
use crate::planner::{self, Plan, Situation, Violation};
use crate::tls::Identity;
use crate::{
    AdminClient, AdminError, ClusterId, Epoch, Event, FailoverTimeout, Inputs, InvalidTopology,
    Platform, StoreError, Topology, Version, timing,
};

/// A topology taken from a node skips this many epochs. A node that did not answer may follow a
/// slightly later one, and no epoch may be used for two different topologies.
const REBUILD_EPOCH_GAP: u64 = 1000;

pub(super) struct Committer<P> {
    cluster: ClusterId,
    identity: Identity,
    platform: P,
    findings: Arc<Findings>,
    committed: watch::Sender<Committed>,
    events: mpsc::Sender<Event>,
    /// `None` after any error, since the store may then hold anything.
    seen: Option<Seen>,
    /// A write whose outcome is not known yet.
    in_doubt: Option<Plan>,
    /// When a topology written by someone else was last taken up. Answers from before that may
    /// come from the predecessors of its members, and would look like their successors.
    adopted: Option<Instant>,
}

/// The store, as last read or written.
struct Seen {
    at: Instant,
    version: Option<Version>,
    holds_committed: bool,
}

#[derive(Debug, thiserror::Error)]
enum CommitError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the stored topology did not answer within {:?}", timing::STORE_TIMEOUT)]
    Timeout,
    #[error("cannot fetch the newest topology from {0}: {1}")]
    Fetch(SocketAddr, AdminError),
    #[error("leaving the topology alone: {0}")]
    Invalid(#[from] InvalidTopology),
    #[error("cannot encode the topology: {0}")]
    Encode(#[from] serde_json::Error),
    #[error("refusing a plan, which is a bug in the planner: {0}")]
    Unsafe(#[from] Violation),
}

impl<P: Platform> Committer<P> {
    pub fn new(
        cluster: ClusterId,
        identity: Identity,
        platform: P,
        findings: Arc<Findings>,
        committed: watch::Sender<Committed>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let (seen, in_doubt, adopted) = (None, None, None);
        Self { cluster, identity, platform, findings, committed, events, seen, in_doubt, adopted }
    }

    pub async fn run(mut self, inputs: watch::Receiver<Inputs>) {
        let mut complaint = Complaint::default();
        loop {
            let error = self.step(&inputs).await.err();
            if error.is_some() {
                self.seen = None;
            }
            // Losing a race is no fault, and the failover that it was for may still be needed.
            let error = error.filter(|e| !matches!(e, CommitError::Store(StoreError::Conflict)));
            let pause = if error.is_some() { timing::STORE_RETRY } else { timing::PLAN_INTERVAL };
            complaint.update(error);
            tokio::time::sleep(pause).await;
        }
    }

    async fn step(&mut self, inputs: &watch::Receiver<Inputs>) -> Result<(), CommitError> {
        // Looked for before the reload: a node that is still ahead after it did not just get its
        // topology from another loop, so the store has lost it.
        let newest = self.newest_on_a_node(&inputs.borrow());
        let is_ahead = |this: &Self, epoch| Some(epoch) > this.topology().map(|known| known.epoch);
        if newest.is_some_and(|(epoch, _)| is_ahead(self, epoch))
            || self.seen.as_ref().is_none_or(|seen| seen.at.elapsed() >= timing::RELOAD_INTERVAL)
        {
            self.reload().await?;
        }
        if let Some((_, address)) = newest.filter(|&(epoch, _)| is_ahead(self, epoch)) {
            let timeout = inputs.borrow().spec.failover_timeout;
            return self.rebuild_from(address, timeout).await;
        }

        let topology = self.topology();
        if let Some(topology) = &topology
            && self.seen.as_ref().is_some_and(|seen| !seen.holds_committed)
        {
            let topology = Topology::clone(topology);
            return self.commit(Plan { topology, events: vec![Event::Rebuilt] }).await;
        }

        let plan = {
            let inputs = inputs.borrow();
            self.findings.note_pods(&inputs);
            planner::plan(&Situation {
                cluster: &self.cluster,
                inputs: &inputs,
                topology: topology.as_deref(),
                observations: &self.findings.observations_since(self.adopted),
            })?
        };
        match plan {
            Some(plan) => self.commit(plan).await,
            None => Ok(()),
        }
    }

    fn topology(&self) -> Option<Arc<Topology>> {
        self.committed.borrow().topology()
    }

    /// The highest epoch that any node follows, once every candidate has been asked.
    fn newest_on_a_node(&self, inputs: &Inputs) -> Option<(Epoch, SocketAddr)> {
        let observations = self.findings.observations();
        if !inputs.candidates.iter().all(|candidate| observations.contains_key(&candidate.admin)) {
            return None;
        }
        observations.iter().filter_map(|(&at, seen)| Some((seen.status()?.epoch?, at))).max()
    }

    async fn rebuild_from(
        &mut self,
        address: SocketAddr,
        timeout: FailoverTimeout,
    ) -> Result<(), CommitError> {
        let mut client = AdminClient::new(self.identity.clone(), address);
        client.set_timeout(timeout);
        let fetched = client.topology().await;
        let mut topology = fetched.map_err(|error| CommitError::Fetch(address, error))?;
        topology.validate()?;
        topology.epoch.0 = topology.epoch.0.saturating_add(REBUILD_EPOCH_GAP);
        self.adopted = Some(Instant::now());
        self.commit(Plan { topology, events: vec![Event::Rebuilt] }).await
    }

    async fn reload(&mut self) -> Result<(), CommitError> {
        let stored = limited(self.platform.load()).await?;
        let known = self.topology();
        let found = match &stored {
            Some(stored) => decode(&stored.document)?,
            None => None,
        };
        let found = found.filter(|found| {
            found.cluster == self.cluster && Some(found.epoch) >= known.as_ref().map(|k| k.epoch)
        });
        self.seen = Some(Seen {
            at: Instant::now(),
            version: stored.map(|stored| stored.version),
            holds_committed: found.is_some(),
        });

        match (found, self.in_doubt.take()) {
            (Some(found), Some(plan)) if found == plan.topology => self.publish(plan)?,
            (Some(found), _) if Some(&found) != known.as_deref() => {
                self.adopted = Some(Instant::now());
                self.publish(Plan { topology: found, events: Vec::new() })?;
            }
            (None, _) if known.is_none() => _ = self.committed.send_replace(Committed::Nothing),
            _ => {}
        }
        Ok(())
    }

    async fn commit(&mut self, plan: Plan) -> Result<(), CommitError> {
        let document = serde_json::to_string(&plan.topology)?;
        let replaces = self.seen.take().and_then(|seen| seen.version);
        match limited(self.platform.store(document, replaces)).await {
            Ok(version) => {
                self.seen = Some(Seen {
                    at: Instant::now(),
                    version: Some(version),
                    holds_committed: true,
                });
                self.publish(plan)
            }
            Err(error) => {
                if !matches!(error, CommitError::Store(StoreError::Conflict)) {
                    self.in_doubt = Some(plan);
                }
                Err(error)
            }
        }
    }

    fn publish(&self, Plan { topology, events }: Plan) -> Result<(), CommitError> {
        let epoch = topology.epoch.0;
        let document = serde_json::to_vec(&topology)?.into();
        self.committed.send_replace(Committed::Topology { topology: Arc::new(topology), document });
        for event in events {
            tracing::info!(epoch, "{event}");
            // The log has it, and a slow reader must not hold up a failover.
            let _ = self.events.try_send(event);
        }
        Ok(())
    }
}

async fn limited<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T, CommitError> {
    Ok(tokio::time::timeout(timing::STORE_TIMEOUT, call)
        .await
        .map_err(|_| CommitError::Timeout)??)
}

/// `None` for a damaged document, which may be replaced. One from a later release may not.
fn decode(document: &str) -> Result<Option<Topology>, InvalidTopology> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    match serde_json::from_str(document) {
        Ok(Header { format }) if format > Topology::FORMAT => {
            Err(InvalidTopology::UnknownFormat(format))
        }
        _ => Ok(serde_json::from_str(document).ok().filter(|t: &Topology| t.validate().is_ok())),
    }
}
