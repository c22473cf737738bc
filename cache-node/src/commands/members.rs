//! What the commands of all collections share.

use rand::RngExt;
use rand::seq::index::sample;
use ringcache_store::{Key, Kind};

use super::call::check_key;
use super::scan::{Filter, parse_cursor};
use super::sink::Sink;
use super::words::{is_word, symmetric};
use super::{Call, Error, reply_too_large};
use crate::collection::{Collection, Draft, Edit, Score};
use crate::limits::REPLY_BATCH_BYTES;

/// What a member takes in a rope beyond its bytes, in a leaf that has just split, and in the stream.
const MEMBER_BYTES: usize = 48;

impl Call<'_> {
    /// Lets `show` reply from the key's collection. It may run twice, so it changes nothing.
    #[inline]
    pub fn show<T>(
        &mut self,
        key: Key,
        kind: Kind,
        show: impl FnOnce(Collection, &mut Sink) -> T,
    ) -> Result<T, Error> {
        let (room, hasher) = (self.room(), self.store.store().hasher());
        let (item, reply) = self.read_into_reply(key, kind)?;
        let mut sink = Sink::new(reply, room);
        let result = show(Collection::of(item, kind, hasher), &mut sink);
        let bytes = sink.bytes();
        self.need_for_reply(bytes).map(|()| result)
    }

    pub fn collection(&mut self, key: Key, kind: Kind) -> Result<Collection<'_>, Error> {
        let hasher = self.store.store().hasher();
        Ok(Collection::of(self.peek(key, kind)?, kind, hasher))
    }

    /// Makes the key if `change` adds to it, and deletes it if that leaves it empty.
    #[inline]
    pub fn edit<T>(
        &mut self,
        key: Key,
        kind: Kind,
        change: impl FnOnce(&mut Edit) -> T,
    ) -> Result<T, Error> {
        self.edit_up_to(self.limits().collection_bytes, key, kind, change)
    }

    /// The same for a change that only removes, which a collection of any size may have.
    #[inline]
    pub fn shrink<T>(
        &mut self,
        key: Key,
        kind: Kind,
        change: impl FnOnce(&mut Edit) -> T,
    ) -> Result<T, Error> {
        self.edit_up_to(usize::MAX, key, kind, change)
    }

    #[inline]
    fn edit_up_to<T>(
        &mut self,
        most_bytes: usize,
        key: Key,
        kind: Kind,
        change: impl FnOnce(&mut Edit) -> T,
    ) -> Result<T, Error> {
        let store = self.store.store();
        let old = self.peek(key, kind)?;
        let (result, is_emptied);
        if let Some(rope) = old.and_then(|old| old.rope) {
            if rope.bytes() > most_bytes {
                return Err(format!("OOM a collection may have {most_bytes} bytes").into());
            }
            let mut edit = Edit::stored(kind, store, self.store.edit(key).expect("it has a rope"));
            result = change(&mut edit);
            is_emptied = edit.view().is_empty();
        } else {
            let expiry = old.and_then(|old| old.expiry);
            let mut draft = Draft::new(kind, store, old.map_or(&[], |old| old.value));
            result = change(&mut draft);
            is_emptied = draft.view().is_empty();
            if draft.is_changed() && !is_emptied {
                self.put_item(key, draft.item(expiry))?;
            }
        }
        if is_emptied {
            self.delete(key);
        }
        Ok(result)
    }

    /// For a command that adds its arguments to a collection.
    #[inline]
    pub fn need_room_for_members(&self, kind: Kind) -> Result<(), Error> {
        let bytes = self.args.len() * MEMBER_BYTES;
        self.need_room(if kind == Kind::SortedSet {
            2 * (bytes + self.args.raw().len())
        } else {
            bytes
        })
    }

    /// Makes the draft the key's value, and replies with its length.
    pub fn store_draft(&mut self, key: Key, draft: &Draft) -> Result<(), Error> {
        check_key(key)?;
        match draft.view().len() {
            0 => _ = self.delete(key),
            _ => self.put_item(key, draft.item(None))?,
        }
        self.reply.integer(draft.view().len() as i64);
        Ok(())
    }
}

pub fn len(call: &mut Call, kind: Kind) -> Result<(), Error> {
    call.show(call.key(), kind, |it, out| out.reply.integer(it.len() as i64))
}

pub fn exists(call: &mut Call, kind: Kind) -> Result<(), Error> {
    let member = call.args.at(2);
    call.show(call.key(), kind, |it, out| out.reply.integer(it.get(member).is_some().into()))
}

/// One value or score, or with `are_many`, an array of them.
pub fn get(call: &mut Call, kind: Kind, are_many: bool) -> Result<(), Error> {
    let members = call.args.from(2);
    call.show(call.key(), kind, |it, out| {
        if are_many {
            out.reply.array(members.len());
        }
        members.for_each(|member| match it.get(member) {
            Some(value) => out.value(kind, value),
            None => out.reply.null(),
        });
    })
}

pub fn remove(call: &mut Call, kind: Kind) -> Result<(), Error> {
    let members = call.args.from(2);
    let removed =
        call.shrink(call.key(), kind, |it| members.filter(|member| it.remove(member)).count())?;
    call.reply.integer(removed as i64);
    Ok(())
}

/// `with_values` is the option that asks for them, if the command has one.
pub fn random(call: &mut Call, kind: Kind, with_values: Option<&str>) -> Result<(), Error> {
    let mut rng = rand::rng();
    let Some(count) = call.args.get(2) else {
        return call.show(call.key(), kind, |it, out| {
            out.optional((!it.is_empty()).then(|| it.at(rng.random_range(0..it.len())).0));
        });
    };
    let count = symmetric(count)?;
    let values = match (call.args.get(3), with_values, call.args.len()) {
        (None, ..) => None,
        (Some(given), Some(option), 4) if is_word(given, option) => Some(kind),
        _ => return Err(Error::SYNTAX),
    };
    if values.is_some() && count.checked_mul(2).is_none() {
        return Err("ERR value is out of range".into());
    }
    let len = call.collection(call.key(), kind)?.len();
    let wanted =
        if count < 0 && len > 0 { count.unsigned_abs() as usize } else { len.min(count as usize) };
    if wanted > call.limits().reply_bytes / size_of::<usize>() {
        return Err(reply_too_large(call.limits()).into());
    }
    call.show(call.key(), kind, |it, out| match count {
        ..0 => out.list(values, wanted, (0..wanted).map(|_| it.at(rng.random_range(0..len)))),
        _ if wanted == len => out.list(values, len, it.all()),
        _ => out.list(values, wanted, sample(&mut rng, len, wanted).iter().map(|at| it.at(at))),
    })
}

pub fn scan(call: &mut Call, kind: Kind) -> Result<(), Error> {
    let cursor = parse_cursor(call.args.at(2))?;
    // Redis does not look at the options of a key that it lacks.
    let skipped = if call.collection(call.key(), kind)?.is_empty() { call.args.len() } else { 3 };
    let filter = Filter::parse(call.args.from(skipped), false)?;
    call.show(call.key(), kind, |it, out| {
        let (start, mut words) = (out.reply.out.len(), 0);
        let count = filter.count.min(REPLY_BATCH_BYTES * it.len() / it.bytes().max(1)).max(1);
        let next = it.scan(cursor, count, |(member, value)| {
            if filter.matches(member) {
                out.bulk(member);
                match kind {
                    Kind::Hash => out.bulk(value),
                    Kind::SortedSet => out.bulk(score_text(value).as_bytes()),
                    _ => {}
                }
                words += if kind == Kind::Set { 1 } else { 2 };
            }
        });
        out.reply.insert_at(start, |reply| {
            reply.array(2);
            reply.bulk(itoa::Buffer::new().format(next).as_bytes());
            reply.array(words);
        });
    })
}

fn score_text(score: &[u8]) -> String {
    ringcache_protocol::resp::format_double(Score::read(score).number())
}
