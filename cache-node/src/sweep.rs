//! Deletes the keys of slots that a primary does not serve. Its replicas get the deletes.

use std::time::{Duration, Instant};

use ringcache_control::SlotSet;
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::node::Node;

const TURN: Duration = Duration::from_micros(500);
/// With a turn, that is at most a quarter of the worker.
const REST: Duration = Duration::from_micros(1500);

/// For slots whose requests are waiting.
pub async fn empty_slots(node: &Node, slots: &SlotSet) {
    let mut next = 0;
    while take_turn(node, slots, &mut next) {
        yield_now().await;
    }
}

/// For slots that have moved away.
pub async fn empty_slots_gently(node: &Node, slots: SlotSet) {
    let mut next = 0;
    while take_turn(node, &slots, &mut next) {
        sleep(REST).await;
    }
}

/// Says whether there is more to do.
fn take_turn(node: &Node, slots: &SlotSet, next: &mut u16) -> bool {
    let (began, mut access) = (Instant::now(), node.store.access(0));
    while let Some(slot) = slots.next_from(*next) {
        let had_keys = access.delete_some(slot);
        *next = slot + u16::from(!had_keys);
        if had_keys && began.elapsed() >= TURN {
            return true;
        }
    }
    false
}
