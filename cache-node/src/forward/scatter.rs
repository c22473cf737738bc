//! Spreads a run of one client's requests over the shards, and puts the replies back in order.

use std::ops::Range;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use bytes::Bytes;
use ringcache_protocol::resp::Version;
use ringcache_store::Charge;
use tokio::time::sleep;

use super::merge::merge;
use super::part::{Part, Splitter};
use super::trip::{Trip, near_cache_for};
use super::{NearCache, room, scan};
use crate::batch::{Args, Batch, Request};
use crate::buffer::Buffer;
use crate::commands::{self, Command, Kind, Scope, reply_too_large};
use crate::limits::{BATCH_REQUESTS, HOLD, REPLY_BATCH_BYTES, RETRY};
use crate::node::Node;
use crate::protocol::Protocol;
use crate::routes::Routes;
use crate::session::Session;
use crate::transaction;
use crate::worker::Worker;

/// Past this much in replies that wait for an earlier one, only that one is asked for.
pub(super) const HELD_BYTES: usize = 4 * REPLY_BATCH_BYTES;

pub struct Scatter {
    /// The batch's requests that are under way, from the first that was.
    pub(super) requests: Vec<Gather>,
    pub(super) parts: Vec<Part>,
    /// How many requests have been answered to the client.
    pub(super) answered: usize,
    /// Every part before this has its reply.
    pub(super) first_open: usize,
    /// Of the ring that the parts were made for.
    ring_digest: u32,
    pub(super) stuck_since: Option<Instant>,
    pub(super) held_bytes: usize,
    /// A replica has left a read unanswered, so the rest go to primaries.
    pub(super) shuns_copies: bool,
    pub(super) trip: Trip,
    charge: Charge,
}

/// The client's side of a round trip.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) protocol: Protocol,
    pub(super) batch: &'a Batch,
    pub(super) input: &'a [u8],
}

pub(super) struct Gather {
    pub(super) command: &'static Command,
    pub(super) parts: Range<usize>,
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
            shuns_copies: false,
            trip: Trip::default(),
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
        if let (Some(bytes), None) = (self.trip.wanted_bytes, &self.trip.reserved) {
            out.relax();
            Box::pin(self.reserve(worker.node, bytes)).await;
        }
        let routes = worker.routes();
        let splitter = Splitter {
            routes: &routes,
            port: session.port,
            may_split: session.runs_in_place,
            node: worker.node,
        };
        if std::mem::replace(&mut self.ring_digest, routes.ring_digest()) != self.ring_digest
            && self.is_active()
        {
            self.replan(splitter, batch, input);
        }
        if !self.is_active() {
            self.plan(splitter, session, batch, input);
            worker.stats.forwarded.add(self.requests.len() as u64);
            if !self.is_active() {
                // The routes have changed since the request was sent here.
                return worker.pause(Duration::ZERO).await;
            }
            if let Some(near) = near_cache_for(worker, session) {
                self.recall(worker, &routes, &mut near.borrow_mut(), session, batch, input);
                self.answer_complete(session.context.version, batch, out);
                if !self.is_active() {
                    return;
                }
            }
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
            self.update_charge();
            if self.parts[self.first_open].reply.is_some() {
                (self.stuck_since, self.trip.reserved) = (None, None);
            } else if !std::mem::take(&mut self.trip.has_tried_in_vain) {
                worker.pause(self.stuck_since.get_or_insert_with(Instant::now).elapsed()).await;
            }
            self.refuse_if_too_large(worker.node, source);
        }
        self.answer_complete(session.context.version, batch, out);
    }

    /// Gives up when the request has waited for as long as it may.
    async fn reserve(&mut self, node: &Node, bytes: usize) {
        let since = *self.stuck_since.get_or_insert_with(Instant::now);
        while since.elapsed() <= HOLD {
            if room::has_room(node, bytes) {
                self.trip.reserved = Some(node.buffers.charge(bytes));
                return;
            }
            sleep(RETRY).await;
        }
    }

    #[inline]
    pub(super) fn request_of<'a>(&self, source: Source<'a>, part: &Part) -> &'a Request {
        &source.batch.unanswered()[usize::from(part.request) - self.answered]
    }

    #[inline]
    pub(super) fn args_of<'a>(&self, source: Source<'a>, part: &Part) -> Args<'a> {
        source.batch.args(self.request_of(source, part), source.input)
    }

    /// Takes from the near cache the replies to reads that no write before them could change.
    fn recall(
        &mut self,
        worker: &Worker,
        routes: &Routes,
        near: &mut NearCache,
        session: &Session,
        batch: &Batch,
        input: &[u8],
    ) {
        let (now, mut written) = (Instant::now(), ArrayVec::<u64, BATCH_REQUESTS>::new());
        for (Gather { command, parts }, request) in self.requests.iter().zip(batch.unanswered()) {
            let (args, part) = (batch.args(request, input), &mut self.parts[parts.start]);
            match (command.kind, request.sole_key(&args)) {
                _ if self.held_bytes > REPLY_BATCH_BYTES => break,
                (Kind::Write, Some(id)) => written.push(id),
                (Kind::Write, None) => break,
                (_, Some(id)) if command.reading.may_be_shared() => {
                    let shard = part.shard(routes).filter(|_| !written.contains(&id));
                    part.reply = shard
                        .and_then(|it| near.get(it, session.context, &args, now))
                        .filter(|it| room::has_room(worker.node, it.len()));
                    self.held_bytes += part.reply.as_ref().map_or(0, Bytes::len);
                    let stats = worker.stats;
                    if part.reply.is_some() { &stats.near_hits } else { &stats.near_misses }.add(1);
                }
                _ => {}
            }
        }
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
                // An increment stays with its part, which later requests may have visited.
                && !matches!(gather.command.scope, Scope::Parts { .. })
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
        (self.trip.wanted_bytes, self.trip.reserved) = (None, None);
        (self.answered, self.first_open, self.held_bytes, self.shuns_copies) = (0, 0, 0, false);
    }

    /// Answers those of the parts that have no reply with an error.
    pub(super) fn fail(&mut self, source: Source, parts: &[usize], message: &str) {
        for &index in parts {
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
            self.stuck_since = None;
            batch.mark_answered(1);
        }
        if self.answered == self.requests.len() {
            self.clear();
        }
        self.update_charge();
    }

    pub(super) fn update_charge(&mut self) {
        let lists = self.parts.capacity() * size_of::<Part>() + self.trip.bytes();
        self.charge.set(self.held_bytes + lists);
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
            self.fail(source, &Vec::from_iter(parts), &reply_too_large(&node.limits));
        }
    }
}
