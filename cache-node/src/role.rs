//! Takes the node from one role to the next, as topologies arrive.

use std::sync::Arc;

use ringcache_control::{BootId, Topology};
use tokio::task::{JoinHandle, spawn_local};
use tracing::info;

use crate::node::{Node, now};
use crate::replication;
use crate::routes::{Role, Routes};

/// Runs on a worker. The task that applies the stream runs on the same one, so it cannot be in the
/// middle of a batch when it is stopped.
pub async fn follow_orders(node: &'static Node) {
    let mut orders = node.orders.subscribe();
    orders.mark_changed();
    let mut following: Option<(BootId, JoinHandle<()>)> = None;
    while orders.changed().await.is_ok() {
        let order = orders.borrow_and_update().clone();
        let Some(topology) = order.topology else { continue };
        if order.closing {
            // The keys and the stream stay, for the replicas to finish with.
            node.routes.send_replace(Routes::new(topology, Role::None));
            return;
        }
        let routes = Routes::new(topology.clone(), Role::of(node.boot, &topology));
        let (was, is) = (node.routes.borrow().role(), routes.role());
        let source = routes.source().cloned();

        let is_outdated =
            |(boot, _): &mut (BootId, _)| Some(*boot) != source.as_ref().map(|s| s.boot);
        if let Some((_, task)) = following.take_if(is_outdated) {
            task.abort();
            let _ = task.await;
        }
        if was != is {
            info!(epoch = %topology.epoch, role = ?is, "taking a new role");
            if matches!(was, Role::Primary(_)) {
                step_down(node, &topology).await;
            }
            if let Role::Primary(shard) = is {
                step_up(node, topology.shards[shard.index()].inherits);
            }
        }
        node.routes.send_replace(routes);
        if let (None, Some(source)) = (&following, source) {
            following = Some((source.boot, spawn_local(replication::follow(node, source))));
        }
    }
}

fn step_up(node: &Node, inherits: Option<BootId>) {
    if node.copy.source() != inherits {
        node.store.access(now()).clear();
    }
    node.backlog.open();
    node.copy.forget();
}

/// Another node has taken writes since, so nothing that is held here may be served again.
async fn step_down(node: &Node, topology: &Arc<Topology>) {
    node.routes.send_replace(Routes::new(topology.clone(), Role::None));
    finish_batches(node).await;
    node.store.set_subscriber(None);
    node.backlog.close();
    node.store.access(now()).clear();
}

/// Returns once no worker is in a batch that began under earlier routes.
pub async fn finish_batches(node: &Node) {
    for worker in &node.workers {
        worker.call(|_| ()).await;
    }
}
