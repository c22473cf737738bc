//! Reading a collection.

use std::ops::Range;

use arrayvec::ArrayVec;
use ringcache_store::{Entries, Hasher, Item, Kind, Rope, packed};

/// A member and its value or score. A list's elements are members without values.
pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Sorts after every score.
const AFTER_SCORES: &[u8] = &[0xff, 0xff];
const HASH_BYTES: usize = 4;
const SCORE_BYTES: usize = 8;
/// A rope is read backwards by reading so many entries at a time forwards.
const REVERSE_STEP: usize = 64;

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub(super) kind: Kind,
    pub(super) packed: &'a [u8],
    pub(super) rope: Option<&'a Rope>,
    pub(super) hasher: Hasher<'static>,
}

/// What the entry of a member begins with, in the part of a rope that is sorted by hash.
pub(super) type Lead = ArrayVec<u8, 16>;

impl<'a> Collection<'a> {
    /// A key that does not exist is an empty one.
    #[inline]
    pub fn of(item: Option<Item<'a>>, kind: Kind, hasher: Hasher<'static>) -> Self {
        let (packed, rope) = item.map_or((&[][..], None), |item| (item.value, item.rope));
        Self { kind, packed, rope, hasher }
    }

    pub fn kind(self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.rope.map_or(self.packed.is_empty(), Rope::is_empty)
    }

    #[inline]
    pub fn len(self) -> usize {
        match (self.rope, self.kind) {
            (Some(rope), Kind::SortedSet) => rope.len() / 2,
            (Some(rope), _) => rope.len(),
            (None, _) => packed::entries(self.packed).count(),
        }
    }

    pub fn bytes(self) -> usize {
        self.rope.map_or(self.packed.len(), Rope::bytes)
    }

    #[inline]
    pub fn get(self, member: &[u8]) -> Option<&'a [u8]> {
        self.find(member).1
    }

    /// A sorted set's come in the order of their scores.
    #[inline]
    pub fn pairs(self, range: Range<usize>) -> impl Iterator<Item = Pair<'a>> {
        self.entries_from(range.start).take(range.len()).map(move |entry| self.pair(entry))
    }

    pub fn all(self) -> impl Iterator<Item = Pair<'a>> {
        self.pairs(0..self.rope.map_or(usize::MAX, |_| self.len()))
    }

    pub fn at(self, index: usize) -> Pair<'a> {
        self.pairs(index..index + 1).next().unwrap_or_default()
    }

    pub fn pairs_either_way(
        self,
        range: Range<usize>,
        is_reversed: bool,
    ) -> impl Iterator<Item = Pair<'a>> {
        let (forward, backward) = if is_reversed { (0..0, range) } else { (range, 0..0) };
        let end = backward.end;
        let steps = backward.step_by(REVERSE_STEP).rev().flat_map(move |start| {
            let step = self.pairs(start..end.min(start + REVERSE_STEP));
            step.collect::<Vec<_>>().into_iter().rev()
        });
        (!is_reversed).then(|| self.pairs(forward)).into_iter().flatten().chain(steps)
    }

    /// How many of a sorted set's members come before this score and member.
    pub fn rank(self, score: &[u8], member: &[u8]) -> usize {
        match self.rope {
            Some(rope) => rope.seek(&[score, member]).0,
            None => self
                .all()
                .take_while(|&(its, its_score)| (its_score, its) < (score, member))
                .count(),
        }
    }

    /// Visits about `count` members and gives the next cursor, which is 0 at the end. A cursor is
    /// a member's hash, so changes in between make it miss none. A small one is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Pair<'a>)) -> u64 {
        let Some(rope) = self.rope else {
            self.all().for_each(visit);
            return 0;
        };
        let Ok(cursor) = u32::try_from(cursor) else { return 0 };
        let (section, mut last_hash) = (self.section(), None);
        for (seen, entry) in rope.seek(&[section, &cursor.to_be_bytes()]).1.enumerate() {
            let (hash, pair) = entry[section.len()..].split_first_chunk().unwrap_or((&[0; 4], &[]));
            if last_hash.replace(hash) != Some(hash) && seen >= count {
                return u32::from_be_bytes(*hash).into();
            }
            visit(split_pair(pair));
        }
        0
    }

    /// The position of the member's entry, or where that would go, and its value if it is there.
    /// For a large sorted set, that is the entry which is sorted by hash.
    #[inline]
    pub(super) fn find(self, member: &[u8]) -> (usize, Option<&'a [u8]>) {
        let Some(rope) = self.rope else {
            let mut index = 0;
            for (its, value) in packed::entries(self.packed).map(|entry| self.pair(entry)) {
                if its == member {
                    return (index, Some(value));
                }
                index += 1;
            }
            return (index, None);
        };
        let lead = self.lead(member);
        let (index, mut entries) = rope.seek(&[&lead, member]);
        (index, entries.next().and_then(|it| it.strip_prefix(&lead[..])?.strip_prefix(member)))
    }

    pub(super) fn lead(self, member: &[u8]) -> Lead {
        let mut lead = Lead::new();
        if self.rope.is_some() {
            lead.extend(self.section().iter().copied());
            lead.extend((self.hasher.hash(member) as u32).to_be_bytes());
        }
        packed::push_number(&mut lead, member.len());
        lead
    }

    #[inline]
    fn entries_from(self, index: usize) -> Entries<'a> {
        match self.rope {
            Some(rope) => rope.entries_from(index),
            None => Entries::of_packed(packed::skip(self.packed, index)),
        }
    }

    #[inline(always)]
    fn pair(self, entry: &'a [u8]) -> Pair<'a> {
        match self.kind {
            Kind::SortedSet => (&entry[SCORE_BYTES..], &entry[..SCORE_BYTES]),
            Kind::Hash | Kind::Set => split_pair(&entry[self.rope.map_or(0, |_| HASH_BYTES)..]),
            Kind::List | Kind::String => (entry, &[]),
        }
    }

    fn section(self) -> &'static [u8] {
        if self.kind == Kind::SortedSet { AFTER_SCORES } else { &[] }
    }
}

#[inline(always)]
fn split_pair(mut pair: &[u8]) -> Pair<'_> {
    (packed::take(&mut pair).unwrap_or_default(), pair)
}
