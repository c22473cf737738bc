//! The control loop of one cluster: probe, plan, store, push.
//!
//! ```text
//!  Inputs ──▶ probes ──▶ planner ──▶ Platform::store ──▶ pushes
//!               └──▶ View               └──▶ Event
//! ```
//!
//! ```no_run
//! # use ringcache_control::{ClusterId, Driver, Inputs, Platform, tls::Identity};
//! # async fn example(id: ClusterId, identity: Identity, platform: impl Platform, first: Inputs) {
//! let (inputs, receiver) = tokio::sync::watch::channel(first);
//! let (driver, mut outputs) = Driver::new(id, identity, platform, receiver);
//! tokio::spawn(driver.run());
//!
//! // Call `inputs.send_replace(..)` whenever the spec or a pod changes.
//! let _ = outputs.view.wait_for(|view| view.complete).await;
//! while let Some(event) = outputs.events.recv().await {
//!     println!("{event}");
//! }
//! # }
//! ```
//!
//! The loop ends, with all its probes, when the sender of its [`Inputs`] or its future is dropped.
//! It logs its own events and errors, and retries for ever. Several loops may drive one cluster:
//! compare-and-swap settles their races.

mod committer;
mod complaint;
mod findings;
mod probes;

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use self::committer::Committer;
use self::findings::Findings;
use self::probes::Probes;
use crate::tls::Identity;
use crate::{ClusterId, Event, Inputs, Platform, Topology, View, timing};

/// Holds what the largest cluster says while it forms.
const EVENT_BACKLOG: usize = 1024;

pub struct Driver<P> {
    committer: Committer<P>,
    probes: Probes,
    findings: Arc<Findings>,
    inputs: watch::Receiver<Inputs>,
    committed: watch::Receiver<Committed>,
    view: watch::Sender<View>,
}

pub struct Outputs {
    /// Marked as changed only when it differs.
    pub view: watch::Receiver<View>,
    /// Each comes after its topology is stored. A reader that falls far behind misses some.
    pub events: mpsc::Receiver<Event>,
}

/// The latest topology known to have been stored. Nothing else is ever pushed.
#[derive(Clone)]
enum Committed {
    NotLoaded,
    Nothing,
    Topology { topology: Arc<Topology>, document: Bytes },
}

impl Committed {
    fn topology(&self) -> Option<Arc<Topology>> {
        match self {
            Self::Topology { topology, .. } => Some(topology.clone()),
            Self::NotLoaded | Self::Nothing => None,
        }
    }
}

impl<P: Platform> Driver<P> {
    /// `identity` is from [`Authority::issue_control`](crate::tls::Authority::issue_control).
    pub fn new(
        cluster: ClusterId,
        identity: Identity,
        platform: P,
        inputs: watch::Receiver<Inputs>,
    ) -> (Self, Outputs) {
        let (view_sender, view) = watch::channel(View::default());
        let (event_sender, events) = mpsc::channel(EVENT_BACKLOG);
        let (commits, committed) = watch::channel(Committed::NotLoaded);
        let findings = Arc::new(Findings::default());
        let probes = Probes::new(
            cluster.clone(),
            identity.clone(),
            findings.clone(),
            committed.clone(),
            inputs.clone(),
        );
        let committer =
            Committer::new(cluster, identity, platform, findings.clone(), commits, event_sender);
        let driver = Self { committer, probes, findings, inputs, committed, view: view_sender };
        (driver, Outputs { view, events })
    }

    pub async fn run(self) {
        let Self { committer, mut probes, findings, mut inputs, mut committed, view } = self;
        let commit = committer.run(inputs.clone());
        // Apart from the committer, so that a slow store holds up neither probes nor the view.
        let observe = async {
            loop {
                let current = inputs.borrow_and_update().clone();
                let stored = committed.borrow_and_update().clone();
                let topology = stored.topology();

                // A deleted pod's process can run on, so members are probed as well as candidates.
                let members = topology.iter().flat_map(|topology| topology.named());
                let candidates = current.candidates.iter().map(|candidate| candidate.admin);
                let targets: HashSet<_> =
                    members.map(|member| member.admin).chain(candidates).collect();
                probes.aim_at(&targets, &current);

                let observations = findings.observations();
                let informed = view.borrow().informed
                    || !matches!(stored, Committed::NotLoaded)
                        && targets.iter().all(|target| observations.contains_key(target));
                let latest = View::new(&current, topology.as_deref(), &observations, informed);
                view.send_if_modified(|view| std::mem::replace(view, latest) != *view);

                tokio::select! {
                    changed = inputs.changed() => if changed.is_err() { return },
                    _ = committed.changed() => {}
                    () = tokio::time::sleep(timing::PLAN_INTERVAL) => {}
                }
            }
        };
        tokio::select! {
            () = commit => {}
            () = observe => {}
        }
    }
}
