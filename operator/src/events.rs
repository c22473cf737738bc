//! Kubernetes events on the `CacheCluster`. Each is logged too, so none is tried twice.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::runtime::events::{self, EventType, Recorder};
use kube::{Client, Resource, ResourceExt};
use ringcache_control::Event;
use ringcache_control::renewal::Step;
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::crd::CacheCluster;

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn publish(client: &Client, cluster: &Cluster, event: &Event) {
    let (type_, reason) = match event {
        Event::Formed { .. } => (EventType::Normal, "Formed"),
        Event::Rebuilt => (EventType::Warning, "TopologyRebuilt"),
        Event::Promoted { .. } => (EventType::Warning, "Promoted"),
        Event::Switched { .. } => (EventType::Normal, "SwitchedOver"),
        Event::ShardAdded { .. } => (EventType::Normal, "ShardAdded"),
        Event::ShardRemoved { .. } => (EventType::Normal, "ShardRemoved"),
        Event::Lost { .. } => (EventType::Warning, "ShardLost"),
        Event::Lent { .. } => (EventType::Warning, "SlotsLent"),
        Event::StartedEmpty { .. } => (EventType::Warning, "StartedEmpty"),
        Event::OutOfSync { .. } => (EventType::Warning, "ReplicaOutOfSync"),
        Event::Left { .. } => (EventType::Normal, "ReplicaLeft"),
        // There are so many of these that they would bury the rest.
        Event::Joined { .. } | Event::InSync { .. } | Event::Moved { .. } => return,
    };
    record(client, cluster, type_, reason, "StoreTopology", event.to_string()).await;
}

pub async fn pod_deleted(client: &Client, cluster: &Cluster, pod: &Pod, why: &str) {
    let note = format!("deleted pod {}, because {why}", pod.name_any());
    tracing::info!("{note}");
    record(client, cluster, EventType::Normal, "PodReplaced", "DeletePod", note).await;
}

pub async fn renewal_advanced(client: &Client, cluster: &Cluster, step: Step) {
    let (reason, note) = match step {
        Step::TrustingNew => ("RenewingAuthority", "nodes are told to trust a new authority"),
        Step::UsingNew => ("RenewingAuthority", "nodes get a certificate from the new authority"),
        Step::DroppingOld => ("RenewingAuthority", "nodes are told to drop the old authority"),
        Step::Done => ("AuthorityRenewed", "nodes trust only the new authority"),
    };
    tracing::info!("{note}");
    record(client, cluster, EventType::Normal, reason, "RenewAuthority", note.into()).await;
}

pub async fn authority_lost(client: &Client, cluster: &Cluster) {
    let name = cluster.ca_secret_name();
    let note = format!("Secret {name} was lost; nodes are told to trust a new authority");
    tracing::warn!("{note}");
    record(client, cluster, EventType::Warning, "AuthorityLost", "RenewAuthority", note).await;
}

async fn record(
    client: &Client,
    cluster: &Cluster,
    type_: EventType,
    reason: &str,
    action: &str,
    note: String,
) {
    let event = events::Event {
        type_,
        reason: reason.into(),
        note: Some(note),
        action: action.into(),
        secondary: None,
    };
    let regarding = ObjectReference {
        api_version: Some(CacheCluster::api_version(&()).into()),
        kind: Some(CacheCluster::kind(&()).into()),
        namespace: Some(cluster.namespace.clone()),
        name: Some(cluster.name.clone()),
        uid: Some(cluster.id.0.clone()),
        ..Default::default()
    };
    // A recorder that is kept would merge two promotions, and drop the second one's note.
    let recorder = Recorder::new(client.clone(), "ringcache.dev/operator".into());
    match timeout(PUBLISH_TIMEOUT, recorder.publish(&event, &regarding)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(reason, %error, "cannot publish an event"),
        Err(error) => tracing::warn!(reason, %error, "cannot publish an event"),
    }
}
