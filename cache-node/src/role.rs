//! Takes the node from one duty to the next, as topologies arrive. [`Duty`] has the rules.

use std::time::Duration;

use ringcache_control::duty::{Change, Duty};
use ringcache_control::{BootId, Epoch, Shard, Slot};
use ringcache_store::Cursor;
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::timeout;
use tracing::info;

use crate::node::{Node, now};
use crate::replication;
use crate::routes::{Role, Routes};
use crate::worker::Worker;

/// Runs on a worker. The task that applies the stream runs on the same one, so it cannot be in the
/// middle of a batch when it is stopped.
pub async fn follow_orders(worker: &'static Worker) {
    let (node, mut orders) = (worker.node, worker.node.orders.subscribe());
    let mut state = State { worker, duty: Duty::Idle, following: None };
    loop {
        let is_closing = orders.borrow_and_update().closing;
        let (change, now) = node.fence.with(|leases, now| (state.duty.next(leases, now), now));
        let again_at = change.as_ref().and_then(|change| change.again_at);
        if let Some(change) = change {
            let epoch = change.topology.epoch;
            if is_closing {
                // The keys and the stream stay, for the replicas to finish with.
                switch_routes(node, Routes::new(change.topology, Role::None)).await;
            } else {
                state.apply(change).await;
            }
            node.acted_on.send_replace(Some(epoch));
        }
        let _ = timeout(again_at.map_or(Duration::MAX, |at| at - now), orders.changed()).await;
    }
}

struct State {
    worker: &'static Worker,
    duty: Duty,
    following: Option<(BootId, JoinHandle<()>)>,
}

impl State {
    async fn apply(&mut self, Change { topology, duty, drops_keys, .. }: Change) {
        let node = self.worker.node;
        let routes = Routes::new(topology.clone(), duty.into());
        let source = routes.source().cloned();
        let is_outdated =
            |(boot, _): &mut (BootId, _)| Some(*boot) != source.as_ref().map(|s| s.boot);
        if let Some((_, task)) = self.following.take_if(is_outdated) {
            task.abort();
            let _ = task.await;
        }
        if duty != self.duty {
            info!(epoch = %topology.epoch, ?duty, "taking a new role");
            if drops_keys {
                switch_routes(node, Routes::new(topology.clone(), Role::None)).await;
                drop_keys(node);
            }
            if let Duty::Serve { shard, .. } = duty {
                step_up(self.worker, &topology.shards[shard.index()]);
            }
            self.duty = duty;
        }
        let before = node.routes.borrow().clone();
        let returned = Slot::all().map(Slot::number);
        let returned: Vec<_> =
            returned.filter(|&it| before.serves(it) && !routes.serves(it)).collect();
        switch_routes(node, routes).await;
        for slot in returned {
            drop_slot(node, slot).await;
        }
        if let (None, Some(source)) = (&self.following, source) {
            self.following = Some((source.boot, spawn_local(replication::follow(node, source))));
        }
    }
}

fn step_up(worker: &Worker, shard: &Shard) {
    worker.node.backlog.open();
    worker.node.copy.forget();
    if shard.inherits.is_some() {
        worker.stats.promotions.add(1);
    } else if shard.since != Epoch::default() {
        worker.stats.empty_starts.add(1);
    }
}

fn drop_keys(node: &Node) {
    node.store.set_subscriber(None);
    node.backlog.close();
    node.copy.forget();
    node.store.access(now()).clear();
}

/// The slot was lent to this node. Should it be lent again, its keys would be old by then.
async fn drop_slot(node: &Node, slot: u16) {
    let mut cursor = Cursor::start_of(slot);
    while let Some(at) = cursor.filter(|at| at.slot() == slot) {
        // At time zero nothing has expired, so nothing is passed over.
        let (mut access, mut keys) = (node.store.access(0), Vec::new());
        cursor = access.scan(at, |key, _| {
            keys.push(key.to_vec());
            true
        });
        keys.iter().for_each(|key| _ = access.delete(node.store.key(key)));
        drop(access);
        if !keys.is_empty() {
            yield_now().await;
        }
    }
}

async fn switch_routes(node: &Node, routes: Routes) {
    node.routes.send_replace(routes);
    finish_batches(node).await;
}

/// Returns once no worker is in a batch that began under earlier routes.
pub async fn finish_batches(node: &Node) {
    for worker in &node.workers {
        worker.call(|_| ()).await;
    }
}
