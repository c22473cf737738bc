//! The shares of a request that go to different owners.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use ringcache_protocol::resp::write_request;

use crate::batch::{Args, Request};
use crate::buffer::Buffer;
use crate::commands::{Command, Scope, slot_of};
use crate::routes::Routes;
use crate::session::Port;

/// A request, or its share for one key or one shard.
pub struct Part {
    /// Routes it, whoever owns that when it is sent.
    pub slot: u16,
    pub request: u16,
    /// The position of its key, where the request is split by key.
    key_at: Option<u32>,
    pub reply: Option<Bytes>,
}

/// Adds the request's parts: none if it runs on this node whatever its keys.
#[inline]
pub fn split(
    parts: &mut Vec<Part>,
    routes: &Routes,
    port: Port,
    command: &Command,
    request: &Request,
    args: &Args,
    index: u16,
) {
    let start = parts.len();
    let part = |slot, key_at| Part { slot, request: index, key_at, reply: None };
    let first_slot = |shard| routes.next_slot_of(shard, 0).map(|slot| part(slot, None));
    match (command.scope, port) {
        (Scope::Key, Port::Plain) => {
            parts.extend(request.place.map(|place| part(place.slot(), None)))
        }
        (Scope::Keys { step, .. }, Port::Plain) => {
            let positions = (1..args.len()).step_by(step);
            parts.extend(positions.map(|at| part(slot_of(args.at(at)), Some(at as u32))));
            let owner = routes.owner(parts[start].slot);
            // Sent whole, it stays atomic.
            if parts[start..].iter().all(|part| routes.owner(part.slot) == owner) {
                parts.truncate(start + 1);
                parts[start].key_at = None;
            }
        }
        (Scope::Shards(_), Port::Plain) => {
            let shards = routes.topology().into_iter().flat_map(|topology| topology.shards_by_id());
            parts.extend(shards.filter_map(|(shard, _)| first_slot(shard)));
        }
        (Scope::Shards(_), _) => parts.extend(routes.home().and_then(first_slot)),
        _ => {}
    }
}

/// A request for every shard is to run once on each, though one may have taken another's slots.
pub fn without_repeats(mut parts: Vec<Part>, routes: &Routes, command: &Command) -> Vec<Part> {
    if matches!(command.scope, Scope::Shards(_)) {
        let answered = parts.iter().filter(|part| part.reply.is_some());
        let mut owners: HashSet<_> = answered.map(|part| routes.owner(part.slot)).collect();
        parts.retain(|part| part.reply.is_some() || owners.insert(routes.owner(part.slot)));
    }
    parts
}

pub fn write_part(out: &mut Buffer, command: &Command, args: &Args, part: &Part) {
    let write = |out: &mut Buffer, words: Range<usize>| {
        let positions =
            (0..words.len() + 1).map(|nth| if nth == 0 { 0 } else { words.start + nth - 1 });
        out.append(|out| write_request(out, positions.map(|at| args.at(at))));
    };
    match (part.key_at.map(|at| at as usize), command.scope) {
        (Some(at), Scope::Keys { step, .. }) => write(out, at..at + step),
        _ if args.raw().starts_with(b"*") => out.extend(args.raw()),
        _ => write(out, 1..args.len()),
    }
}
