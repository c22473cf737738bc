//! Notices a worker that hangs. The control thread would otherwise keep its node the primary.

use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep;
use tracing::{error, info};

use crate::node::Node;
use crate::role::finish_batches;

pub async fn run(node: &Node) {
    loop {
        let timeout = node.fence.timeout();
        let watch = async {
            // In many short sleeps, so that time in which the whole process stood does not count.
            for _ in 0..timeout.patience().as_millis() / timeout.interval().as_millis() {
                sleep(timeout.interval()).await;
            }
            error!(waited = ?timeout.patience(), "a worker hangs: giving up leases and probes");
            node.fence.is_stalled.store(true, Relaxed);
            std::future::pending().await
        };
        tokio::select! {
            () = finish_batches(node) => {}
            () = watch => {}
        }
        if node.fence.is_stalled.swap(false, Relaxed) {
            info!("every worker runs again");
        }
        sleep(timeout.lease()).await;
    }
}
