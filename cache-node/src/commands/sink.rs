//! Replying with a collection's members, within the room that a command has.

use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::Kind;

use crate::collection::{Pair, Score};

/// Writes members for as long as the reply has room, and counts them all.
pub struct Sink<'r, 'a> {
    pub reply: &'r mut Reply<'a>,
    room: usize,
    bytes: usize,
}

impl<'r, 'a> Sink<'r, 'a> {
    pub fn new(reply: &'r mut Reply<'a>, room: usize) -> Self {
        Self { reply, room, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn bulk(&mut self, bytes: &[u8]) {
        if self.has_room(bytes.len() + 6 + (bytes.len() | 1).ilog10() as usize) {
            self.reply.bulk(bytes);
        }
    }

    pub fn optional(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.reply.null(),
        }
    }

    pub fn integer(&mut self, number: i64) {
        if self.has_room(24) {
            self.reply.integer(number);
        }
    }

    /// A hash's value, or a sorted set's score.
    pub fn value(&mut self, kind: Kind, value: &[u8]) {
        if kind != Kind::SortedSet {
            self.bulk(value);
        } else if self.has_room(32) {
            self.reply.double(Score::read(value).number());
        }
    }

    pub fn members<'p>(&mut self, pairs: impl Iterator<Item = Pair<'p>>) {
        pairs.for_each(|(member, _)| self.bulk(member));
    }

    /// An array of `len` members. With their values, RESP3 makes an array of each two.
    pub fn list<'p>(
        &mut self,
        values: Option<Kind>,
        len: usize,
        pairs: impl Iterator<Item = Pair<'p>>,
    ) {
        let is_nested = self.reply.version == Version::Resp3;
        self.reply.array(if values.is_some() && !is_nested { 2 * len } else { len });
        match values {
            Some(kind) => pairs.for_each(|pair| self.pair(kind, pair, is_nested)),
            None => self.members(pairs),
        }
    }

    pub fn pair(&mut self, kind: Kind, (member, value): Pair, is_nested: bool) {
        if is_nested && self.has_room(4) {
            self.reply.array(2);
        }
        self.bulk(member);
        self.value(kind, value);
    }

    #[inline]
    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.bytes <= self.room
    }
}
