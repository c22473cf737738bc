//! Sets. [`super::members`] has what they share with other collections.

use rand::RngExt;
use rand::seq::index::sample;
use ringcache_store::Kind::Set;

use super::call::check_key;
use super::words::amount;
use super::{Call, Error};

pub fn sadd(call: &mut Call) -> Result<(), Error> {
    call.need_room_for_members(Set)?;
    let members = call.args.from(2);
    let added =
        call.edit(call.key(), Set, |it| members.filter(|member| it.put(member, &[])).count())?;
    call.reply.integer(added as i64);
    Ok(())
}

pub fn smembers(call: &mut Call) -> Result<(), Error> {
    call.show(call.key(), Set, |it, out| {
        out.reply.set(it.len());
        out.members(it.all());
    })
}

pub fn smismember(call: &mut Call) -> Result<(), Error> {
    let members = call.args.from(2);
    call.show(call.key(), Set, |it, out| {
        out.reply.array(members.len());
        members.for_each(|member| out.reply.integer(it.get(member).is_some().into()));
    })
}

pub fn spop(call: &mut Call) -> Result<(), Error> {
    if call.args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let (count, mut rng) = (call.args.get(2).map(amount).transpose()?, rand::rng());
    let mut taken = call.show(call.key(), Set, |it, out| {
        let (len, mut taken) = (it.len(), Vec::new());
        match count {
            Some(count) => {
                taken = sample(&mut rng, len, count.min(len)).into_vec();
                out.reply.set(taken.len());
            }
            None if len == 0 => out.reply.null(),
            None => taken.push(rng.random_range(0..len)),
        }
        out.members(taken.iter().map(|&index| it.at(index)));
        taken
    })?;
    taken.sort_unstable();
    call.shrink(call.key(), Set, |it| {
        taken.iter().rev().for_each(|&at| it.remove_range(at..at + 1))
    })
}

pub fn smove(call: &mut Call) -> Result<(), Error> {
    let (from, to, member) = (call.keys[0], call.keys[1], call.args.at(3));
    let source = call.collection(from, Set)?;
    let (is_empty, is_there) = (source.is_empty(), source.get(member).is_some());
    if !is_empty {
        call.collection(to, Set)?;
    }
    if is_there && from.bytes() != to.bytes() {
        check_key(to)?;
        call.edit(to, Set, |it| it.put(member, &[]))?;
        call.shrink(from, Set, |it| it.remove(member))?;
    }
    call.reply.integer(is_there.into());
    Ok(())
}
