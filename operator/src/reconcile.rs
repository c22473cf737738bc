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
use crate::children::stateful_set::NodeImage;
use crate::children::{disruption_budget, service, stateful_set};
use crate::cluster::Cluster;
use crate::control::{ControlLoops, TopologyStore};
use crate::crd::{CacheClusterStatus, Manifest};
use crate::credentials::Credentials;
use crate::error::Error;
use crate::events;
use crate::placement::{PassedOver, Placement};
use crate::sizing;
use crate::status::ready::{self, Observed, Settling};
use crate::status::up_to_date::{self, AppliedShard};
use crate::status::{READY, SPREAD, UP_TO_DATE, Verdict};
use crate::watches::{self, Watches, children_of};

/// Secrets are not watched, so this is how soon a deleted one is noticed.
const RESYNC: Duration = Duration::from_secs(60);
pub const RETRY: Duration = Duration::from_secs(5);
/// The client has no limit of its own. What was applied in time is not applied again.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reconciler {
    client: Client,
    watches: Watches,
    loops: Arc<ControlLoops>,
    image: NodeImage,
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
        image: NodeImage,
        leads: watch::Receiver<bool>,
    ) -> Self {
        Self { client, watches, loops, image, leads, notes: Mutex::default() }
    }

    pub async fn reconcile(&self, manifest: &Manifest) -> Result<Action, Error> {
        if manifest.meta().deletion_timestamp.is_some() || !*self.leads.borrow() {
            return Ok(Action::await_change());
        }
        let before = manifest.0.as_ref().ok().and_then(|object| object.status.as_ref());
        let mut status = before.cloned().unwrap_or_default();
        status.observed_generation = manifest.meta().generation;

        let outcome = match Cluster::validate(manifest) {
            Ok(cluster) => self.reconcile_valid(&cluster, &mut status).await,
            Err(error) => {
                // A fixed time: the last status cannot be read, and a new one would be a new write.
                let since = manifest.creation_timestamp().map(|time| time.0).unwrap_or_default();
                status.set(READY, Err((&error).into()), since);
                status.set(UP_TO_DATE, Err((&error).into()), since);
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
        let (pods, machines) = (children_of(&self.watches.pods, cluster), self.watches.machines());
        let placement = Placement::new(cluster, &pods, &machines);
        // First, and whatever comes of the rest, since this is what brings redundancy back.
        let replaced =
            within_time("delete pods", self.replace_pods(cluster, &placement, &mut notes)).await;
        let shards =
            within_time("apply the children", self.apply(cluster, &mut notes.applied)).await;
        let shards = shards.and_then(|shards| replaced.map(|()| shards));
        status.set(SPREAD, placement.judge(), Timestamp::now());

        let view = self.loops.view(&cluster.id);
        if let Some(verdict) = self.readiness(cluster, &view, shards.as_ref().err(), status) {
            let verdict = notes.settling.filter(verdict, status.holds(READY), Instant::now());
            status.set(READY, verdict, Timestamp::now());
        }
        let verdict = shards.as_deref().map_err(Into::into).and_then(up_to_date::judge);
        status.set(UP_TO_DATE, verdict, Timestamp::now());
        if view.informed {
            status.primaries = view.shards.into_iter().map(|shard| shard.primary).collect();
        }

        let settled_in = notes.settling.remaining(Instant::now()).filter(|_| !status.holds(READY));
        self.keep(cluster, notes);
        shards.map(|_| Action::requeue(settled_in.unwrap_or(RESYNC)))
    }

    async fn replace_pods(
        &self,
        cluster: &Cluster,
        placement: &Placement<'_>,
        notes: &mut Notes,
    ) -> Result<(), Error> {
        let (client, view) = (&self.client, self.loops.view(&cluster.id));
        let mut applier = Applier { client, cluster, applied: &mut notes.applied };
        for pod in placement.stranded(&view).collect::<Vec<_>>() {
            if applier.delete_by_force(pod).await? {
                events::pod_deleted(client, cluster, pod, "its machine is dead").await;
            }
        }
        if let Some(pod) = placement.misplaced(&view, &mut notes.passed_over)
            && applier.delete(pod).await?
        {
            let why = "a machine has opened that is further from its shard's other copies";
            events::pod_deleted(client, cluster, pod, why).await;
        }
        Ok(())
    }

    /// In this order, so that a pod finds its Secrets and its Service when it starts.
    async fn apply(
        &self,
        cluster: &Cluster,
        applied: &mut Applied,
    ) -> Result<Vec<AppliedShard>, Error> {
        let Self { client, watches, .. } = self;
        let nodes_exist = !children_of(&watches.stateful_sets, cluster).is_empty();
        Credentials::new(client, cluster).ensure(nodes_exist).await?;
        if self.loops.view(&cluster.id).epoch.is_none() {
            // The control loop can only log that the topology's name is taken.
            TopologyStore::new(client, cluster).read().await?;
        }

        let mut applier = Applier { client, cluster, applied };
        applier.apply(&watches.services, service::for_cluster(cluster)).await?;
        let mut shards = Vec::new();
        for shard in cluster.shard_ids() {
            let current =
                watches::named(&watches.stateful_sets, cluster, &cluster.shard_name(shard))
                    .and_then(|set| set.spec.as_ref()?.replicas?.try_into().ok());
            let view = self.loops.view(&cluster.id);
            let size = sizing::size(cluster, shard, current.unwrap_or(0), &view);
            for pod in (0..size.pods).map(|ordinal| cluster.pod_name(shard, ordinal)) {
                applier.apply(&watches.services, service::for_pod(cluster, pod)).await?;
            }
            applier.apply(&watches.budgets, disruption_budget::build(cluster, shard)).await?;
            let stateful_set = stateful_set::build(cluster, shard, size.pods, &self.image);
            let stateful_set = applier.apply(&watches.stateful_sets, stateful_set).await?;
            shards.push(AppliedShard { stateful_set, held: size.held });

            for service in children_of(&watches.services, cluster) {
                let place = cluster.place_of(&service.name_any());
                let spare = place.is_some_and(|(of, ordinal)| of == shard && ordinal >= size.pods);
                if spare && cluster.owns(&*service) {
                    applier.delete(&*service).await?;
                }
            }
        }
        Ok(shards)
    }

    /// `None` leaves the condition as it is: a new control loop knows nothing yet.
    fn readiness(
        &self,
        cluster: &Cluster,
        view: &View,
        error: Option<&Error>,
        status: &CacheClusterStatus,
    ) -> Option<Verdict> {
        let pods = children_of(&self.watches.pods, cluster);
        let endpoints = children_of(&self.watches.endpoints, cluster);
        let verdict = ready::judge(cluster, &Observed { view, pods: &pods, endpoints: &endpoints });
        match error {
            None | Some(Error::Api { .. }) if !view.informed && status.holds(READY) => None,
            // A cluster that serves is ready, even if a change to it is being refused.
            Some(Error::Api { .. }) if verdict.is_ok() => Some(verdict),
            Some(error) => Some(Err(error.into())),
            None => Some(verdict),
        }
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

async fn within_time<T>(
    action: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Error::Api { action: action.into(), cause: format!("not done after {TIMEOUT:?}") })
    })
}
