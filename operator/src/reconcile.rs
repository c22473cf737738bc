//! Brings one cluster's children and status in line with its manifest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use ringcache_control::{ClusterId, View};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::apply::{Applied, Applier};
use crate::children::stateful_set::revision;
use crate::cluster::Cluster;
use crate::control::ControlLoops;
use crate::crd::{CacheClusterStatus, Manifest};
use crate::error::Error;
use crate::installation::Installation;
use crate::monitoring::counters;
use crate::placement::{PassedOver, Placement};
use crate::status::ready::{Observed, Settling};
use crate::status::{PROGRESSING, READY, SPREAD, progress};
use crate::sync::Synced;
use crate::watches::{Watches, children_of};
use crate::{events, memory_cut, rollout, sync};

/// Secrets are not watched, so this is how soon a deleted one is noticed.
const RESYNC: Duration = Duration::from_secs(60);
pub const RETRY: Duration = Duration::from_secs(5);
/// The client has no limit of its own. What was applied in time is not applied again.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reconciler {
    client: Client,
    watches: Watches,
    loops: Arc<ControlLoops>,
    installation: Installation,
    leads: watch::Receiver<bool>,
    notes: Mutex<HashMap<ClusterId, Notes>>,
}

/// What one reconciliation leaves for the next. Losing it costs only some applies and a wait.
#[derive(Default)]
struct Notes {
    applied: Applied,
    settling: Settling,
    passed_over: PassedOver,
}

impl Reconciler {
    pub fn new(
        client: Client,
        watches: Watches,
        loops: Arc<ControlLoops>,
        installation: Installation,
        leads: watch::Receiver<bool>,
    ) -> Self {
        Self { client, watches, loops, installation, leads, notes: Mutex::default() }
    }

    pub async fn reconcile(&self, manifest: &Manifest) -> Result<Action, Error> {
        if self.watches.is_being_deleted(manifest) || !*self.leads.borrow() {
            return Ok(Action::await_change());
        }
        let began = Instant::now();
        let outcome = self.reconcile_as_leader(manifest).await;
        counters::reconciled(outcome.is_ok(), began.elapsed());
        outcome
    }

    async fn reconcile_as_leader(&self, manifest: &Manifest) -> Result<Action, Error> {
        let before = manifest.0.as_ref().ok().and_then(|object| object.status.as_ref());
        let mut status = before.cloned().unwrap_or_default();
        status.observed_generation = manifest.meta().generation;

        let outcome = match Cluster::validate(manifest) {
            Ok(cluster) => self.reconcile_valid(&cluster, &mut status).await,
            Err(error) => {
                // A fixed time: the last status cannot be read, and a new one would be a new write.
                let since = manifest.creation_timestamp().map(|time| time.0).unwrap_or_default();
                status.set(READY, Err((&error).into()), since);
                status.set(PROGRESSING, Err((&error).into()), since);
                Ok(Action::await_change())
            }
        };
        if before != Some(&status) {
            within_time("write the status", self.write_status(manifest, &status)).await?;
        }
        outcome
    }

    async fn reconcile_valid(
        &self,
        cluster: &Cluster,
        status: &mut CacheClusterStatus,
    ) -> Result<Action, Error> {
        let mut notes = self.notes.lock().remove(&cluster.id).unwrap_or_default();
        let (watches, view) = (&self.watches, self.loops.view(&cluster.id));
        let (pods, machines) = (children_of(&watches.pods, cluster), watches.machines());
        let sets = children_of(&watches.stateful_sets, cluster);
        let placement = Placement::new(cluster, &pods, &machines);
        let (memory_bytes, hold) = memory_cut::memory_bytes(cluster, &sets, &view);
        let cluster = &Cluster { memory_bytes, ..cluster.clone() };

        let mut applier = Applier { client: &self.client, cluster, applied: &mut notes.applied };
        let revision = revision(cluster, &self.installation);
        let outcome = if cluster.declared.paused {
            Ok(())
        } else {
            // First, and whatever comes of the rest, since this is what brings redundancy back.
            let replacing = replace_pods(&mut applier, &placement, &view, &mut notes.passed_over);
            let replaced = within_time("delete pods", replacing).await;
            let applying = async {
                let Synced { certificates, pods_can_start, outcome } =
                    sync::apply_children(&mut applier, watches, &view, &self.installation).await;
                // Not by a revision that this very round has replaced.
                let is_in_force = rollout::revision_in_force(&sets) == Some(&revision);
                let due = rollout::due(&pods, &sets, &view);
                let rest = async {
                    for pod in due.into_iter().filter(|_| is_in_force && pods_can_start) {
                        if applier.delete(pod).await? {
                            events::pod_deleted(applier.client, cluster, pod, "it is outdated")
                                .await;
                        }
                    }
                    if let Some(certificates) = certificates {
                        status.authority = Some(certificates.renew(&applier, &pods, &view).await?);
                    }
                    Ok(())
                };
                outcome.and(rest.await)
            };
            within_time("apply the children", applying).await.and(replaced)
        };

        let outdated = pods.iter().filter(|pod| rollout::is_outdated(pod, &revision)).count();
        let counts = progress::Pods { present: pods.len(), outdated, hold };
        let endpoints = children_of(&watches.endpoints, cluster);
        let observed = Observed { view: &view, pods: &pods, endpoints: &endpoints };
        status.set(SPREAD, placement.judge(), Timestamp::now());
        status.update(cluster, &observed, &counts, outcome.as_ref().err(), &mut notes.settling);

        let settled_in = notes.settling.remaining(Instant::now()).filter(|_| !status.holds(READY));
        let is_held = counts.hold.is_some() || view.fleet.shortfall.is_some();
        self.keep(cluster, notes);
        outcome
            .map(|()| Action::requeue(settled_in.unwrap_or(if is_held { RETRY } else { RESYNC })))
    }

    async fn write_status(
        &self,
        manifest: &Manifest,
        status: &CacheClusterStatus,
    ) -> Result<(), Error> {
        let namespace = manifest.namespace().unwrap_or_default();
        let api: Api<Manifest> = Api::namespaced(self.client.clone(), &namespace);
        // The uid keeps it off a new cluster of the same name.
        let patch = json!({"metadata": {"uid": manifest.uid()}, "status": status});
        let (name, params) = (manifest.name_any(), PatchParams::default());
        match api.patch_status(&name, &params, &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop).map_err(Error::api("write the status")),
        }
    }

    fn keep(&self, cluster: &Cluster, notes: Notes) {
        let mut all = self.notes.lock();
        all.insert(cluster.id.clone(), notes);
        all.retain(|id, _| self.loops.is_running(id));
    }
}

async fn replace_pods(
    applier: &mut Applier<'_>,
    placement: &Placement<'_>,
    view: &View,
    passed_over: &mut PassedOver,
) -> Result<(), Error> {
    let (client, cluster) = (applier.client, applier.cluster);
    for pod in placement.stranded(view).collect::<Vec<_>>() {
        if applier.delete_by_force(pod).await? {
            events::pod_deleted(client, cluster, pod, "its machine is dead").await;
        }
    }
    if let Some(pod) = placement.misplaced(view, passed_over)
        && applier.delete(pod).await?
    {
        let why = "a machine has opened that is further from its shard's other copies";
        events::pod_deleted(client, cluster, pod, why).await;
    }
    Ok(())
}

async fn within_time<T>(
    action: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Error::Api { action: action.into(), cause: format!("not done after {TIMEOUT:?}") })
    })
}
