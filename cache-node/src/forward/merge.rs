//! Makes one reply of those to a request's parts.

use rand::seq::IteratorRandom;
use ringcache_protocol::resp::{Reply, Value, Version};

use crate::buffer::Buffer;
use crate::commands::{Command, Merge, Scope};

pub const SUM_OVERFLOW: &str = "ERR the sum does not fit in 64 bits";

#[inline]
pub fn merge<'a>(
    command: &Command,
    replies: impl Iterator<Item = &'a [u8]> + Clone,
    version: Version,
    out: &mut Buffer,
) {
    let (
        2..,
        Scope::Keys { merge, .. } | Scope::Shards(merge) | Scope::Parts { merge: Some(merge), .. },
    ) = (replies.clone().take(2).count(), command.scope)
    else {
        return replies.for_each(|reply| out.extend(reply));
    };
    if let Some(error) = replies.clone().find(|reply| reply.starts_with(b"-")) {
        return out.extend(error);
    }
    let heads = replies.clone().map(|mut reply| (Value::read(&mut reply), reply));
    let total = heads.clone().map(|(head, _)| match head {
        Some(Value::Integer(number)) => number,
        Some(Value::Array(len)) => len as i64,
        _ => 0,
    });
    match merge {
        // In memcached's protocols, errors are told by being longer.
        Merge::First => out.extend(replies.max_by_key(|reply| reply.len()).unwrap_or_default()),
        Merge::Any => {
            let found = replies.filter(|&(mut reply)| Value::read(&mut reply) != Some(Value::Null));
            match found.choose(&mut rand::rng()) {
                Some(reply) => out.extend(reply),
                None => out.append(|out| Reply { out, version }.null()),
            }
        }
        Merge::Sum => out.append(|out| match total.map(i128::from).sum::<i128>().try_into() {
            Ok(sum) => Reply { out, version }.integer(sum),
            Err(_) => Reply { out, version }.error(SUM_OVERFLOW),
        }),
        Merge::Greatest => {
            out.append(|out| Reply { out, version }.integer(total.max().unwrap_or(0)))
        }
        Merge::Concatenate => {
            out.append(|out| {
                Reply { out, version }.array(total.fold(0, i64::saturating_add) as usize)
            });
            heads.for_each(|(_, elements)| out.extend(elements));
        }
    }
}
