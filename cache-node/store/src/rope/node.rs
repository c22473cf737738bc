//! Changing a rope's tree: leaves and branches split when they overflow, and merge when sparse.

use std::sync::Arc;

use crate::heap::{Heap, HeapShare};
use crate::memory::prefetch_lines;
use crate::packed;

/// Every leaf has this capacity, so that any hole fits the next one. A larger entry has its own.
const LEAF_BYTES: usize = 760;
const FANOUT: usize = 24;
const BRANCH_BYTES: usize = FANOUT * size_of::<Child>();
/// A node, its reference counts, and the allocator's headers for it and for its body.
const NODE_BYTES: usize = size_of::<Node>() + 40;

/// A subtree, with what its parent needs to know without a look inside.
#[derive(Clone)]
pub struct Child {
    pub len: usize,
    pub bytes: usize,
    /// Of its first entry.
    pub leading: u64,
    /// Of its body, so that this can be fetched from memory together with the node.
    address: usize,
    node: Arc<Node>,
}

struct Node {
    body: Body,
    share: HeapShare,
}

pub enum Body {
    Leaf(Vec<u8>),
    Branch(Vec<Child>),
}

/// Sorts as the bytes do, where it differs.
#[inline(always)]
pub fn leading_bytes(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }))
}

impl Node {
    fn leaf(heap: &Arc<Heap>, entries: &[u8]) -> Self {
        let mut leaf = Vec::with_capacity(entries.len().max(LEAF_BYTES));
        leaf.extend_from_slice(entries);
        Self { share: heap.share(NODE_BYTES + leaf.capacity()), body: Body::Leaf(leaf) }
    }

    fn branch(heap: &Arc<Heap>, children: &[Child]) -> Self {
        let mut branch = Vec::with_capacity(FANOUT);
        branch.extend_from_slice(children);
        let share = heap.share(NODE_BYTES + BRANCH_BYTES);
        Self { share, body: Body::Branch(branch) }
    }
}

impl Clone for Node {
    fn clone(&self) -> Self {
        match &self.body {
            Body::Leaf(leaf) => Self::leaf(&self.share.heap, leaf),
            Body::Branch(children) => Self::branch(&self.share.heap, children),
        }
    }
}

impl Child {
    pub fn leaf(heap: &Arc<Heap>, entries: &[u8]) -> Self {
        Self::new(Node::leaf(heap, entries), packed::entries(entries).count())
    }

    /// As few as can hold them, of about one size.
    pub fn branches(heap: &Arc<Heap>, children: Vec<Self>) -> Vec<Self> {
        let each = children.len().div_ceil(children.len().div_ceil(FANOUT));
        children.chunks(each).map(|children| Self::new(Node::branch(heap, children), 0)).collect()
    }

    /// The same for packed entries. There is at least one.
    fn leaves(heap: &Arc<Heap>, mut entries: &[u8]) -> Vec<Self> {
        let mut leaves = Vec::new();
        while !entries.is_empty() || leaves.is_empty() {
            let wanted = entries.len() / entries.len().div_ceil(LEAF_BYTES).max(1);
            let (mut len, mut rest) = (0, entries);
            while len < wanted && packed::take(&mut rest).is_some() {
                let longer = entries.len() - rest.len();
                if len > 0 && longer > LEAF_BYTES {
                    break;
                }
                len = longer;
            }
            // Bytes that are no entry would otherwise never be used up.
            let (leaf, later) = entries.split_at(if len == 0 { entries.len() } else { len });
            leaves.push(Self::leaf(heap, leaf));
            entries = later;
        }
        leaves
    }

    fn new(node: Node, len: usize) -> Self {
        let mut child = Self { len, bytes: 0, leading: 0, address: 0, node: Arc::new(node) };
        child.refresh();
        child
    }

    #[inline]
    pub fn body(&self) -> &Body {
        &self.node.body
    }

    /// A search through a body is a chain of loads, each of which would miss the CPU's cache.
    #[inline]
    pub fn prefetch(&self) {
        // The node first, or it would wait behind all of the body's lines.
        prefetch_lines::<1>(Arc::as_ptr(&self.node).cast());
        prefetch_lines::<{ BRANCH_BYTES.div_ceil(64) }>(std::ptr::without_provenance(self.address));
    }

    pub fn heap(&self) -> &Arc<Heap> {
        &self.node.share.heap
    }

    pub fn first_entry(&self) -> &[u8] {
        match self.body() {
            Body::Leaf(leaf) => packed::entries(leaf).next().unwrap_or_default(),
            Body::Branch(children) => children[0].first_entry(),
        }
    }

    /// The child with the entry at `index`, or the last. `index` then counts within that one.
    #[inline]
    pub fn holding(children: &[Self], index: &mut usize) -> usize {
        let mut at = 0;
        while at + 1 < children.len() && *index >= children[at].len {
            *index -= children[at].len;
            at += 1;
        }
        at
    }

    /// Removes at least one and at most `most` entries, and says how many.
    pub fn remove_some(&mut self, mut index: usize, most: usize) -> usize {
        let Body::Branch(children) = &mut Arc::make_mut(&mut self.node).body else {
            let removed = most.min(self.len - index);
            self.splice(index, removed, &[]);
            return removed;
        };
        let at = Self::holding(children, &mut index);
        let removed = if index == 0 && children[at].len <= most {
            children.remove(at).len
        } else {
            let removed = children[at].remove_some(index, most);
            Self::tidy(children, at);
            removed
        };
        self.refresh();
        removed
    }

    /// What is removed must lie in one leaf. Gives the subtrees that must follow this one.
    pub fn splice(&mut self, mut index: usize, removed: usize, inserted: &[u8]) -> Vec<Self> {
        let Node { body, share } = Arc::make_mut(&mut self.node);
        let mut replacement = match body {
            Body::Leaf(leaf) => {
                let is_append = index == self.len;
                let span = match is_append {
                    true => leaf.len()..leaf.len(),
                    false => packed::span(leaf, index, removed),
                };
                let len = leaf.len() - span.len() + inserted.len();
                if len <= LEAF_BYTES && leaf.capacity() == LEAF_BYTES {
                    packed::replace(leaf, span, inserted);
                    self.len = self.len - removed + packed::entries(inserted).count();
                    self.refresh();
                    return Vec::new();
                }
                // A list grows at its ends, and its leaves should then stay full.
                match (removed, self.len) {
                    (0, _) if inserted.is_empty() => return Vec::new(),
                    (0, 1..) if is_append => return Self::leaves(&share.heap, inserted),
                    (0, 1..) if index == 0 => {
                        let mut leaves = Self::leaves(&share.heap, inserted);
                        leaves.push(self.clone());
                        leaves
                    }
                    _ => {
                        let joined = [&leaf[..span.start], inserted, &leaf[span.end..]].concat();
                        Self::leaves(&share.heap, &joined)
                    }
                }
            }
            Body::Branch(children) => {
                let at = Self::holding(children, &mut index);
                let Self { len, bytes, .. } = children[at];
                let siblings = children[at].splice(index, removed, inserted);
                let (last, child) = (at + siblings.len(), &children[at]);
                // The usual case, which spares a look at every other child.
                if last == at && (removed == 0 || !child.is_sparse()) {
                    (self.len, self.bytes) =
                        (self.len + child.len - len, self.bytes + child.bytes - bytes);
                    self.leading = children[0].leading;
                    self.address = children.as_ptr().addr();
                    return siblings;
                }
                if children.len() + siblings.len() > FANOUT {
                    let all = [&children[..=at], &siblings, &children[at + 1..]].concat();
                    Self::branches(&share.heap, all)
                } else {
                    if last > at {
                        children.splice(at + 1..at + 1, siblings);
                        Self::tidy(children, last);
                    }
                    if at < children.len() && (removed > 0 || last > at) {
                        Self::tidy(children, at);
                    }
                    self.refresh();
                    return Vec::new();
                }
            }
        };
        *self = replacement.remove(0);
        replacement
    }

    /// Removes the child if it is empty, and merges it with a neighbour if both are sparse.
    fn tidy(children: &mut Vec<Self>, at: usize) {
        if children[at].len == 0 {
            children.remove(at);
        } else if children[at].is_sparse() {
            let pairs = [at.wrapping_sub(1), at].into_iter();
            let mut merged = pairs.filter_map(|first| match children.get(first..)? {
                [a, b, ..] if a.eighths_used() + b.eighths_used() < 6 => Some((first, a.join(b)?)),
                _ => None,
            });
            if let Some((first, joined)) = merged.next() {
                children.remove(first);
                children[first] = joined;
            }
        }
    }

    fn is_sparse(&self) -> bool {
        self.eighths_used() < 3
    }

    fn eighths_used(&self) -> usize {
        match self.body() {
            Body::Leaf(leaf) => leaf.len() * 8 / LEAF_BYTES,
            Body::Branch(children) => children.len() * 8 / FANOUT,
        }
    }

    fn join(&self, next: &Self) -> Option<Self> {
        let node = match (self.body(), next.body()) {
            (Body::Leaf(a), Body::Leaf(b)) => Node::leaf(self.heap(), &[&a[..], b].concat()),
            (Body::Branch(a), Body::Branch(b)) => Node::branch(self.heap(), &[&a[..], b].concat()),
            _ => return None,
        };
        Some(Self::new(node, self.len + next.len))
    }

    /// A leaf's length must already be right.
    #[inline]
    fn refresh(&mut self) {
        self.bytes = self.node.share.bytes();
        match &self.node.body {
            Body::Leaf(leaf) => {
                (self.leading, self.address) =
                    (leading_bytes(self.first_entry()), leaf.as_ptr().addr());
            }
            Body::Branch(children) => {
                self.address = children.as_ptr().addr();
                self.len = children.iter().map(|child| child.len).sum();
                self.bytes += children.iter().map(|child| child.bytes).sum::<usize>();
                self.leading = children.first().map_or(0, |child| child.leading);
            }
        }
    }
}
