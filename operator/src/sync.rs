//! Applies the children that a cluster should have now, and deletes those that it should not.

use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;
use ringcache_control::{ShardId, View};

use crate::apply::Applier;
use crate::children::{disruption_budget, network_policy, service, stateful_set};
use crate::cluster::Cluster;
use crate::control::TopologyStore;
use crate::credentials::renewal::Certificates;
use crate::credentials::{Secrets, clients};
use crate::error::Error;
use crate::installation::Installation;
use crate::watches::{Watches, children_of};

/// What came of a round, in which a child that fails holds up only those that depend on it.
pub struct Synced {
    pub certificates: Option<Certificates>,
    /// A new pod would find all that it needs.
    pub pods_can_start: bool,
    /// The first failure.
    pub outcome: Result<(), Error>,
}

#[derive(Default)]
struct FirstFailure(Option<Error>);

impl FirstFailure {
    fn note<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.0.get_or_insert(error)).ok()
    }
}

/// In this order, so that a pod finds its Secrets, its policy and its Service when it starts.
pub async fn apply_children(
    applier: &mut Applier<'_>,
    watches: &Watches,
    view: &View,
    installation: &Installation,
) -> Synced {
    let (client, cluster) = (applier.client, applier.cluster);
    let mut failure = FirstFailure::default();
    let nodes_exist = !children_of(&watches.stateful_sets, cluster).is_empty();
    let certificates = failure.note(Certificates::ensure(client, cluster, nodes_exist).await);
    failure.note(clients::ensure(&Secrets::new(client, cluster), cluster, nodes_exist).await);
    if view.epoch.is_none() {
        // The control loop can only log that the topology's name is taken.
        failure.note(TopologyStore::new(client, cluster).read().await);
    }
    let template = failure.note(stateful_set::template(cluster, ShardId(0), installation));
    let mut pods_can_start = failure.0.is_none();

    if let Some(pod) = template.and_then(|it| it.spec) {
        let has_policy = failure.note(apply_policy(applier, watches, &pod).await).is_some();
        // Nothing else guards a port that asks for no password.
        pods_can_start &= has_policy || !cluster.declared.memcached.without_password;
    }
    failure.note(applier.apply(&watches.services, service::for_cluster(cluster)).await);
    let sizes = sizes(cluster, watches, view);
    for (shard, &pods) in (0..).map(ShardId).zip(&sizes) {
        for ordinal in (0..pods).filter(|_| cluster.has_cluster_port()) {
            let service = service::for_pod(cluster, cluster.pod_name(shard, ordinal));
            failure.note(applier.apply(&watches.services, service).await);
        }
        let budget = disruption_budget::build(cluster, shard);
        failure.note(applier.apply(&watches.budgets, budget).await);
        if pods_can_start
            && let Some(set) = failure.note(stateful_set::build(cluster, shard, pods, installation))
        {
            failure.note(applier.apply(&watches.stateful_sets, set).await);
        }
    }
    retire_spares(applier, watches, &sizes, &mut failure).await;
    Synced { certificates, pods_can_start, outcome: failure.0.map_or(Ok(()), Err) }
}

async fn apply_policy(
    applier: &mut Applier<'_>,
    watches: &Watches,
    pod: &PodSpec,
) -> Result<(), Error> {
    if !applier.cluster.declared.network_policy.enabled {
        return applier.delete_where(&watches.network_policies, |_| true).await;
    }
    let policy = network_policy::build(applier.cluster, pod, applier.client.default_namespace());
    applier.apply(&watches.network_policies, policy).await.map(drop)
}

async fn retire_spares(
    applier: &mut Applier<'_>,
    watches: &Watches,
    sizes: &[u16],
    failure: &mut FirstFailure,
) {
    let cluster = applier.cluster;
    let size = |shard: ShardId| sizes.get(shard.index()).copied().unwrap_or(0);
    for service in children_of(&watches.services, cluster).iter().filter(|it| cluster.owns(&***it))
    {
        let name = service.name_any();
        if cluster.place_of(&name).is_some_and(|(shard, ordinal)| ordinal >= size(shard)) {
            let former = service::for_former_pod(cluster, name);
            failure.note(applier.apply(&watches.services, former).await);
        }
    }
    let is_spare =
        |name: String| cluster.shard_named(&name).is_some_and(|it| it.index() >= sizes.len());
    failure.note(applier.delete_where(&watches.stateful_sets, is_spare).await);
    failure.note(applier.delete_where(&watches.budgets, is_spare).await);
}

/// By shard. Nothing shrinks but on the planner's word.
fn sizes(cluster: &Cluster, watches: &Watches, view: &View) -> Vec<u16> {
    if view.informed && view.epoch.is_some() && view.spec.as_ref() == Some(&cluster.spec) {
        return view.fleet.pods.clone();
    }
    let mut sizes = vec![cluster.spec.replicas + 1; cluster.spec.shards.into()];
    for set in children_of(&watches.stateful_sets, cluster) {
        let pods = set.spec.as_ref().and_then(|spec| u16::try_from(spec.replicas?).ok());
        if let Some((shard, pods)) = cluster.shard_named(&set.name_any()).zip(pods) {
            sizes.resize(sizes.len().max(shard.index() + 1), cluster.spec.replicas + 1);
            sizes[shard.index()] = sizes[shard.index()].max(pods);
        }
    }
    sizes
}
