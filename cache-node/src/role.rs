//! Takes the node from one duty to the next, as topologies arrive. [`Duty`] has the rules.

use std::time::Duration;

use ringcache_control::duty::{Change, Duty, Intake, Keys};
use ringcache_control::{BootId, Member, Phase, Shard, ShardId, SlotSet, Topology};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use crate::clock::now;
use crate::fencing::gossip;
use crate::node::Node;
use crate::replication;
use crate::routes::Routes;
use crate::sweep::{empty_slots, empty_slots_gently};
use crate::worker::Worker;

/// Runs on a worker. The tasks that change the store for it run on the same one, so none of them
/// can be in the middle of a batch when it is stopped.
pub async fn follow_orders(worker: &'static Worker) {
    let (node, mut orders) = (worker.node, worker.node.orders.subscribe());
    let mut state =
        State { worker, duty: Duty::Idle, following: None, importing: None, sweeping: None };
    loop {
        let (is_closing, received) = (orders.borrow_and_update().closing, node.copy.received());
        let (change, now) =
            node.fence.with(|leases, now| (state.duty.next(leases, received, now), now));
        let again_at =
            change.as_ref().and_then(|it| it.again_at).map(|at| Instant::now() + (at - now));
        if let Some(change) = change {
            let epoch = change.topology.epoch;
            if is_closing {
                // The keys and the stream stay, for the replicas to finish with.
                (state.importing, state.sweeping) = (None, None);
                switch_routes(node, Routes::new(change.topology, Duty::Idle, SlotSet::EMPTY)).await;
            } else {
                state.apply(change).await;
            }
            node.acted_on.send_replace(Some(epoch));
        }
        let wait = again_at.map_or(Duration::MAX, |at| at - Instant::now());
        let _ = timeout(wait, orders.changed()).await;
    }
}

struct State {
    worker: &'static Worker,
    duty: Duty,
    following: Option<Task<BootId>>,
    importing: Option<Task<Intake>>,
    sweeping: Option<Task<SlotSet>>,
}

/// Stops when it is dropped.
struct Task<T> {
    purpose: T,
    _running: JoinSet<()>,
}

impl<T> Task<T> {
    fn start(purpose: T, work: impl Future<Output = ()> + 'static) -> Self {
        let mut running = JoinSet::new();
        running.spawn_local(work);
        Self { purpose, _running: running }
    }
}

impl State {
    async fn apply(&mut self, Change { topology, duty, keys, served, borrowed, .. }: Change) {
        let (node, before) = (self.worker.node, self.worker.routes());
        let imported =
            if keys == Keys::Drop { Default::default() } else { node.copy.received().imported };
        let (intake, strays) = (duty.intake(&topology, imported), duty.strays(&topology));
        let is_new = duty != self.duty;
        self.importing.take_if(|it| is_new || Some(&it.purpose) != intake.as_ref());
        self.sweeping.take_if(|it| is_new || it.purpose != strays);
        if is_new {
            info!(epoch = %topology.epoch, ?duty, "taking a new role");
        }

        let lost = before.served().clone() - &served;
        if keys != Keys::Keep {
            self.following = None;
            switch_routes(node, before.without_role()).await;
        } else if !lost.is_empty() {
            switch_routes(node, before.without(&lost)).await;
        }
        match keys {
            Keys::Keep => {}
            Keys::Drop => drop_keys(node),
            Keys::HandOver => {
                let evicted = node.store.access(0).stats().evicted;
                node.backlog.seal(&node.store, |end| node.copy.demote(node.boot, end, evicted));
            }
        }
        if let Duty::Serve { shard, .. } = duty {
            self.following = None;
            self.lead(&topology, duty, &topology.shards[shard.index()], !served.is_empty());
        }
        self.duty = duty;

        // Until the new owner knows, it would send back every client that was sent to it.
        let export = duty.export(&topology).filter(|it| it.is_committed());
        let heir = match (keys, export) {
            (Keys::HandOver, _) => before.home(),
            (_, Some(export)) if !lost.is_empty() => Some(export.to),
            _ => None,
        };
        export.inspect(|it| node.backlog.yield_slots(it.id));
        if let Some(heir) = heir {
            gossip::tell(node, &topology.shards[heir.index()].primary, &topology).await;
        }

        empty_slots(node, &(borrowed - before.served())).await;
        switch_routes(node, Routes::new(topology.clone(), duty, served)).await;
        self.start_tasks(&topology, intake, strays);
    }

    fn lead(&self, topology: &Topology, duty: Duty, shard: &Shard, has_slots: bool) {
        let Worker { node, stats, .. } = self.worker;
        let is_followed = !shard.replicas.is_empty() || duty.export(topology).is_some();
        if duty == self.duty {
            if is_followed != node.backlog.is_recording() {
                node.backlog.open(&node.store, is_followed, None);
            }
            return;
        }
        let position = node.copy.exact_position(node.store.access(0).stats().evicted);
        node.backlog.open(&node.store, is_followed, position);
        node.copy.forget_source();
        match shard.inherits {
            Some(_) if shard.phase == Phase::Switching => stats.switchovers.add(1),
            Some(_) => stats.promotions.add(1),
            None if has_slots && shard.since != Default::default() => stats.empty_starts.add(1),
            None => {}
        }
    }

    fn start_tasks(&mut self, topology: &Topology, intake: Option<Intake>, strays: SlotSet) {
        let node = self.worker.node;
        let member = |boot| topology.members().find(|member| member.boot == boot).cloned();
        match self.duty {
            Duty::Follow { shard, source } => self.follow(topology, shard, member(source)),
            Duty::Idle => self.following = None,
            Duty::Serve { .. } if self.sweeping.is_none() => {
                self.sweeping = Some(Task::start(strays.clone(), empty_slots_gently(node, strays)));
            }
            Duty::Serve { .. } => {}
        }
        if let (None, Some(intake)) = (&self.importing, intake) {
            let work = replication::import(node, intake.clone(), intake.source.and_then(member));
            self.importing = Some(Task::start(intake, work));
        }
        let is_read = |it: &Shard| it.phase == Phase::Switching && it.inherits == Some(node.boot);
        if node.backlog.is_sealed() && !topology.shards.iter().any(is_read) {
            node.backlog.close(&node.store);
        }
    }

    fn follow(&mut self, topology: &Topology, shard: ShardId, source: Option<Member>) {
        let (node, shard) = (self.worker.node, &topology.shards[shard.index()]);
        let earlier =
            self.following.take_if(|it| Some(it.purpose) != source.as_ref().map(|it| it.boot));
        let (None, Some(source)) = (&self.following, source) else { return };
        // With the whole of the old primary's stream, it needs no full sync from the new one.
        let earlier = earlier
            .filter(|it| shard.phase == Phase::Switching && shard.inherits == Some(it.purpose));
        let deadline = Instant::now() + topology.failover_timeout.silent_guard();
        self.following = Some(Task::start(source.boot, async move {
            let is_unread = |it: &Task<_>| node.copy.received().end_of != Some(it.purpose);
            while earlier.as_ref().is_some_and(is_unread) && Instant::now() < deadline {
                sleep(Duration::from_millis(1)).await;
            }
            drop(earlier);
            replication::follow(node, source).await;
        }));
    }
}

fn drop_keys(node: &Node) {
    node.backlog.close(&node.store);
    node.copy.forget();
    node.store.access(now()).clear();
}

async fn switch_routes(node: &Node, routes: Routes) {
    let before = node.routes.borrow().clone();
    let lost =
        [before.served().clone() - routes.served(), before.copied().clone() - routes.copied()];
    node.routes.send_replace(routes);
    finish_batches(node).await;
    // The next owner will not know who has copies.
    if lost.iter().any(|slots| !slots.is_empty()) {
        node.store.invalidate_all();
    }
}

/// Returns once no worker is in a batch that began under earlier routes.
pub async fn finish_batches(node: &Node) {
    for worker in &node.workers {
        worker.call(|_| ()).await;
    }
}
