//! Applies the children that a cluster should have now, and deletes those that it should not.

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

/// In this order, so that a pod finds its Secrets, its policy and its Service when it starts.
pub async fn apply_children(
    applier: &mut Applier<'_>,
    watches: &Watches,
    view: &View,
    installation: &Installation,
) -> Result<Certificates, Error> {
    let (client, cluster) = (applier.client, applier.cluster);
    let nodes_exist = !children_of(&watches.stateful_sets, cluster).is_empty();
    let secrets = Secrets::new(client, cluster);
    clients::ensure(&secrets, cluster, nodes_exist).await?;
    let certificates = Certificates::ensure(&secrets, cluster, nodes_exist).await?;
    if view.epoch.is_none() {
        // The control loop can only log that the topology's name is taken.
        TopologyStore::new(client, cluster).read().await?;
    }

    let pod = stateful_set::template(cluster, ShardId(0), installation)?.spec.unwrap_or_default();
    if cluster.declared.network_policy.enabled {
        let policy = network_policy::build(cluster, &pod, client.default_namespace());
        applier.apply(&watches.network_policies, policy).await?;
    } else {
        applier.delete_where(&watches.network_policies, |_| true).await?;
    }
    applier.apply(&watches.services, service::for_cluster(cluster)).await?;
    let sizes = sizes(cluster, watches, view);
    for (shard, &pods) in (0..).map(ShardId).zip(&sizes) {
        for ordinal in (0..pods).filter(|_| cluster.has_cluster_port()) {
            let service = service::for_pod(cluster, cluster.pod_name(shard, ordinal));
            applier.apply(&watches.services, service).await?;
        }
        applier.apply(&watches.budgets, disruption_budget::build(cluster, shard)).await?;
        let stateful_set = stateful_set::build(cluster, shard, pods, installation)?;
        applier.apply(&watches.stateful_sets, stateful_set).await?;
    }

    let size = |shard: ShardId| sizes.get(shard.index()).copied().unwrap_or(0);
    for service in children_of(&watches.services, cluster).iter().filter(|it| cluster.owns(&***it))
    {
        let name = service.name_any();
        if cluster.place_of(&name).is_some_and(|(shard, ordinal)| ordinal >= size(shard)) {
            applier.apply(&watches.services, service::for_former_pod(cluster, name)).await?;
        }
    }
    let is_spare =
        |name: String| cluster.shard_named(&name).is_some_and(|it| it.index() >= sizes.len());
    applier.delete_where(&watches.stateful_sets, is_spare).await?;
    applier.delete_where(&watches.budgets, is_spare).await?;
    Ok(certificates)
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
