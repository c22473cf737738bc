//! Unions, intersections and differences, of sets and of sorted sets.

use ringcache_protocol::resp::parse_double;
use ringcache_store::{Key, Kind, OwnedItem};

use super::sink::Sink;
use super::words::count;
use super::{Call, Error, integer, is_word, keyword};
use crate::collection::{Collection, Draft, Score};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Reply,
    /// In the first key.
    Store,
}

/// A sorted set's member takes up to this many times the room of a plain set's, with its copy in
/// the stream.
const GROWTH: usize = 8;

struct Recipe {
    operation: Operation,
    kind: Kind,
    weights: Vec<f64>,
    aggregate: fn(f64, f64) -> f64,
}

pub fn of_sets(call: &mut Call, operation: Operation, output: Output) -> Result<(), Error> {
    let recipe = Recipe { operation, kind: Kind::Set, weights: Vec::new(), aggregate: f64::min };
    let sources = sources(call, &call.keys[usize::from(output == Output::Store)..], Kind::Set)?;
    recipe.finish(call, &sources, output, false)
}

pub fn of_sorted_sets(call: &mut Call, operation: Operation, output: Output) -> Result<(), Error> {
    let at = 1 + usize::from(output == Output::Store);
    let keys = counted_keys(call, at)?;
    let sources = sources(call, &call.keys[at - 1..], Kind::SortedSet)?;
    let mut recipe =
        Recipe { operation, kind: Kind::SortedSet, weights: Vec::new(), aggregate: |a, b| a + b };
    let (mut options, mut with_scores) = (call.args.from(at + 1 + keys), false);
    while let Some(option) = options.next() {
        match (&*keyword(option), operation == Operation::Difference) {
            (b"weights", false) if options.len() >= keys => {
                let weights = options.by_ref().take(keys).map(parse_double);
                recipe.weights =
                    weights.collect::<Option<_>>().ok_or("ERR weight value is not a float")?;
            }
            (b"aggregate", false) => {
                recipe.aggregate = match &*keyword(options.next().ok_or(Error::SYNTAX)?) {
                    b"sum" => |a, b| a + b,
                    b"min" => f64::min,
                    b"max" => f64::max,
                    _ => return Err(Error::SYNTAX),
                };
            }
            (b"withscores", _) if output == Output::Reply => with_scores = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    recipe.finish(call, &sources, output, with_scores)
}

/// `SINTERCARD` and `ZINTERCARD`.
pub fn count_common(call: &mut Call, kind: Kind) -> Result<(), Error> {
    let keys = match kind {
        Kind::Set => count(call.args.at(1), 1, "ERR numkeys should be greater than 0")?,
        _ => counted_keys(call, 1)?,
    };
    if keys > call.args.len() - 2 {
        return Err("ERR Number of keys can't be greater than number of args".into());
    }
    let sources = sources(call, call.keys, kind);
    if kind == Kind::SortedSet && sources.is_err() {
        return sources.map(drop);
    }
    let (mut options, mut limit) = (call.args.from(2 + keys), 0);
    while let Some(option) = options.next() {
        let given = options.next().filter(|_| is_word(option, "limit")).ok_or(Error::SYNTAX)?;
        limit = count(given, 0, "ERR LIMIT can't be negative")?;
    }
    let sources = sources?;
    let views = views(call, &sources);
    let smallest = views.iter().min_by_key(|view| view.len()).expect("there is a key");
    let common =
        smallest.all().filter(|(member, _)| views.iter().all(|it| it.get(member).is_some()));
    call.reply.integer(common.take(if limit == 0 { usize::MAX } else { limit }).count() as i64);
    Ok(())
}

fn counted_keys(call: &Call, at: usize) -> Result<usize, Error> {
    match usize::try_from(integer(call.args.at(at))?) {
        Ok(keys @ 1..) if keys < call.args.len() - at => Ok(keys),
        Ok(1..) => Err(Error::SYNTAX),
        _ => {
            let name = String::from_utf8_lossy(&keyword(call.args.at(0))).into_owned();
            Err(format!("ERR at least 1 input key is needed for '{name}' command").into())
        }
    }
}

/// A plain set may stand in for a sorted one.
fn sources(call: &mut Call, keys: &[Key], kind: Kind) -> Result<Vec<Option<OwnedItem>>, Error> {
    let copied =
        keys.iter().flat_map(|&key| Some(call.store.peek(key)?.value.len())).sum::<usize>();
    call.need_room(copied)?;
    let source = |&key: &Key| match call.store.get(key) {
        Some(item) if item.kind() != kind && item.kind() != Kind::Set => Err(Error::WRONG_TYPE),
        item => Ok(item.map(|item| item.owned())),
    };
    keys.iter().map(source).collect()
}

fn views<'a>(call: &Call, sources: &'a [Option<OwnedItem>]) -> Vec<Collection<'a>> {
    let items = sources.iter().map(|source| source.as_ref().map(OwnedItem::item));
    let hasher = call.store.store().hasher();
    items.map(|item| Collection::of(item, item.map_or(Kind::Set, |it| it.kind()), hasher)).collect()
}

impl Recipe {
    fn finish(
        &self,
        call: &mut Call,
        sources: &[Option<OwnedItem>],
        output: Output,
        with_scores: bool,
    ) -> Result<(), Error> {
        let views = views(call, sources);
        let sizes =
            views.iter().map(|it| it.bytes() * if it.kind() == self.kind { 2 } else { GROWTH });
        let bound = match self.operation {
            Operation::Union => sizes.sum(),
            Operation::Intersection => sizes.min().unwrap_or(0),
            Operation::Difference => sizes.take(1).sum(),
        };
        call.need_room(bound)?;
        let mut draft = Draft::new(self.kind, call.store.store(), &[]);
        self.combine(&views, &mut draft);
        if output == Output::Store {
            return call.store_draft(call.key(), &draft);
        }
        let (result, room) = (draft.view(), call.room());
        let mut out = Sink::new(&mut call.reply, room);
        if self.kind == Kind::Set {
            out.reply.set(result.len());
            out.members(result.all());
        } else {
            out.list(with_scores.then_some(self.kind), result.len(), result.all());
        }
        let bytes = out.bytes();
        call.need_for_reply(bytes)
    }

    fn combine(&self, views: &[Collection], draft: &mut Draft) {
        let or_zero = |number: f64| if number.is_nan() { 0.0 } else { number };
        let aggregate = |a, b| or_zero((self.aggregate)(a, b));
        let weigh = |source: usize, score: &[u8]| {
            Score::read(score).number() * self.weights.get(source).unwrap_or(&1.0)
        };
        let put = |draft: &mut Draft, member: &[u8], score: f64| {
            let score = Score::new(score);
            draft.put(member, if self.kind == Kind::Set { &[] } else { &score.0 });
        };
        // Smallest first, as Redis goes: the order shows in how sums are rounded.
        let mut order: Vec<_> = views.iter().copied().enumerate().collect();
        if self.operation != Operation::Difference {
            order.sort_by_cached_key(|(_, view)| view.len());
        }
        let ((first, leading), others) = (order[0], &order[1..]);
        if self.operation == Operation::Union {
            for (source, view) in order {
                for (member, score) in view.all() {
                    let score = or_zero(weigh(source, score));
                    let old = draft.view().get(member).map(|old| Score::read(old).number());
                    put(draft, member, old.map_or(score, |old| aggregate(old, score)));
                }
            }
            return;
        }
        for (member, score) in leading.all() {
            let score = others.iter().try_fold(
                or_zero(weigh(first, score)),
                |sum, &(source, view)| match (self.operation, view.get(member)) {
                    (Operation::Intersection, Some(its)) => {
                        Some(aggregate(sum, weigh(source, its)))
                    }
                    (Operation::Difference, None) => Some(sum),
                    _ => None,
                },
            );
            score.into_iter().for_each(|score| put(draft, member, score));
        }
    }
}
