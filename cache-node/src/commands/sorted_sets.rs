//! Sorted sets: adding, ranking and popping. [`super::ranges`] has the commands on ranges.

use ringcache_protocol::resp::Version;
use ringcache_store::Key;
use ringcache_store::Kind::SortedSet;

use super::lists::{End, parse_multi_pop};
use super::sink::Sink;
use super::words::{amount, double};
use super::{Call, Error, is_word, keyword};
use crate::collection::Score;

/// `ZINCRBY` is `ZADD … INCR`.
pub fn zadd(call: &mut Call, mut incr: bool) -> Result<(), Error> {
    let [mut nx, mut xx, mut gt, mut lt, mut ch] = [false; 5];
    let mut first = 2;
    while let Some(option) = call.args.get(first) {
        match &*keyword(option) {
            b"nx" => nx = true,
            b"xx" => xx = true,
            b"gt" => gt = true,
            b"lt" => lt = true,
            b"ch" => ch = true,
            b"incr" => incr = true,
            _ => break,
        }
        first += 1;
    }
    let words = call.args.from(first);
    if words.len() == 0 || !words.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    } else if nx && xx {
        return Err("ERR XX and NX options at the same time are not compatible".into());
    } else if u8::from(nx) + u8::from(gt) + u8::from(lt) > 1 {
        return Err("ERR GT, LT, and/or NX options at the same time are not compatible".into());
    } else if incr && words.len() > 2 {
        return Err("ERR INCR option supports a single increment-element pair".into());
    }
    call.need_room_for_members(SortedSet)?;
    let scores = words.clone().step_by(2).map(double).collect::<Result<Vec<_>, _>>()?;
    let (mut counted, mut last) = (0, None);
    call.edit(call.key(), SortedSet, |it| {
        for (mut score, member) in scores.into_iter().zip(words.skip(1).step_by(2)) {
            let is_plain = !(nx || xx || gt || lt || ch || incr);
            let old = (!is_plain)
                .then(|| it.view().get(member))
                .flatten()
                .map(|old| Score::read(old).number());
            if (nx && old.is_some()) || (xx && old.is_none()) {
                continue;
            }
            score += old.filter(|_| incr).unwrap_or(0.0);
            if score.is_nan() {
                return Err("ERR resulting score is not a number (NaN)");
            }
            if old.is_none_or(|old| (!gt || score > old) && (!lt || score < old)) {
                let is_new = it.put(member, &Score::new(score).0);
                counted += i64::from(is_new || (ch && old != Some(score)));
                last = Some(score);
            }
        }
        Ok(())
    })??;
    match (incr, last) {
        (false, _) => call.reply.integer(counted),
        (true, Some(score)) => call.reply.double(score),
        (true, None) => call.reply.null(),
    }
    Ok(())
}

pub fn zrank(call: &mut Call, name: &str) -> Result<(), Error> {
    let with_score = match call.args.get(3) {
        _ if call.args.len() > 4 => return Err(Error::arity(name)),
        Some(option) if !is_word(option, "withscore") => return Err(Error::SYNTAX),
        option => option.is_some(),
    };
    let member = call.args.at(2);
    call.show(call.key(), SortedSet, |it, out| {
        let Some(score) = it.get(member) else {
            return if with_score { out.reply.null_array() } else { out.reply.null() };
        };
        let rank = it.rank(score, member);
        if with_score {
            out.reply.array(2);
        }
        out.reply.integer(if name == "zrank" { rank } else { it.len() - 1 - rank } as i64);
        if with_score {
            out.value(SortedSet, score);
        }
    })
}

pub fn zpop(call: &mut Call, end: End) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let count = call.args.get(2).map(amount).transpose()?;
    let is_nested = count.is_some() && call.reply.version == Version::Resp3;
    pop(call, call.key(), end, count.unwrap_or(1), is_nested, |len, out| {
        out.reply.array(if is_nested { len } else { 2 * len });
    })
}

pub fn zmpop(call: &mut Call) -> Result<(), Error> {
    let Some((key, end, count)) = parse_multi_pop(call, SortedSet, ["min", "max"])? else {
        return Ok(());
    };
    pop(call, key, end, count, true, |len, out| {
        out.reply.array(2);
        out.bulk(key.bytes());
        out.reply.array(len);
    })
}

fn pop(
    call: &mut Call,
    key: Key,
    end: End,
    count: usize,
    is_nested: bool,
    write_head: impl FnOnce(usize, &mut Sink),
) -> Result<(), Error> {
    let range = call.show(key, SortedSet, |it, out| {
        let range = end.range(count, it.len());
        write_head(range.len(), out);
        let pairs = it.pairs_either_way(range.clone(), end == End::Last);
        pairs.for_each(|pair| out.pair(SortedSet, pair, is_nested));
        range
    })?;
    call.shrink(key, SortedSet, |it| it.remove_range(range))
}
