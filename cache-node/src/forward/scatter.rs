//! Spreads a run of one client's requests over the shards, and puts the replies back in order.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ringcache_control::ShardId;
use ringcache_protocol::resp::Version;
use ringcache_store::Charge;

use super::merge::merge;
use super::part::{Part, Splitter, write_part};
use super::{Delivery, FATE_UNKNOWN, Outcome, scan};
use crate::batch::{Args, Batch};
use crate::buffer::Buffer;
use crate::commands::{self, Command, Kind, Scope, Wait, reply_too_large};
use crate::limits::{BATCH_REQUESTS, HOLD, REPLY_BATCH_BYTES};
use crate::node::Node;
use crate::protocol::Protocol;
use crate::routes::Routes;
use crate::session::{Session, unframe};
use crate::transaction;
use crate::worker::Worker;

/// Past this much in replies that wait for an earlier one, only that one is asked for.
const HELD_BYTES: usize = 4 * REPLY_BATCH_BYTES;

pub struct Scatter {
    /// The batch's requests that are under way, from the first that was.
    requests: Vec<Gather>,
    parts: Vec<Part>,
    /// How many requests have been answered to the client.
    answered: usize,
    /// Every part before this has its reply.
    first_open: usize,
    /// Of the ring that the parts were made for.
    ring_digest: u32,
    stuck_since: Option<Instant>,
    held_bytes: usize,
    charge: Charge,
}

/// The client's side of a round trip.
#[derive(Clone, Copy)]
struct Source<'a> {
    protocol: Protocol,
    batch: &'a Batch,
    input: &'a [u8],
}

struct Gather {
    command: &'static Command,
    parts: Range<usize>,
}

impl Scatter {
    pub fn new(node: &Node) -> Self {
        let (requests, parts, charge) = (Vec::new(), Vec::new(), node.buffers.charge(0));
        Self {
            requests,
            parts,
            answered: 0,
            first_open: 0,
            ring_digest: 0,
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
        session: &mut Session,
        batch: &mut Batch,
        input: &[u8],
        out: &mut Buffer,
    ) {
        let first = &batch.unanswered()[0];
        if first.command.is_some_and(|command| matches!(command.scope, Scope::Cursor)) {
            scan::across_shards(worker, session, batch.args(first, input), out).await;
            return batch.mark_answered(1);
        }
        let routes = worker.routes();
        let splitter = Splitter {
            routes: &routes,
            port: session.port,
            may_split: session.may_split,
            slot_of: worker.node.settings.slot_of(),
        };
        if std::mem::replace(&mut self.ring_digest, routes.ring_digest()) != self.ring_digest
            && self.is_active()
        {
            self.replan(splitter, batch, input);
        }
        if !self.is_active() {
            self.plan(splitter, session, batch, input);
            worker.stats.forwarded.add(self.requests.len() as u64);
        }
        if !self.is_active() {
            // The routes have changed since the request was sent here.
            return worker.pause(Duration::ZERO).await;
        }
        let source = Source { protocol: session.context.protocol, batch, input };
        let open = &self.parts[self.first_open];
        if open.is_coordinated() {
            let (command, args) =
                (self.requests[self.answered].command, self.args_of(source, open));
            Box::pin(transaction::coordinate(worker, session, command, &args, out)).await;
            self.parts[self.first_open].reply = Some(Bytes::new());
        } else {
            self.round_trip(worker, &routes, session, source).await;
            self.refuse_if_too_large(worker.node, source);
        }
        self.answer_complete(session.context.version, batch, out);
    }

    fn args_of<'a>(&self, source: Source<'a>, part: &Part) -> Args<'a> {
        let request = &source.batch.unanswered()[usize::from(part.request) - self.answered];
        source.batch.args(request, source.input)
    }

    /// Takes requests up to the first that runs on this node whatever its keys. One for every shard
    /// goes alone, so that it can be run again.
    fn plan(&mut self, splitter: Splitter, session: &Session, batch: &Batch, input: &[u8]) {
        for (index, request) in batch.unanswered().iter().enumerate() {
            let args = batch.args(request, input);
            let Ok(command) = commands::check(request.command, &args, session) else { break };
            let (start, is_alone) = (self.parts.len(), matches!(command.scope, Scope::Shards(_)));
            if index == 0 || !is_alone {
                splitter.split(&mut self.parts, command, request, &args, index as u16);
            }
            // It runs here if it can, and may change what the requests after it mean.
            let is_coordinated = self.parts.get(start).is_some_and(Part::is_coordinated);
            if is_coordinated && index > 0 {
                self.parts.truncate(start);
            }
            if self.parts.len() > start {
                self.requests.push(Gather { command, parts: start..self.parts.len() });
            }
            if self.parts.len() == start || is_alone || is_coordinated {
                break;
            }
        }
    }

    /// Slots have changed owner, so a request that is still whole may need splitting. The parts of
    /// one for every shard add up only under one ring.
    fn replan(&mut self, splitter: Splitter, batch: &Batch, input: &[u8]) {
        if matches!(self.requests[0].command.scope, Scope::Shards(_)) {
            return self.clear();
        }
        let mut planned = std::mem::take(&mut self.parts).into_iter();
        for (index, gather) in self.requests.iter_mut().enumerate() {
            let start = self.parts.len();
            self.parts.extend(planned.by_ref().take(gather.parts.len()));
            if let Some(at) = index.checked_sub(self.answered)
                && self.parts[start..].iter().all(|part| part.reply.is_none())
            {
                let request = &batch.unanswered()[at];
                self.parts.truncate(start);
                let args = batch.args(request, input);
                splitter.split(&mut self.parts, gather.command, request, &args, index as u16);
            }
            gather.parts = start..self.parts.len();
        }
        let start = self.requests[self.answered].parts.start;
        self.first_open =
            start + self.parts[start..].iter().take_while(|part| part.reply.is_some()).count();
    }

    fn clear(&mut self) {
        self.requests.clear();
        self.parts.clear();
        self.parts.shrink_to(BATCH_REQUESTS);
        (self.answered, self.first_open, self.held_bytes) = (0, 0, 0);
    }

    async fn round_trip(
        &mut self,
        worker: &'static Worker,
        routes: &Routes,
        session: &mut Session,
        source: Source<'_>,
    ) {
        let mut deliveries = Vec::new();
        for (shard, mut group) in self.open_parts_by_shard(routes) {
            let delivery = Delivery::start(worker, routes, shard, session.context, |out| {
                let full_at = out.len() + REPLY_BATCH_BYTES;
                let fitting = group.iter().take_while(|&&index| {
                    let (part, fits) = (&self.parts[index], out.len() < full_at);
                    if fits {
                        write_part(
                            out,
                            self.requests[usize::from(part.request)].command,
                            &self.args_of(source, part),
                            part,
                        );
                    }
                    fits
                });
                let fitting = fitting.count();
                group.truncate(fitting);
            });
            deliveries.push((shard, group, delivery));
        }
        let is_overdue = self.stuck_since.is_some_and(|since| since.elapsed() > HOLD);
        for (shard, group, delivery) in deliveries {
            match delivery.outcome().await {
                Outcome::Answered(replies) if replies.is_empty() && is_overdue => {
                    self.fail(source, group, Wait::ForOwner.error());
                }
                Outcome::Answered(replies) => {
                    self.record(&group, &replies);
                    let wrote = |&at: &usize| self.parts[at].reply.is_some() && self.is_write(at);
                    if let Some(since) = routes.since(shard).filter(|_| group.iter().any(wrote)) {
                        session.written.note(shard, since);
                    }
                }
                Outcome::Lost if is_overdue => self.fail(source, group, FATE_UNKNOWN),
                Outcome::Lost => {
                    // A read that is sent again must not see a write that came after it.
                    let last_write = group.iter().rposition(|&index| self.is_write(index));
                    self.fail(
                        source,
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
            worker.pause(self.stuck_since.get_or_insert_with(Instant::now).elapsed()).await;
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
        let open = (self.first_open..end).filter(|&index| self.parts[index].reply.is_none());
        for index in open.take_while(|&index| !self.parts[index].is_coordinated()) {
            let group = self.parts[index].shard(routes).map(|shard| &mut groups[shard.index()]);
            if let Some(group) = group.filter(|group| group.len() < BATCH_REQUESTS) {
                group.push(index);
            }
        }
        (0..).map(ShardId).zip(groups).filter(|(_, group)| !group.is_empty())
    }

    fn is_write(&self, part: usize) -> bool {
        self.requests[usize::from(self.parts[part].request)].command.kind == Kind::Write
    }

    fn record(&mut self, group: &[usize], replies: &Bytes) {
        for (&index, reply) in group.iter().zip(unframe(replies)) {
            self.held_bytes += reply.len();
            self.parts[index].reply = Some(replies.slice_ref(reply));
        }
    }

    /// Answers those of the parts that have no reply with an error.
    fn fail(&mut self, source: Source, parts: impl IntoIterator<Item = usize>, message: &str) {
        for index in parts {
            if self.parts[index].reply.is_none() {
                let (mut error, args) = (Vec::new(), self.args_of(source, &self.parts[index]));
                source.protocol.write_error(&mut error, Some(&args), message);
                self.held_bytes += error.len();
                self.parts[index].reply = Some(error.into());
            }
        }
    }

    fn answer_complete(&mut self, version: Version, batch: &mut Batch, out: &mut Buffer) {
        self.first_open +=
            self.parts[self.first_open..].iter().take_while(|part| part.reply.is_some()).count();
        while let Some(request) =
            self.requests.get(self.answered).filter(|it| it.parts.end <= self.first_open)
        {
            let parts = &mut self.parts[request.parts.clone()];
            let replies = parts.iter().flat_map(|part| part.reply.as_deref());
            merge(request.command, replies, version, out);
            self.held_bytes -= parts
                .iter_mut()
                .flat_map(|part| part.reply.take())
                .map(|it| it.len())
                .sum::<usize>();
            self.answered += 1;
            batch.mark_answered(1);
        }
        if self.answered == self.requests.len() {
            self.clear();
        }
        self.charge.set(self.held_bytes + self.parts.capacity() * size_of::<Part>());
    }

    /// Each part of the first request is within the limit, but together they may not be.
    fn refuse_if_too_large(&mut self, node: &Node, source: Source) {
        if self.held_bytes <= node.limits.reply_bytes + HELD_BYTES {
            return;
        }
        let parts = self.requests[self.answered].parts.clone();
        let bytes: usize =
            self.parts[parts.clone()].iter().flat_map(|part| &part.reply).map(Bytes::len).sum();
        if bytes > node.limits.reply_bytes {
            self.parts[parts.clone()].iter_mut().for_each(|part| part.reply = None);
            self.held_bytes -= bytes;
            self.fail(source, parts, &reply_too_large(&node.limits));
        }
    }
}
