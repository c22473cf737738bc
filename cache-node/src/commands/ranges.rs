//! Ranges of a sorted set: by rank, by score or by member.

use std::ops::Range;

use ringcache_protocol::resp::parse_double;
use ringcache_store::Kind::SortedSet;

use super::words::between;
use super::{Call, Error, integer, keyword};
use crate::collection::{Collection, Draft, Score};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

/// The least that is in the range, and the least that is past it.
enum Bounds {
    Ranks(i64, i64),
    Scores([Score; 2]),
    /// `None` is past every member.
    Members([Option<Vec<u8>>; 2]),
}

impl Bounds {
    fn parse(by: By, min: &[u8], max: &[u8]) -> Result<Self, Error> {
        let score = |text: &[u8], is_max: bool| {
            let number = text.strip_prefix(b"(").unwrap_or(text);
            // Redis reads no digits at all as zero.
            let parsed = if number.is_empty() { Some(0.0) } else { parse_double(number) };
            let score = Score::new(parsed.ok_or("ERR min or max is not a float")?);
            Ok::<_, Error>(if (number.len() == text.len()) == is_max {
                score.next()
            } else {
                score
            })
        };
        let member = |text: &[u8], is_max: bool| match text {
            b"-" => Ok(Some(Vec::new())),
            b"+" => Ok(None),
            [mark @ (b'[' | b'('), member @ ..] => {
                Ok(Some([member, if (*mark == b'[') == is_max { &[0] } else { &[] }].concat()))
            }
            _ => Err("ERR min or max not valid string range item"),
        };
        Ok(match by {
            By::Rank => Self::Ranks(integer(min)?, integer(max)?),
            By::Score => Self::Scores([score(min, false)?, score(max, true)?]),
            By::Member => Self::Members([member(min, false)?, member(max, true)?]),
        })
    }

    fn within(&self, set: Collection) -> Range<usize> {
        let [start, end] = match self {
            &Self::Ranks(start, end) => return between(start, end, set.len()),
            Self::Scores(scores) => scores.map(|score| set.rank(&score.0, &[])),
            Self::Members(members) => members.each_ref().map(|member| match member {
                Some(member) => rank_by_member(set, member),
                None => set.len(),
            }),
        };
        start..end.max(start)
    }
}

/// Scores may differ, as long as they leave the members in order.
fn rank_by_member(set: Collection, member: &[u8]) -> usize {
    let (mut low, mut high) = (0, set.len());
    if high == 0 || set.at(0).1 == set.at(high - 1).1 {
        return set.rank(set.at(0).1, member);
    }
    while low < high {
        let middle = low.midpoint(high);
        if set.at(middle).0 < member { low = middle + 1 } else { high = middle }
    }
    low
}

struct Query {
    bounds: Bounds,
    is_reversed: bool,
    with_scores: bool,
    /// An offset and a count.
    limit: (i64, i64),
}

impl Query {
    /// `at` is the position of the first bound. What the command's name leaves open, options say.
    fn parse(call: &Call, at: usize, named: Option<(By, bool)>) -> Result<Self, Error> {
        let (mut by, mut is_reversed) = (named.map(|it| it.0), named.map(|it| it.1));
        let (mut with_scores, mut limit, mut options) = (false, (0, -1), call.args.from(at + 2));
        while let Some(option) = options.next() {
            match &*keyword(option) {
                b"withscores" if at == 2 => with_scores = true,
                b"limit" if options.len() >= 2 => {
                    let mut number = || integer(options.next().unwrap_or_default());
                    limit = (number()?, number()?);
                }
                b"rev" if is_reversed.is_none() => is_reversed = Some(true),
                b"bylex" if by.is_none() => by = Some(By::Member),
                b"byscore" if by.is_none() => by = Some(By::Score),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, is_reversed) = (by.unwrap_or(By::Rank), is_reversed.unwrap_or(false));
        if by == By::Rank && limit.1 != -1 {
            return Err("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX".into());
        } else if by == By::Member && with_scores {
            return Err(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX".into()
            );
        }
        let (min, max) = if is_reversed && by != By::Rank { (at + 1, at) } else { (at, at + 1) };
        let bounds = Bounds::parse(by, call.args.at(min), call.args.at(max))?;
        Ok(Self { bounds, is_reversed, with_scores, limit })
    }

    fn within(&self, set: Collection) -> Range<usize> {
        let mut range = self.bounds.within(set);
        // What is asked for, counted from the end of the range at which it starts.
        let (offset, count) = match (&self.bounds, self.limit) {
            (Bounds::Ranks(..), _) => {
                let asked = (range.start, range.len());
                range = 0..set.len();
                asked
            }
            (_, (offset, count)) => (offset as usize, count as usize),
        };
        let offset = offset.min(range.len());
        let count = count.min(range.len() - offset);
        let start =
            if self.is_reversed { range.end - offset - count } else { range.start + offset };
        start..start + count
    }
}

pub fn zrange(call: &mut Call, named: Option<(By, bool)>) -> Result<(), Error> {
    let query = Query::parse(call, 2, named)?;
    call.show(call.key(), SortedSet, |it, out| {
        let (range, values) = (query.within(it), query.with_scores.then_some(SortedSet));
        out.list(values, range.len(), it.pairs_either_way(range, query.is_reversed));
    })
}

pub fn zrangestore(call: &mut Call) -> Result<(), Error> {
    let (query, room) = (Query::parse(call, 3, None)?, call.room());
    let mut draft = Draft::new(SortedSet, call.store.store(), &[]);
    let source = call.collection(call.keys[1], SortedSet)?;
    let range = query.within(source);
    // Twice in the rope, in leaves that may be half full, and twice in the stream.
    let bytes = source.pairs(range.clone()).map(|(member, _)| 6 * (member.len() + 16)).sum();
    if bytes > room {
        return Err(Error::NeedRoom(bytes));
    }
    source.pairs(range).for_each(|(member, score)| _ = draft.put(member, score));
    call.store_draft(call.key(), &draft)
}

pub fn count(call: &mut Call, by: By) -> Result<(), Error> {
    let bounds = Bounds::parse(by, call.args.at(2), call.args.at(3))?;
    call.show(call.key(), SortedSet, |it, out| out.reply.integer(bounds.within(it).len() as i64))
}

pub fn remove(call: &mut Call, by: By) -> Result<(), Error> {
    let bounds = Bounds::parse(by, call.args.at(2), call.args.at(3))?;
    let set = call.collection(call.key(), SortedSet)?;
    let range = bounds.within(set);
    if range.len() == set.len() {
        call.delete(call.key());
    } else if !range.is_empty() {
        call.shrink(call.key(), SortedSet, |it| it.remove_range(range.clone()))?;
    }
    call.reply.integer(range.len() as i64);
    Ok(())
}
