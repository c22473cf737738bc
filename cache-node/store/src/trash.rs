//! Memory that is no longer used. Freeing it all at once would stall.

use crate::Rope;
use crate::index::Directories;
use crate::memory::Block;

pub enum Trash {
    Block(#[expect(dead_code, reason = "it is only dropped")] Block),
    Rope(Rope),
    Directories(Directories),
}

impl Trash {
    /// Frees a little of it, and puts the rest on the pile.
    pub fn crumble(self, pile: &mut Vec<Self>) {
        match self {
            Self::Block(_) => {}
            Self::Rope(rope) => pile.extend(rope.crumble().into_iter().map(Self::Rope)),
            Self::Directories(directories) => {
                pile.extend(directories.crumble().map(Self::Directories))
            }
        }
    }
}
