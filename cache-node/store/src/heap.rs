//! The count of what ropes take from the allocator.
//!
//! A freed block may stay resident, between others that are in use. So it stays charged, and is
//! used again, until a trim shows that it has left the process.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::memory::trim_heap;
use crate::{Budget, Charge};

/// A trim walks every free block, so it waits until this part of the budget has been freed.
const TRIM_SHARE: usize = 128;

pub struct Heap {
    budget: Arc<Budget>,
    resident_bytes: fn() -> usize,
    state: Mutex<State>,
}

struct State {
    live: usize,
    /// What the last trim could not return.
    stuck: usize,
    charge: Charge,
}

/// Bytes that count as live until this is dropped.
pub struct HeapShare {
    pub heap: Arc<Heap>,
    bytes: usize,
}

impl Heap {
    pub(crate) fn new(budget: &Arc<Budget>, resident_bytes: fn() -> usize) -> Arc<Self> {
        let state = Mutex::new(State { live: 0, stuck: 0, charge: budget.charge(0) });
        Arc::new(Self { budget: budget.clone(), resident_bytes, state })
    }

    pub(crate) fn share(self: &Arc<Self>, bytes: usize) -> HeapShare {
        let state = &mut *self.state.lock();
        state.live += bytes;
        state.charge.set(state.charge.bytes().max(state.live));
        state.stuck = state.stuck.min(state.charge.bytes() - state.live);
        HeapShare { heap: self.clone(), bytes }
    }

    pub(crate) fn note_freed(&self, bytes: usize) {
        let charge = &mut self.state.lock().charge;
        charge.set(charge.bytes() + bytes);
    }

    pub(crate) fn wants_trim(&self) -> bool {
        let state = self.state.lock();
        state.charge.bytes() - state.live - state.stuck > self.budget.limit() / TRIM_SHARE
    }

    pub(crate) fn trim(&self) {
        trim_heap();
        let resident = (self.resident_bytes)();
        let state = &mut *self.state.lock();
        let freed = state.charge.bytes() - state.live;
        state.stuck = resident.saturating_sub(self.budget.used() - freed).min(freed);
        state.charge.set(state.live + state.stuck);
    }
}

impl HeapShare {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for HeapShare {
    fn drop(&mut self) {
        self.heap.state.lock().live -= self.bytes;
    }
}
