//! What a node does between SIGTERM and its exit.

use std::time::Duration;

use ringcache_control::Topology;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::limits::{HOLD, RETRY};
use crate::node::Node;
use crate::role;

const FLUSH_TO_REPLICAS: Duration = Duration::from_secs(1);
/// For every machine's kube-proxy to take the pod out of its Service.
const LEAVE_SERVICE: Duration = Duration::from_secs(3);
/// For the control loop to see the release, and for nodes and cluster clients to turn elsewhere.
const LINGER: Duration = Duration::from_secs(1);

/// It serves on for up to `patience`, for the control loop to hand its work to others.
pub async fn leave(node: &Node, patience: Duration) {
    let began = Instant::now();
    if node.settings.identity.is_some() {
        info!("leaving");
        node.orders.send_modify(|orders| orders.leaving = true);
        if timeout(patience, await_relief(node)).await != Ok(true) {
            warn!("giving up its role with nobody to take over");
        }
        node.orders.send_modify(|orders| orders.closing = true);
        if timeout(FLUSH_TO_REPLICAS, flush(node)).await.is_err() {
            warn!("leaving before every replica has confirmed the last writes");
        }
        node.fence.with(|leases, _| leases.release());
        sleep_until((began + LEAVE_SERVICE).max(Instant::now() + LINGER)).await;
    }
    let _ = timeout(HOLD, drain_connections(node)).await;
}

/// Gives up if no control loop is left to arrange it, as when the whole cluster is deleted.
async fn await_relief(node: &Node) -> bool {
    let is_needed = |topology: &Topology| topology.relies_on(node.boot);
    while node.routes.borrow().topology().is_some_and(is_needed) {
        if node.probed_at.lock().elapsed() > node.fence.timeout().out_of_sync() {
            return false;
        }
        sleep(RETRY).await;
    }
    true
}

/// Gives the replicas every write that was acknowledged.
async fn flush(node: &Node) {
    let _ = node.routes.subscribe().wait_for(|routes| !routes.is_primary()).await;
    role::finish_batches(node).await;
    node.backlog.ask_for_acknowledgements();
    while node.backlog.replica_lags().into_iter().flatten().any(|lag| lag > 0) {
        sleep(RETRY).await;
    }
}

/// Returns when all that has been read is answered. What comes later is not run.
async fn drain_connections(node: &Node) {
    for worker in &node.workers {
        worker.call(|worker| worker.is_draining.set(true)).await;
    }
    for worker in &node.workers {
        while worker.call(|worker| worker.busy_connections.get()).await > 0 {
            sleep(RETRY).await;
        }
    }
    // The exit resets a connection with unread input, which drops replies that are still unsent.
    sleep(RETRY).await;
}
