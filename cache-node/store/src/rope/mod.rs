//! A long sequence of byte strings: a tree whose leaves are [packed](crate::packed) entries.
//!
//! An entry is found by its position, or by its bytes where the entries are sorted. Nothing is ever
//! rehashed or moved as a whole. A clone shares all its nodes, so it is a snapshot at no cost.

mod node;

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use node::{Body, Child, leading_bytes};

use crate::heap::Heap;
use crate::packed;

/// Each level has at least 12 times the entries of the one above when it is added.
const MAX_DEPTH: usize = 16;
/// A rope with more than this is freed a piece at a time.
const FREED_AT_ONCE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Rope(Child);

/// The entries from some point on.
#[derive(Clone, Default)]
pub struct Entries<'a> {
    leaf: &'a [u8],
    /// The children that are still to come, at each level.
    later: ArrayVec<&'a [Child], MAX_DEPTH>,
}

impl Rope {
    pub fn new(heap: &Arc<Heap>) -> Self {
        Self(Child::leaf(heap, &[]))
    }

    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub fn entries_from(&self, mut index: usize) -> Entries<'_> {
        let mut entries = Entries::default();
        entries.descend(&self.0, |children| Child::holding(children, &mut index));
        entries.leaf = packed::skip(entries.leaf, index);
        entries
    }

    /// How many entries sort before these parts joined, and those that do not. It must be sorted.
    pub fn seek(&self, parts: &[&[u8]; 2]) -> (usize, Entries<'_>) {
        let (mut short, long) = (ArrayVec::<u8, 128>::new(), OnceCell::new());
        let fits = parts.iter().all(|part| short.try_extend_from_slice(part).is_ok());
        let bytes: &[u8] = if fits { &short } else { long.get_or_init(|| parts.concat()) };
        let (mut entries, mut index, leading) = (Entries::default(), 0, leading_bytes(bytes));
        entries.descend(&self.0, |children| {
            let starts_before =
                |child: &Child| child.leading == leading && child.first_entry() < bytes;
            // Counting has no branch to mispredict, and its loads do not wait for each other.
            let (mut before, mut passed) = (0, 0);
            for child in children {
                let is_before = usize::from(child.leading < leading);
                (before, passed) = (before + is_before, passed + is_before * child.len);
            }
            let is_tied = children.get(before).is_some_and(|child| child.leading == leading);
            let tied = if is_tied { children[before..].partition_point(starts_before) } else { 0 };
            passed += children[before..before + tied].iter().map(|child| child.len).sum::<usize>();
            let at = (before + tied).saturating_sub(1);
            index += passed.saturating_sub(children[at].len);
            at
        });
        let mut rest = entries.leaf;
        let is_before = |entry: &[u8]| (leading_bytes(entry), entry) < (leading, bytes);
        while packed::take(&mut rest).is_some_and(is_before) {
            (entries.leaf, index) = (rest, index + 1);
        }
        (index, entries)
    }

    /// Replaces `removed` entries, from `index` on, with the packed ones.
    pub fn splice(&mut self, index: usize, mut removed: usize, inserted: &[u8]) {
        let index = index.min(self.len());
        removed = removed.min(self.len() - index);
        while removed > 1 {
            removed -= self.0.remove_some(index, removed - 1);
        }
        let mut siblings = self.0.splice(index, removed, inserted);
        while !siblings.is_empty() {
            siblings.insert(0, self.0.clone());
            siblings = Child::branches(self.0.heap(), siblings);
            self.0 = siblings.remove(0);
        }
        while let Body::Branch(children) = self.0.body() {
            self.0 = match &children[..] {
                [] => Child::leaf(self.0.heap(), &[]),
                [only] => only.clone(),
                _ => break,
            };
        }
    }

    /// Frees it if that is quick, and otherwise gives back the pieces of it.
    pub(crate) fn crumble(self) -> Vec<Self> {
        match self.0.body() {
            Body::Branch(children) if self.bytes() > FREED_AT_ONCE_BYTES => {
                children.iter().cloned().map(Self).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl<'a> Entries<'a> {
    pub fn of_packed(packed: &'a [u8]) -> Self {
        Self { leaf: packed, later: ArrayVec::new() }
    }

    /// Some entries, packed. Empty at the end.
    pub fn next_packed(&mut self) -> &'a [u8] {
        self.reach_entry();
        std::mem::take(&mut self.leaf)
    }

    #[inline]
    fn descend(&mut self, mut child: &'a Child, mut choose: impl FnMut(&[Child]) -> usize) {
        loop {
            match child.body() {
                Body::Leaf(leaf) => return self.leaf = leaf,
                Body::Branch(children) => {
                    let at = choose(children);
                    self.later.push(&children[at + 1..]);
                    child = &children[at];
                    child.prefetch();
                }
            }
        }
    }

    #[inline]
    fn reach_entry(&mut self) {
        while self.leaf.is_empty()
            && let Some(later) = self.later.pop()
        {
            if let [next, rest @ ..] = later {
                self.later.push(rest);
                self.descend(next, |_| 0);
            }
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.reach_entry();
        packed::take(&mut self.leaf)
    }
}

impl PartialEq for Rope {
    fn eq(&self, other: &Self) -> bool {
        self.entries_from(0).eq(other.entries_from(0))
    }
}

impl Eq for Rope {}

impl fmt::Debug for Rope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a rope of {} entries", self.len())
    }
}
