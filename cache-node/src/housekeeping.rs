//! A node's periodic chores: reclaiming memory, closing strangers, delayed flushes, ending old
//! watches, invalidating tracked keys, and measuring its size.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::forward::copies;
use crate::limits::UNCOUNTED_BYTES;
use crate::node::Node;
use crate::process::resident_bytes;
use crate::worker::Worker;

const IDLE_INTERVAL: Duration = Duration::from_millis(100);
/// Rest for this many times as long as the work took, which leaves clients most of the worker.
const REST_RATIO: u32 = 4;
/// Timers are no finer than this, so short chores are done several at a time.
const SLICE: Duration = Duration::from_micros(500);

pub async fn run(worker: &'static Worker) {
    let node = worker.node;
    let mut measured = Instant::now();
    loop {
        let (began, now) = (Instant::now(), node.store_time());
        let mut busy = true;
        while busy && began.elapsed() < SLICE {
            busy = node.store.tidy(now);
        }
        worker.stats.unauthenticated_connections.add(node.clients.close_strangers());
        crate::memcached::flush_if_due(node);
        node.store.forget_old_watches(now);
        node.store.invalidate_expired(crate::clock::now());
        // It would not hear of writes.
        if node.fence.remaining().is_none() && !copies::is_current(node, &worker.routes()) {
            node.store.invalidate_all();
        }
        if measured.elapsed() >= IDLE_INTERVAL {
            measured = Instant::now();
            count_leftovers(node);
        }
        let stats = node.store.access(now).stats();
        node.data_bytes.store(stats.item_bytes + stats.index_bytes, Relaxed);
        tokio::time::sleep(if busy { began.elapsed() * REST_RATIO } else { IDLE_INTERVAL }).await;
    }
}

/// The allocator keeps some of what scripts, transactions and messages have freed. Once that is
/// counted, the store has it returned, and makes room for what cannot be.
fn count_leftovers(node: &Node) {
    let expected =
        node.store.budget().used() + UNCOUNTED_BYTES + node.workers.len() * UNCOUNTED_BYTES / 4;
    if let Some(leftovers) = resident_bytes().checked_sub(expected) {
        node.store.note_freed(leftovers);
        let _ = node.store.fit_budget(node.store_time());
    }
}
