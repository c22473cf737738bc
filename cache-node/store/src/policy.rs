//! Which items a full store gives up.
//!
//! Both policies take a queue's oldest segment, and carry its warm items to the main queue's head,
//! each a degree cooler. LRU has only that queue. S3-FIFO first puts a new key in a small one, so
//! that what is never used again leaves early, and remembers such keys as ghosts.

use std::sync::Arc;

use crate::memory::Block;
use crate::{Budget, OutOfMemory, Place};

/// The small queue is evicted from while it has more than this part of the store.
const SMALL_SHARE: usize = 10;
/// The part of the budget that ghosts take: one for each item, where items have 256 bytes or more.
const GHOST_SHARE: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Lru,
    S3Fifo,
}

impl Policy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lru => "LRU",
            Self::S3Fifo => "S3FIFO",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Small,
    Main,
}

impl Queue {
    pub const BOTH: [Self; 2] = [Self::Small, Self::Main];

    /// Takes the bytes that each holds.
    pub fn to_evict_from([small, main]: [usize; 2]) -> Self {
        if small * SMALL_SHARE > small + main { Self::Small } else { Self::Main }
    }
}

/// A policy, with what it keeps of one partition.
pub struct Admission {
    /// How many uses of an item are remembered.
    pub most_heat: u8,
    ghosts: Option<Ghosts>,
}

/// A fingerprint of each key that has left the small queue unused, until another takes its place.
struct Ghosts {
    memory: Block,
    /// Follows the number of items, so that a ghost lasts about as long as an item does.
    len: usize,
}

impl Admission {
    pub fn new(
        policy: Policy,
        budget: &Arc<Budget>,
        partitions: usize,
    ) -> Result<Self, OutOfMemory> {
        Ok(match policy {
            Policy::Lru => Self { most_heat: 1, ghosts: None },
            Policy::S3Fifo => {
                let memory = Block::new(budget, budget.limit() / GHOST_SHARE / partitions)?;
                Self { most_heat: 2, ghosts: Some(Ghosts { memory, len: 1 }) }
            }
        })
    }

    #[inline]
    pub fn queue_for_new(&self, place: Place) -> Queue {
        match &self.ghosts {
            Some(ghosts) if !ghosts.has(place) => Queue::Small,
            _ => Queue::Main,
        }
    }

    pub fn remember(&mut self, place: Place, items: usize) {
        if let Some(ghosts) = &mut self.ghosts {
            let wanted = items.clamp(1, ghosts.memory.len() / size_of::<u16>());
            // Another length loses them all.
            if wanted.abs_diff(ghosts.len) > ghosts.len / 3 {
                ghosts.len = wanted;
            }
            let (index, print) = ghosts.entry(place);
            bytemuck::cast_slice_mut(&mut ghosts.memory)[index] = print;
        }
    }
}

impl Ghosts {
    #[inline]
    fn has(&self, place: Place) -> bool {
        let (index, print) = self.entry(place);
        bytemuck::cast_slice::<_, u16>(&self.memory)[index] == print
    }

    #[inline]
    fn entry(&self, Place { position, tag, .. }: Place) -> (usize, u16) {
        let index = (u64::from(position) * self.len as u64) >> 32;
        (index as usize, u16::from_le_bytes([position as u8, tag]))
    }
}
