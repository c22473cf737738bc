//! The shares of a request that go to different owners.

use std::ops::Range;

use bytes::Bytes;
use ringcache_control::{ShardId, Slot, Topology};
use ringcache_protocol::resp::write_request;

use crate::batch::{Args, Request};
use crate::buffer::Buffer;
use crate::commands::split_counters::{PARTS, choose_part, part_key};
use crate::commands::{Command, Scope};
use crate::node::Node;
use crate::routes::Routes;
use crate::session::Port;

/// A request, or its share for one key or one shard.
pub struct Part {
    to: Destination,
    pub request: u16,
    /// The position of its key, where the request is split by key. Or which part of a counter it is.
    key_at: Option<u32>,
    pub reply: Option<Bytes>,
}

#[derive(Clone, Copy)]
enum Destination {
    /// Whoever owns it when the part is sent.
    Slot(u16),
    Shard(ShardId),
    /// This node runs it as a transaction, after all before it and before any after it.
    Coordinator,
}

impl Part {
    #[inline]
    pub fn shard(&self, routes: &Routes) -> Option<ShardId> {
        match self.to {
            Destination::Slot(slot) => routes.owner(slot),
            Destination::Shard(shard) => Some(shard),
            Destination::Coordinator => None,
        }
    }

    #[inline]
    pub fn is_coordinated(&self) -> bool {
        matches!(self.to, Destination::Coordinator)
    }
}

/// What decides where a connection's requests go.
#[derive(Clone, Copy)]
pub struct Splitter<'a> {
    pub routes: &'a Routes,
    pub port: Port,
    pub may_split: bool,
    pub node: &'static Node,
}

impl Splitter<'_> {
    /// Adds the request's parts: none if it runs on this node whatever its keys.
    #[inline]
    pub fn split(
        self,
        parts: &mut Vec<Part>,
        command: &Command,
        request: &Request,
        args: &Args,
        index: u16,
    ) {
        let Self { routes, port, may_split, node } = self;
        let part = |to, key_at| Part { to, request: index, key_at, reply: None };
        let for_shard = |shard| part(Destination::Shard(shard), None);
        match (command.scope, port) {
            (Scope::Key, Port::Plain) => {
                parts.extend(request.place.map(|it| part(Destination::Slot(it.slot()), None)));
            }
            (Scope::Keys { .. } | Scope::Together(_), Port::Plain) => {
                let slot_of = node.settings.slot_of();
                let for_key = |at| part(Destination::Slot(slot_of(args.at(at))), Some(at as u32));
                let mut by_key = command.key_positions(args).map(for_key);
                let Some(first) = by_key.clone().next() else { return };
                if by_key.clone().all(|part| part.shard(routes) == first.shard(routes)) {
                    parts.push(Part { key_at: None, ..first });
                } else if may_split && matches!(command.scope, Scope::Keys { .. }) {
                    parts.extend(&mut by_key);
                } else {
                    parts.push(part(Destination::Coordinator, None));
                }
            }
            (Scope::Script | Scope::Watch | Scope::Transaction, _) => {
                parts.push(part(Destination::Coordinator, None));
            }
            (Scope::Shards(_), Port::Plain) => {
                let shards = routes.topology().into_iter().flat_map(Topology::shards_by_id);
                let owners = shards.filter(|&(id, _)| routes.next_slot_of(id, 0).is_some());
                parts.extend(owners.map(|(id, _)| for_shard(id)));
            }
            (Scope::Shards(_), _) => parts.extend(routes.home().map(for_shard)),
            (Scope::Parts { merge, .. }, _) => {
                let chosen = merge.is_none().then(|| choose_part(routes, &node.counter_slots));
                let for_part =
                    |nth: usize| part(Destination::Slot(node.counter_slots[nth]), Some(nth as u32));
                parts.extend(chosen.map_or(0..PARTS, |nth| nth..nth + 1).map(for_part));
            }
            // Always to one node, so that a sidecar's messages keep their order.
            (Scope::Member, _) if node.is_sidecar() => {
                parts.push(part(Destination::Slot(node.boot.0 as u16 % Slot::COUNT as u16), None));
            }
            _ => {}
        }
    }
}

#[inline]
pub fn write_part(out: &mut Buffer, command: &Command, args: &Args, part: &Part) {
    let write = |out: &mut Buffer, words: Range<usize>| {
        let positions =
            (0..words.len() + 1).map(|nth| if nth == 0 { 0 } else { words.start + nth - 1 });
        out.append(|out| write_request(out, positions.map(|at| args.at(at))));
    };
    match (part.key_at.map(|at| at as usize), command.scope) {
        (Some(at), Scope::Keys { step, .. }) => write(out, at..at + step),
        (Some(nth), Scope::Parts { each, .. }) => {
            let key = part_key(nth, args.at(1));
            out.append(|out| {
                write_request(out, [each.as_bytes(), &key].into_iter().chain(args.from(2)))
            });
        }
        // Whatever else it is, a request that begins so has no command, and is not forwarded.
        _ if args.raw().starts_with(b"*") => out.extend(args.raw()),
        _ => write(out, 1..args.len()),
    }
}
