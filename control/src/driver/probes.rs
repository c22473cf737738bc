//! A task for each address, so that a slow node delays no other.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tracing::Instrument;

use super::Committed;
use super::complaint::Complaint;
use super::findings::Findings;
use crate::admin::NodeStatus;
use crate::tls::Identity;
use crate::{AdminClient, AdminError, ClusterId, Inputs};

pub(super) struct Probes {
    identity: Identity,
    shared: Shared,
    tasks: JoinSet<()>,
    running: HashMap<SocketAddr, AbortHandle>,
}

#[derive(Clone)]
struct Shared {
    cluster: ClusterId,
    findings: Arc<Findings>,
    committed: watch::Receiver<Committed>,
    inputs: watch::Receiver<Inputs>,
}

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("a probe failed: {0}")]
    Status(AdminError),
    #[error("the node there belongs to cluster {0}")]
    Stranger(ClusterId),
    #[error("a push of the topology failed: {0}")]
    Push(AdminError),
}

impl Probes {
    pub fn new(
        cluster: ClusterId,
        identity: Identity,
        findings: Arc<Findings>,
        committed: watch::Receiver<Committed>,
        inputs: watch::Receiver<Inputs>,
    ) -> Self {
        let shared = Shared { cluster, findings, committed, inputs };
        Self { identity, shared, tasks: JoinSet::new(), running: HashMap::new() }
    }

    /// Probes these addresses from now on, and no others.
    pub fn aim_at(&mut self, targets: &HashSet<SocketAddr>, inputs: &Inputs) {
        for (address, task) in self.running.extract_if(|address, _| !targets.contains(address)) {
            task.abort();
            self.shared.findings.untrack(address);
        }
        while self.tasks.try_join_next().is_some() {}
        for &address in targets {
            self.running.entry(address).or_insert_with(|| {
                self.shared.findings.track(address, inputs.pod_at(address));
                let client = AdminClient::new(self.identity.clone(), address);
                let probe = Probe { address, client, shared: self.shared.clone() };
                self.tasks.spawn(probe.run().instrument(tracing::warn_span!("probe", %address)))
            });
        }
    }
}

struct Probe {
    address: SocketAddr,
    client: AdminClient,
    shared: Shared,
}

impl Probe {
    async fn run(mut self) {
        let mut complaint = Complaint::default();
        loop {
            let timeout = self.shared.inputs.borrow().spec.failover_timeout;
            self.client.set_timeout(timeout);
            let next = Instant::now() + timeout.interval();
            complaint.update(self.visit().await.err());
            // A new topology cuts the wait short.
            if let Ok(Err(_)) = tokio::time::timeout_at(next, self.shared.committed.changed()).await
            {
                return;
            }
        }
    }

    /// Asks for the node's status, and pushes the topology if the node is behind.
    async fn visit(&mut self) -> Result<(), ProbeError> {
        let committed = self.shared.committed.borrow_and_update().clone();
        let asked = Instant::now();
        let status = self.status().await;
        let status =
            status.inspect_err(|_| self.shared.findings.unanswered(self.address, asked))?;
        let follows = status.epoch;
        self.shared.findings.answered(self.address, asked, status);

        if let Committed::Topology { topology, document } = committed
            && follows < Some(topology.epoch)
        {
            let asked = Instant::now();
            match self.client.push(document).await {
                Ok(status) => self.shared.findings.answered(self.address, asked, status),
                Err(error) => {
                    if matches!(error, AdminError::Timeout(_)) {
                        self.shared.findings.unanswered(self.address, asked);
                    }
                    return Err(ProbeError::Push(error));
                }
            }
        }
        Ok(())
    }

    async fn status(&mut self) -> Result<NodeStatus, ProbeError> {
        let status = self.client.status().await.map_err(ProbeError::Status)?;
        if status.cluster != self.shared.cluster {
            return Err(ProbeError::Stranger(status.cluster));
        }
        Ok(status)
    }
}
