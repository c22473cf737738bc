//! Turns the control loop's events into Kubernetes events on the `CacheCluster`.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{self, EventType, Recorder};
use kube::{Client, Resource};
use ringcache_control::Event;
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::crd::CacheCluster;

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(10);

/// The loop has logged the event already, so one that cannot be published is not tried again.
pub async fn publish(client: &Client, cluster: &Cluster, event: &Event) {
    let (type_, reason) = match event {
        Event::Formed { .. } => (EventType::Normal, "Formed"),
        Event::Rebuilt => (EventType::Warning, "TopologyRebuilt"),
        Event::Promoted { .. } => (EventType::Warning, "Promoted"),
        Event::Lost { .. } => (EventType::Warning, "ShardLost"),
        Event::Lent { .. } => (EventType::Warning, "SlotsLent"),
        Event::StartedEmpty { .. } => (EventType::Warning, "StartedEmpty"),
        Event::OutOfSync { .. } => (EventType::Warning, "ReplicaOutOfSync"),
        Event::Left { .. } => (EventType::Normal, "ReplicaLeft"),
        // Two for each replica that starts would bury the rest.
        Event::Joined { .. } | Event::InSync { .. } => return,
    };
    let event = events::Event {
        type_,
        reason: reason.into(),
        note: Some(event.to_string()),
        action: "StoreTopology".into(),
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
