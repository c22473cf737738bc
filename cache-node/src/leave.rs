//! What a node does between SIGTERM and its exit.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use crate::limits::RETRY;
use crate::node::{Node, Orders};
use crate::role;

/// Within the two seconds that the kubelet gives even a pod that is deleted by force.
const LEAVE: Duration = Duration::from_millis(1500);
/// The rest is for the control loop to see the release.
const FLUSH_TO_REPLICAS: Duration = Duration::from_secs(1);

/// Stops serving, gives the replicas every write that was acknowledged, and releases its role.
pub async fn leave(node: &Node) {
    let deadline = Instant::now() + LEAVE;
    node.orders.send_modify(|orders| orders.closing = true);
    if timeout(FLUSH_TO_REPLICAS, flush(node)).await.is_err() {
        warn!("leaving before every replica has confirmed the last writes");
    }
    node.fence.with(|leases, _| leases.release());
    if node.settings.identity.is_some() {
        // Until it is replaced, its answers to probes are the proof that spares its heir the wait.
        let is_replaced =
            |orders: &Orders| orders.topology.iter().all(|it| it.led_by(node.boot).is_none());
        let _ = timeout_at(deadline, node.orders.subscribe().wait_for(is_replaced)).await;
    }
}

async fn flush(node: &Node) {
    let _ = node.routes.subscribe().wait_for(|routes| !routes.serves_any()).await;
    role::finish_batches(node).await;
    node.backlog.ask_for_acknowledgements();
    while node.backlog.replica_lags().into_iter().flatten().any(|lag| lag > 0) {
        sleep(RETRY).await;
    }
}
