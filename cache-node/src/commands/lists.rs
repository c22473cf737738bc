//! Lists.

use std::ops::Range;

use ringcache_store::Kind::List;
use ringcache_store::{Key, Kind};

use super::call::check_key;
use super::sink::Sink;
use super::words::{amount, between, count, symmetric};
use super::{Call, Error, integer, is_word, keyword};
use crate::collection::{Collection, Edit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    First,
    Last,
}

impl End {
    fn parse(word: &[u8], [first, last]: [&str; 2]) -> Result<Self, Error> {
        match (is_word(word, first), is_word(word, last)) {
            (true, _) => Ok(Self::First),
            (_, true) => Ok(Self::Last),
            _ => Err(Error::SYNTAX),
        }
    }

    /// Up to `count` positions at this end.
    pub fn range(self, count: usize, len: usize) -> Range<usize> {
        if self == Self::First { 0..count.min(len) } else { len.saturating_sub(count)..len }
    }

    fn push(self, list: &mut Edit, element: &[u8]) {
        list.insert(if self == Self::First { 0 } else { list.len() }, 0, element);
    }
}

const SIDES: [&str; 2] = ["left", "right"];

pub fn push(call: &mut Call, end: End, may_create: bool) -> Result<(), Error> {
    let elements = call.args.from(2);
    let len = call.edit(call.key(), List, |it| {
        if may_create || it.len() > 0 {
            elements.for_each(|element| end.push(it, element));
        }
        it.len()
    })?;
    call.reply.integer(len as i64);
    Ok(())
}

pub fn pop(call: &mut Call, end: End, name: &str) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::arity(name));
    }
    let count = call.args.get(2).map(amount).transpose()?;
    take(call, call.key(), end, count.unwrap_or(1), |list, len, out| {
        match (count, list.is_empty()) {
            (None, false) => {}
            (None, true) => out.reply.null(),
            (Some(_), false) => out.reply.array(len),
            (Some(_), true) => out.reply.null_array(),
        }
    })
}

pub fn lmpop(call: &mut Call) -> Result<(), Error> {
    let Some((key, end, count)) = parse_multi_pop(call, List, SIDES)? else { return Ok(()) };
    take(call, key, end, count, |_, len, out| {
        out.reply.array(2);
        out.bulk(key.bytes());
        out.reply.array(len);
    })
}

/// The first key that exists, its end and how many to take. Replies with null if there is none.
pub fn parse_multi_pop<'a>(
    call: &mut Call<'a>,
    kind: Kind,
    ends: [&str; 2],
) -> Result<Option<(Key<'a>, End, usize)>, Error> {
    let keys = count(call.args.at(1), 1, "ERR numkeys should be greater than 0")?;
    let end = End::parse(call.args.get(keys + 2).ok_or(Error::SYNTAX)?, ends)?;
    let (mut options, mut wanted) = (call.args.from(keys + 3), None);
    while let Some(option) = options.next() {
        let given = options.next().filter(|_| wanted.is_none() && is_word(option, "count"));
        wanted = Some(count(given.ok_or(Error::SYNTAX)?, 1, "ERR count should be greater than 0")?);
    }
    for &key in call.keys {
        if call.peek(key, kind)?.is_some() {
            return Ok(Some((key, end, wanted.unwrap_or(1))));
        }
    }
    call.reply.null_array();
    Ok(None)
}

fn take(
    call: &mut Call,
    key: Key,
    end: End,
    count: usize,
    write_head: impl FnOnce(Collection, usize, &mut Sink),
) -> Result<(), Error> {
    let range = call.show(key, List, |it, out| {
        let range = end.range(count, it.len());
        write_head(it, range.len(), out);
        out.members(it.pairs_either_way(range.clone(), end == End::Last && count > 1));
        range
    })?;
    call.shrink(key, List, |it| it.remove_range(range))
}

pub fn lmove(call: &mut Call) -> Result<(), Error> {
    transfer(call, End::parse(call.args.at(3), SIDES)?, End::parse(call.args.at(4), SIDES)?)
}

pub fn transfer(call: &mut Call, from: End, to: End) -> Result<(), Error> {
    let (source, target) = (call.keys[0], call.keys[1]);
    let element = call.show(source, List, |it, out| {
        let element = it.pairs(from.range(1, it.len())).next().map(|(element, _)| element);
        out.optional(element);
        element.map(<[u8]>::to_vec)
    })?;
    let Some(element) = element else { return Ok(()) };
    call.need_room(4 * element.len())?;
    check_key(target)?;
    // Pushing first keeps a list of one, and its expiry, when it is its own target.
    call.edit(target, List, |it| to.push(it, &element))?;
    call.shrink(source, List, |it| it.remove_range(from.range(1, it.len())))
}

pub fn lrange(call: &mut Call) -> Result<(), Error> {
    let (start, end) = (integer(call.args.at(2))?, integer(call.args.at(3))?);
    call.show(call.key(), List, |it, out| {
        let range = between(start, end, it.len());
        out.list(None, range.len(), it.pairs(range));
    })
}

pub fn ltrim(call: &mut Call) -> Result<(), Error> {
    let (start, end) = (integer(call.args.at(2))?, integer(call.args.at(3))?);
    call.shrink(call.key(), List, |it| {
        let kept = between(start, end, it.len());
        it.remove_range(kept.end..it.len());
        it.remove_range(0..kept.start);
    })?;
    call.reply.ok();
    Ok(())
}

pub fn lindex(call: &mut Call) -> Result<(), Error> {
    let index = call.args.at(2);
    call.show(call.key(), List, |it, out| {
        let index = if it.is_empty() { None } else { position(integer(index)?, it.len()) };
        out.optional(index.map(|index| it.at(index).0));
        Ok(())
    })?
}

pub fn lset(call: &mut Call) -> Result<(), Error> {
    let (index, element) = (call.args.at(2), call.args.at(3));
    call.edit(call.key(), List, |it| {
        if it.len() == 0 {
            return Err(Error::NO_KEY);
        }
        it.insert(position(integer(index)?, it.len()).ok_or("ERR index out of range")?, 1, element);
        Ok(())
    })??;
    call.reply.ok();
    Ok(())
}

fn position(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&at| at < len)
}

pub fn linsert(call: &mut Call) -> Result<(), Error> {
    let is_after = End::parse(call.args.at(2), ["before", "after"])? == End::Last;
    let (pivot, element) = (call.args.at(3), call.args.at(4));
    let len = call.edit(call.key(), List, |it| {
        let found = it.view().all().position(|(its, _)| its == pivot);
        found.inspect(|at| it.insert(at + usize::from(is_after), 0, element));
        if found.is_some() || it.len() == 0 { it.len() as i64 } else { -1 }
    })?;
    call.reply.integer(len);
    Ok(())
}

/// The positions of an element, from one end, among the first `reach` from there.
fn matches(
    list: Collection,
    element: &[u8],
    end: End,
    reach: usize,
) -> impl Iterator<Item = usize> {
    let len = list.len();
    let pairs = list.pairs_either_way(end.range(reach, len), end == End::Last).enumerate();
    let found = pairs.filter(move |(_, (its, _))| *its == element);
    found.map(move |(nth, _)| if end == End::First { nth } else { len - 1 - nth })
}

pub fn lrem(call: &mut Call) -> Result<(), Error> {
    let (count, element) = (symmetric(call.args.at(2))?, call.args.at(3));
    let end = if count < 0 { End::Last } else { End::First };
    let most = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let list = call.collection(call.key(), List)?;
    let bytes = list.len().min(most) * size_of::<usize>();
    call.need_room(bytes)?;
    let removed = call.shrink(call.key(), List, |it| {
        let mut found: Vec<_> = matches(it.view(), element, end, usize::MAX).take(most).collect();
        found.sort_unstable();
        found.iter().rev().for_each(|&at| it.remove_range(at..at + 1));
        found.len()
    })?;
    call.reply.integer(removed as i64);
    Ok(())
}

pub fn lpos(call: &mut Call) -> Result<(), Error> {
    let (mut rank, mut wanted, mut reach, mut options) = (1, None, usize::MAX, call.args.from(3));
    let or_all = |number: usize| if number == 0 { usize::MAX } else { number };
    while let Some(option) = options.next() {
        let given = options.next().ok_or(Error::SYNTAX)?;
        match &*keyword(option) {
            b"rank" => rank = symmetric(given)?,
            b"count" => wanted = Some(or_all(count(given, 0, "ERR COUNT can't be negative")?)),
            b"maxlen" => reach = or_all(count(given, 0, "ERR MAXLEN can't be negative")?),
            _ => return Err(Error::SYNTAX),
        }
        if rank == 0 {
            return Err("ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
                second ... or use negative to start from the end of the list"
                .into());
        }
    }
    let (element, end) = (call.args.at(2), if rank < 0 { End::Last } else { End::First });
    call.show(call.key(), List, |it, out| {
        let mut found = matches(it, element, end, reach).skip(rank.unsigned_abs() as usize - 1);
        match wanted {
            Some(wanted) => {
                let start = out.reply.out.len();
                let len = found.take(wanted).map(|at| out.integer(at as i64)).count();
                out.reply.insert_at(start, |reply| reply.array(len));
            }
            None => match found.next() {
                Some(at) => out.integer(at as i64),
                None => out.reply.null(),
            },
        }
    })
}
