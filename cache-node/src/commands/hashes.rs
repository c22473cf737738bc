//! Hashes. [`super::members`] has what they share with other collections.

use ringcache_protocol::resp::parse_integer;
use ringcache_store::Kind::Hash;

use super::counters::{OVERFLOW, float, float_sum};
use super::{Call, Error, integer};

/// `HMSET` is the same with another reply.
pub fn hset(call: &mut Call, name: &str) -> Result<(), Error> {
    if !call.args.len().is_multiple_of(2) {
        return Err(Error::arity(name));
    }
    call.need_room_for_members(Hash)?;
    let pairs = call.args.from(2).step_by(2).zip(call.args.from(3).step_by(2));
    let added = call
        .edit(call.key(), Hash, |it| pairs.filter(|(field, value)| it.put(field, value)).count())?;
    if name == "hset" {
        call.reply.integer(added as i64)
    } else {
        call.reply.ok()
    }
    Ok(())
}

pub fn hsetnx(call: &mut Call) -> Result<(), Error> {
    let (field, value) = (call.args.at(2), call.args.at(3));
    let is_new =
        call.edit(call.key(), Hash, |it| it.view().get(field).is_none() && it.put(field, value))?;
    call.reply.integer(is_new.into());
    Ok(())
}

pub fn hstrlen(call: &mut Call) -> Result<(), Error> {
    let field = call.args.at(2);
    call.show(call.key(), Hash, |it, out| {
        out.reply.integer(it.get(field).map_or(0, <[u8]>::len) as i64)
    })
}

pub fn hgetall(call: &mut Call) -> Result<(), Error> {
    call.show(call.key(), Hash, |it, out| {
        out.reply.map(it.len());
        it.all().for_each(|pair| out.pair(Hash, pair, false));
    })
}

pub fn hkeys(call: &mut Call) -> Result<(), Error> {
    call.show(call.key(), Hash, |it, out| out.list(None, it.len(), it.all()))
}

pub fn hvals(call: &mut Call) -> Result<(), Error> {
    call.show(call.key(), Hash, |it, out| {
        out.list(None, it.len(), it.all().map(|(field, value)| (value, field)));
    })
}

pub fn hincrby(call: &mut Call) -> Result<(), Error> {
    let (field, amount) = (call.args.at(2), integer(call.args.at(3))?);
    let sum = call.edit(call.key(), Hash, |it| {
        let old = it.view().get(field).map_or(Some(0), parse_integer);
        let sum =
            old.ok_or("ERR hash value is not an integer")?.checked_add(amount).ok_or(OVERFLOW)?;
        it.put(field, itoa::Buffer::new().format(sum).as_bytes());
        Ok::<_, Error>(sum)
    })??;
    call.reply.integer(sum);
    Ok(())
}

pub fn hincrbyfloat(call: &mut Call) -> Result<(), Error> {
    let (field, amount) = (call.args.at(2), call.args.at(3));
    if !float(amount)?.is_finite() {
        return Err("ERR value is NaN or Infinity".into());
    }
    let sum = call.edit(call.key(), Hash, |it| {
        let old = it.view().get(field).unwrap_or(b"0");
        float(old).map_err(|_| "ERR hash value is not a float")?;
        let sum = float_sum(old, amount)?;
        it.put(field, sum.as_bytes());
        Ok::<_, Error>(sum)
    })??;
    call.reply.bulk(sum.as_bytes());
    Ok(())
}
