//! Slots on their way from one shard to another.
//!
//! ```text
//! Copying ─▶ HandingOver ─▶ (removed)      Only a move that is still copying can be called off.
//!                 └─▶ Forfeited ─┘
//! ```
//!
//! The target's primary follows the source's stream for these slots. Once the handover is stored,
//! the source stops serving them and ends that stream, and at its end the target starts. The source
//! keeps the keys until the move is removed, so that either side can fail over and copy again.

use serde::{Deserialize, Serialize};

use crate::{Epoch, ShardId, SlotSet};

/// A shard has part in one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    /// The epoch that began it.
    pub id: Epoch,
    pub from: ShardId,
    pub to: ShardId,
    pub slots: SlotSet,
    pub stage: Stage,
    /// `None` is as fast as it goes.
    pub bytes_per_second: Option<u64>,
    /// A digest of the layout that it leads towards, to tell when that is no longer wanted.
    pub aim: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Copying,
    /// The ring gives the slots to the target.
    HandingOver,
    /// The source has stopped and lost its keys, so the target starts without them.
    Forfeited,
}

impl Move {
    pub fn involves(&self, shard: ShardId) -> bool {
        self.from == shard || self.to == shard
    }

    pub fn is_committed(&self) -> bool {
        self.stage != Stage::Copying
    }
}
