//! The count of a node's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Charging never fails. Whoever is about to use memory first evicts until the total fits.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    pages_mapped: AtomicU64,
    /// The budget that this is a part of, with what is always charged to it.
    whole: Option<Charge>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("no memory is left, and nothing can be evicted")]
pub struct OutOfMemory;

/// Bytes counted against a budget until this is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Self::with(limit, None)
    }

    /// A budget whose charges count in this one too. Its first `prepaid` bytes always do, so that
    /// small charges come and go without costing a key.
    pub fn part(self: &Arc<Self>, limit: usize, prepaid: usize) -> Arc<Self> {
        Self::with(limit, Some(self.charge(prepaid)))
    }

    fn with(limit: usize, whole: Option<Charge>) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), pages_mapped: AtomicU64::new(0), whole })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        self.used() > self.limit
    }

    /// A clock that all partitions share, to tell whose items are oldest. Unlike the time of day
    /// it never steps back, and it is as fine as writes are fast.
    #[inline]
    pub(crate) fn pages_mapped(&self) -> u64 {
        self.pages_mapped.load(Relaxed)
    }

    pub(crate) fn count_mapped(&self, pages: usize) {
        self.pages_mapped.fetch_add(pages as u64, Relaxed);
    }

    /// `change` wraps around to subtract.
    fn add(&self, change: usize) {
        let before = self.used.fetch_add(change, Relaxed);
        if let Some(Charge { budget, bytes: prepaid }) = &self.whole {
            let after = before.wrapping_add(change);
            budget.add(after.max(*prepaid).wrapping_sub(before.max(*prepaid)));
        }
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.budget.add(bytes.wrapping_sub(self.bytes));
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
