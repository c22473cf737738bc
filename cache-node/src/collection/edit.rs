//! Changing a collection.

use std::ops::Range;

use ringcache_store::{Editor, Item, Kind, Label, Millis, Rope, Store, packed};

use super::Collection;

/// Past either of these, searching and rewriting it whole would cost more than a rope does.
const PACKED_ENTRIES: usize = 128;
const PACKED_BYTES: usize = 4096;

pub struct Edit<'a> {
    kind: Kind,
    body: Body<'a>,
    store: &'static Store,
    entry: Vec<u8>,
    is_changed: bool,
}

/// One that is not in the store.
pub type Draft = Edit<'static>;

enum Body<'a> {
    /// With the number of entries.
    Packed(Vec<u8>, usize),
    Grown(Rope),
    Stored(Editor<'a>),
}

impl Draft {
    pub fn new(kind: Kind, store: &'static Store, packed: &[u8]) -> Self {
        let mut copy = Vec::with_capacity(packed.len() + 128);
        copy.extend_from_slice(packed);
        Self::with(kind, store, Body::Packed(copy, packed::entries(packed).count()))
    }

    pub fn item(&self, expiry: Option<Millis>) -> Item<'_> {
        let Collection { packed: value, rope, .. } = self.view();
        Item { value, rope, expiry, label: Label::of(self.kind) }
    }
}

impl<'a> Edit<'a> {
    pub fn stored(kind: Kind, store: &'static Store, editor: Editor<'a>) -> Self {
        Self::with(kind, store, Body::Stored(editor))
    }

    fn with(kind: Kind, store: &'static Store, body: Body<'a>) -> Self {
        Self { kind, body, store, entry: Vec::new(), is_changed: false }
    }

    #[inline]
    pub fn view(&self) -> Collection<'_> {
        let (packed, rope) = match &self.body {
            Body::Packed(packed, _) => (&packed[..], None),
            Body::Grown(rope) => (&[][..], Some(rope)),
            Body::Stored(editor) => (&[][..], Some(editor.rope())),
        };
        Collection { kind: self.kind, packed, rope, hasher: self.store.hasher() }
    }

    pub fn len(&self) -> usize {
        if let Body::Packed(_, len) = self.body { len } else { self.view().len() }
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Not for a list. Says whether the member is new.
    pub fn put(&mut self, member: &[u8], value: &[u8]) -> bool {
        let view = self.view();
        let ((index, old), lead) = (view.find(member), view.lead(member));
        let (existed, is_large) = (old.is_some(), view.rope.is_some());
        if self.kind != Kind::SortedSet {
            if !existed || self.kind == Kind::Hash {
                self.splice(index, existed.into(), &[&lead, member, value]);
            }
        } else if old != Some(value) {
            let old_rank = old.map(|old| if is_large { view.rank(old, member) } else { index });
            if is_large {
                self.splice(index, existed.into(), &[&lead, member, value]);
            }
            old_rank.into_iter().for_each(|rank| self.splice(rank, 1, &[]));
            self.splice(self.view().rank(value, member), 0, &[value, member]);
        }
        self.settle();
        !existed
    }

    /// Not for a list. Says whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let view = self.view();
        let (index, Some(value)) = view.find(member) else { return false };
        let has_two_entries = self.kind == Kind::SortedSet && view.rope.is_some();
        let rank = has_two_entries.then(|| view.rank(value, member));
        [index].into_iter().chain(rank).for_each(|index| self.splice(index, 1, &[]));
        self.settle();
        true
    }

    pub fn remove_range(&mut self, range: Range<usize>) {
        if self.kind == Kind::SortedSet && self.view().rope.is_some() {
            for _ in range.clone() {
                let view = self.view();
                let (index, _) = view.find(view.at(range.start).0);
                self.splice(index, 1, &[]);
                self.splice(range.start, 1, &[]);
                self.settle();
            }
        } else if !range.is_empty() {
            self.splice(range.start, range.len(), &[]);
            self.settle();
        }
    }

    /// For a list: puts the element in place of `removed` others.
    pub fn insert(&mut self, index: usize, removed: usize, element: &[u8]) {
        self.splice(index, removed, &[element]);
        self.settle();
    }

    /// Inserts one entry, made of the parts, unless there are none.
    fn splice(&mut self, index: usize, removed: usize, parts: &[&[u8]]) {
        self.is_changed = true;
        self.entry.clear();
        if !parts.is_empty() {
            packed::push(&mut self.entry, parts);
        }
        match &mut self.body {
            Body::Packed(packed, len) => {
                let span = match index == *len {
                    true => packed.len()..packed.len(),
                    false => packed::span(packed, index, removed),
                };
                packed::replace(packed, span, &self.entry);
                *len = *len - removed + usize::from(!parts.is_empty());
            }
            Body::Grown(rope) => rope.splice(index, removed, &self.entry),
            Body::Stored(editor) => editor.splice(index, removed, &self.entry),
        }
    }

    /// Follows each whole change.
    fn settle(&mut self) {
        match &mut self.body {
            Body::Packed(packed, len) if *len > PACKED_ENTRIES || packed.len() > PACKED_BYTES => {
                let mut grown =
                    Draft::with(self.kind, self.store, Body::Grown(self.store.new_rope()));
                for (index, (member, value)) in self.view().all().enumerate() {
                    match self.kind {
                        Kind::List => grown.insert(index, 0, member),
                        _ => _ = grown.put(member, value),
                    }
                }
                let Body::Grown(rope) = grown.body else { unreachable!("it began as one") };
                self.body = Body::Grown(rope);
            }
            Body::Stored(editor) => editor.checkpoint(),
            _ => {}
        }
    }
}
