//! Spreads a run of one client's requests over the shards, and puts the replies back in order.

use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;
use ringcache_control::ShardId;
use ringcache_protocol::resp::{Reply, Value, Version, write_request};
use ringcache_store::Charge;

use super::merge::merge;
use super::{Delivery, Outcome, scan};
use crate::batch::{Args, Batch};
use crate::buffer::Buffer;
use crate::commands::{self, Command, Kind, Scope, Wait, reply_too_large, slot_of};
use crate::limits::{BATCH_REQUESTS, HOLD, REPLY_BATCH_BYTES};
use crate::node::Node;
use crate::routes::Routes;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Past this much in replies that wait for an earlier one, only that one is asked for.
const HELD_BYTES: usize = 4 * REPLY_BATCH_BYTES;
const FATE_UNKNOWN: &str =
    "ERR lost the link to the key's owner; the command may or may not have run";

pub struct Scatter {
    /// The batch's requests that are under way, from the first that was.
    requests: Vec<Gather>,
    parts: Vec<Part>,
    /// How many requests have been answered to the client.
    answered: usize,
    /// Every part before this has its reply.
    first_open: usize,
    stuck_since: Option<Instant>,
    held_bytes: usize,
    charge: Charge,
}

struct Gather {
    command: &'static Command,
    parts: Range<usize>,
}

/// A request, or its share for one key or one shard.
struct Part {
    /// Routes it, whoever owns that when it is sent.
    slot: u16,
    request: u16,
    /// The position of its key, where the request is split by key.
    key_at: Option<u32>,
    reply: Option<Bytes>,
}

impl Scatter {
    pub fn new(node: &Node) -> Self {
        let (requests, parts, charge) = (Vec::new(), Vec::new(), node.buffers.charge(0));
        Self {
            requests,
            parts,
            answered: 0,
            first_open: 0,
            stuck_since: None,
            held_bytes: 0,
            charge,
        }
    }

    pub fn charged_bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn is_active(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Makes one round trip for the requests at the front of the batch, and answers those that are
    /// then complete.
    pub async fn advance(
        &mut self,
        worker: &'static Worker,
        session: &Session,
        batch: &mut Batch,
        input: &[u8],
        out: &mut Buffer,
    ) {
        let first = &batch.unanswered()[0];
        if first.command.is_some_and(|command| matches!(command.scope, Scope::Cursor)) {
            scan::across_shards(worker, session, batch.args(first, input), out).await;
            return batch.mark_answered(1);
        }
        if !self.is_active() {
            self.plan(&worker.routes(), session, batch, input);
            worker.stats.forwarded.add(self.requests.len() as u64);
        }
        if self.is_active() {
            self.round_trip(worker, session.version, batch, input).await;
            self.answer_complete(worker.node, session.version, batch, out);
        } else {
            // The routes have changed since the request was sent here.
            worker.pause().await;
        }
    }

    /// Takes requests up to the first that runs on this node whatever its keys.
    fn plan(&mut self, routes: &Routes, session: &Session, batch: &Batch, input: &[u8]) {
        for (index, request) in batch.unanswered().iter().enumerate() {
            let args = batch.args(request, input);
            let Ok(command) = commands::check(request.command, &args, true) else { break };
            let start = self.parts.len();
            let part = |slot, key_at| Part { slot, request: index as u16, key_at, reply: None };
            let first_slot = |shard| routes.next_slot_of(shard, 0).map(|slot| part(slot, None));
            match (command.scope, session.port) {
                (Scope::Key, Port::Plain) => {
                    self.parts.extend(request.place.map(|place| part(place.slot(), None)))
                }
                (Scope::Keys { step, .. }, Port::Plain) => {
                    let positions = (1..args.len()).step_by(step);
                    self.parts
                        .extend(positions.map(|at| part(slot_of(args.at(at)), Some(at as u32))));
                    let owner = routes.owner(self.parts[start].slot);
                    // Sent whole, it stays atomic.
                    if self.parts[start..].iter().all(|part| routes.owner(part.slot) == owner) {
                        self.parts.truncate(start + 1);
                        self.parts[start].key_at = None;
                    }
                }
                (Scope::Shards(_), Port::Plain) => {
                    let shards =
                        routes.topology().into_iter().flat_map(|topology| topology.shards_by_id());
                    self.parts.extend(shards.filter_map(|(shard, _)| first_slot(shard)));
                }
                (Scope::Shards(_), _) => self.parts.extend(routes.home().and_then(first_slot)),
                _ => {}
            }
            if self.parts.len() == start {
                break;
            }
            self.requests.push(Gather { command, parts: start..self.parts.len() });
        }
    }

    async fn round_trip(
        &mut self,
        worker: &'static Worker,
        version: Version,
        batch: &Batch,
        input: &[u8],
    ) {
        let args_of = |part: &Part| {
            batch.args(&batch.unanswered()[usize::from(part.request) - self.answered], input)
        };
        let mut deliveries = Vec::new();
        for (shard, mut group) in self.open_parts_by_shard(&worker.routes()) {
            let delivery = Delivery::start(worker, shard, version, |out| {
                let full_at = out.len() + REPLY_BATCH_BYTES;
                let fitting = group.iter().take_while(|&&index| {
                    let (part, fits) = (&self.parts[index], out.len() < full_at);
                    if fits {
                        write_part(
                            out,
                            self.requests[usize::from(part.request)].command,
                            &args_of(part),
                            part,
                        );
                    }
                    fits
                });
                let fitting = fitting.count();
                group.truncate(fitting);
            });
            deliveries.push((group, delivery));
        }
        let is_overdue = self.stuck_since.is_some_and(|since| since.elapsed() > HOLD);
        for (group, delivery) in deliveries {
            match delivery.outcome().await {
                Outcome::Answered(replies) if replies.is_empty() && is_overdue => {
                    self.fail(group, Wait::ForOwner.error());
                }
                Outcome::Answered(replies) => self.record(&group, &replies),
                Outcome::Lost => {
                    // A read that is sent again must not see a write that came after it.
                    let command_of = |index: usize| {
                        self.requests[usize::from(self.parts[index].request)].command
                    };
                    let last_write =
                        group.iter().rposition(|&index| command_of(index).kind == Kind::Write);
                    self.fail(
                        group[..last_write.map_or(0, |at| at + 1)].iter().copied(),
                        FATE_UNKNOWN,
                    );
                }
            }
        }
        self.charge.set(self.held_bytes + self.parts.capacity() * size_of::<Part>());
        if self.parts[self.first_open].reply.is_some() {
            self.stuck_since = None;
        } else {
            self.stuck_since.get_or_insert_with(Instant::now);
            worker.pause().await;
        }
    }

    fn open_parts_by_shard(
        &self,
        routes: &Routes,
    ) -> impl Iterator<Item = (ShardId, Vec<usize>)> + use<> {
        let end = if self.held_bytes > HELD_BYTES {
            self.requests[self.answered].parts.end
        } else {
            self.parts.len()
        };
        let mut groups =
            vec![Vec::new(); routes.topology().map_or(0, |topology| topology.shards.len())];
        for index in (self.first_open..end).filter(|&index| self.parts[index].reply.is_none()) {
            let group =
                routes.owner(self.parts[index].slot).map(|shard| &mut groups[shard.index()]);
            if let Some(group) = group.filter(|group| group.len() < BATCH_REQUESTS) {
                group.push(index);
            }
        }
        (0..).map(ShardId).zip(groups).filter(|(_, group)| !group.is_empty())
    }

    fn record(&mut self, group: &[usize], replies: &Bytes) {
        let mut rest = &replies[..];
        for (&index, reply) in
            group.iter().zip(std::iter::from_fn(|| Value::split_reply(&mut rest)))
        {
            self.held_bytes += reply.len();
            self.parts[index].reply = Some(replies.slice_ref(reply));
        }
    }

    /// Answers those of the parts that have no reply with an error.
    fn fail(&mut self, parts: impl IntoIterator<Item = usize>, message: &str) {
        let mut error = Vec::new();
        Reply { out: &mut error, version: Version::Resp2 }.error(message);
        let error = Bytes::from(error);
        for index in parts {
            if self.parts[index].reply.is_none() {
                self.held_bytes += error.len();
                self.parts[index].reply = Some(error.clone());
            }
        }
    }

    fn answer_complete(
        &mut self,
        node: &Node,
        version: Version,
        batch: &mut Batch,
        out: &mut Buffer,
    ) {
        if self.held_bytes > node.limits.reply_bytes + HELD_BYTES {
            self.refuse_if_too_large(node);
        }
        self.first_open +=
            self.parts[self.first_open..].iter().take_while(|part| part.reply.is_some()).count();
        while let Some(request) =
            self.requests.get(self.answered).filter(|it| it.parts.end <= self.first_open)
        {
            let parts = &mut self.parts[request.parts.clone()];
            merge(
                request.command,
                parts.iter().flat_map(|part| part.reply.as_deref()),
                version,
                out,
            );
            self.held_bytes -= parts
                .iter_mut()
                .flat_map(|part| part.reply.take())
                .map(|it| it.len())
                .sum::<usize>();
            self.answered += 1;
            batch.mark_answered(1);
        }
        if self.answered == self.requests.len() {
            self.requests.clear();
            self.parts.clear();
            self.parts.shrink_to(BATCH_REQUESTS);
            (self.answered, self.first_open) = (0, 0);
        }
        self.charge.set(self.held_bytes + self.parts.capacity() * size_of::<Part>());
    }

    /// Each part of the first request is within the limit, but together they may not be.
    fn refuse_if_too_large(&mut self, node: &Node) {
        let parts = self.requests[self.answered].parts.clone();
        let bytes: usize =
            self.parts[parts.clone()].iter().flat_map(|part| &part.reply).map(Bytes::len).sum();
        if bytes > node.limits.reply_bytes {
            self.parts[parts.clone()].iter_mut().for_each(|part| part.reply = None);
            self.held_bytes -= bytes;
            self.fail(parts, &reply_too_large(&node.limits));
        }
    }
}

fn write_part(out: &mut Buffer, command: &Command, args: &Args, part: &Part) {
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
