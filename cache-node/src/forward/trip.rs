//! One round trip of a [`Scatter`]: a frame to each shard that has open parts, and what comes back.

use std::cell::RefCell;
use std::ops::Range;

use bytes::Bytes;
use ringcache_control::ShardId;
use ringcache_store::Charge;

use super::near::Asked;
use super::part::write_part;
use super::scatter::{HELD_BYTES, Scatter, Source};
use super::unsent::Ride;
use super::{Allowance, Delivery, Envelope, FATE_UNKNOWN, Lane, NearCache, Outcome, copies, room};
use crate::commands::{Command, Kind, Reading, Wait};
use crate::limits::{BATCH_REQUESTS, HOLD, REPLY_BATCH_BYTES};
use crate::routes::Routes;
use crate::session::{Session, unframe};
use crate::tracking::NEAR_CACHE;
use crate::worker::Worker;

/// Its lists are kept from one round trip to the next, empty.
#[derive(Default)]
pub struct Trip {
    /// The open parts, by shard.
    groups: Vec<Vec<usize>>,
    /// The parts that were sent, frame by frame.
    sent: Vec<usize>,
    frames: Vec<Frame>,
    rides: Vec<(usize, Ride)>,
    /// A shortcut has failed, so there is no reason to pause before going the long way.
    pub has_tried_in_vain: bool,
    /// A reply of so many bytes was dropped. The batch's others are taken to be as long.
    pub wanted_bytes: Option<usize>,
    /// For the first open part's reply.
    pub reserved: Option<Charge>,
}

struct Frame {
    shard: ShardId,
    /// In `sent`.
    parts: Range<usize>,
    rides: Range<usize>,
    is_to_copy: bool,
    delivery: Delivery,
}

impl Trip {
    pub fn bytes(&self) -> usize {
        let parts = self.sent.capacity() + self.groups.iter().map(Vec::capacity).sum::<usize>();
        parts * size_of::<usize>()
            + self.frames.capacity() * size_of::<Frame>()
            + self.rides.capacity() * size_of::<(usize, Ride)>()
    }
}

#[inline]
pub fn near_cache_for(
    worker: &'static Worker,
    session: &Session,
) -> Option<&'static RefCell<NearCache>> {
    worker.near.as_ref().filter(|_| session.bears_stale_reads())
}

impl Scatter {
    pub(super) async fn round_trip(
        &mut self,
        worker: &'static Worker,
        routes: &Routes,
        session: &mut Session,
        source: Source<'_>,
    ) {
        let near = near_cache_for(worker, session).map(|near| (near, near.borrow().ask()));
        let mut trip = std::mem::take(&mut self.trip);
        self.group_open_parts(routes, &mut trip.groups);
        self.send_groups(worker, routes, session, source, &mut trip);
        worker.stats.merged_reads.add(trip.rides.len() as u64);

        let is_overdue = self.stuck_since.is_some_and(|since| since.elapsed() > HOLD);
        for Frame { shard, parts, rides, is_to_copy, delivery } in trip.frames.drain(..) {
            let group = &trip.sent[parts];
            match delivery.outcome().await {
                Outcome::Answered(replies) if !replies.is_empty() => {
                    self.record(group, &replies);
                    let wrote = |&at: &usize| self.parts[at].reply.is_some() && self.is_write(at);
                    if let Some(since) = routes.since(shard).filter(|_| group.iter().any(wrote)) {
                        session.written.note(shard, since);
                    }
                    if let Some((near, asked)) = near {
                        self.keep(&mut near.borrow_mut(), asked, shard, session, source, group);
                    }
                }
                Outcome::NoRoom(_) if is_overdue => {
                    self.fail(source, &group[..1], Wait::ForBuffers.error())
                }
                Outcome::NoRoom(bytes) => {
                    trip.wanted_bytes = trip.wanted_bytes.max(Some(bytes));
                    trip.reserved.take_if(|it| it.bytes() < bytes);
                }
                _ if is_to_copy && !group.is_empty() => {
                    (self.shuns_copies, trip.has_tried_in_vain) = (true, true)
                }
                Outcome::Answered(_) if is_overdue => {
                    self.fail(source, group, Wait::ForOwner.error())
                }
                Outcome::Answered(_) => {}
                Outcome::Lost if is_overdue => self.fail(source, group, FATE_UNKNOWN),
                // A read that is sent again must not see a write that came after it.
                Outcome::Lost => self.fail(source, &group[..self.writes_end(group)], FATE_UNKNOWN),
            }
            if !rides.is_empty() {
                Box::pin(self.take_rides(worker, &trip.rides[rides], group)).await;
            }
        }
        trip.sent.clear();
        trip.rides.clear();
        self.trip = trip;
    }

    /// `sent` are the other reads of their frame.
    async fn take_rides(&mut self, worker: &Worker, rides: &[(usize, Ride)], sent: &[usize]) {
        for &(index, ref ride) in rides {
            // Many rides on one long reply must not make the client's output that many times as long.
            let fits =
                |it: &Bytes| self.held_bytes <= HELD_BYTES && room::has_room(worker.node, it.len());
            let Some(reply) = ride.flight.wait().await.nth_reply(ride.nth).filter(fits) else {
                // It will be asked again, and the reads after it must not give older values.
                for &later in sent.iter().filter(|&&later| later > index) {
                    self.held_bytes -= self.parts[later].reply.take().map_or(0, |it| it.len());
                }
                return;
            };
            self.held_bytes += reply.len();
            self.parts[index].reply = Some(reply);
            self.update_charge();
        }
    }

    fn group_open_parts(&self, routes: &Routes, groups: &mut Vec<Vec<usize>>) {
        let end = if self.held_bytes > HELD_BYTES {
            self.requests[self.answered].parts.end
        } else {
            self.parts.len()
        };
        groups.resize(routes.topology().map_or(0, |topology| topology.shards.len()), Vec::new());
        let open = (self.first_open..end).filter(|&index| self.parts[index].reply.is_none());
        for index in open.take_while(|&index| !self.parts[index].is_coordinated()) {
            let group = self.parts[index].shard(routes).and_then(|it| groups.get_mut(it.index()));
            if let Some(group) = group.filter(|group| group.len() < BATCH_REQUESTS) {
                group.push(index);
            }
        }
    }

    fn send_groups(
        &self,
        worker: &'static Worker,
        routes: &Routes,
        session: &Session,
        source: Source,
        Trip { groups, sent, frames, rides, reserved, .. }: &mut Trip,
    ) {
        let mut context = session.context;
        if near_cache_for(worker, session).is_some() {
            context.reader = NEAR_CACHE;
        }
        // Only a primary tracks keys.
        let may_use_copies =
            !self.shuns_copies && worker.near.is_none() && copies::are_allowed(routes, session);
        for (shard, group) in (0..).map(ShardId).zip(groups).filter(|(_, group)| !group.is_empty())
        {
            let mut readings = group.iter().map(|&index| self.command_of(index).reading);
            let is_to_copy = may_use_copies && readings.clone().all(Reading::may_use_copy);
            context.reads_copies = is_to_copy;
            let envelope = Envelope {
                to: if is_to_copy {
                    copies::choose(worker.node, routes, shard)
                } else {
                    routes.primary(shard)
                },
                context,
                ring_digest: routes.ring_digest(),
                lane: Lane::Requests,
                allowance: Allowance {
                    repeatable: group.iter().rfold(0, |bits, &at| {
                        bits << 1 | u128::from(self.command_of(at).kind == Kind::Read)
                    }),
                    reserved_bytes: reserved
                        .as_ref()
                        .filter(|_| group[0] == self.first_open)
                        .map_or(0, Charge::bytes),
                },
                has_only_reads: self.stuck_since.is_none()
                    && readings.all(|it| it != Reading::Exact),
            };
            let (first, first_ride) = (sent.len(), rides.len());
            let delivery = Delivery::send(worker, envelope, |out, mut unsent| {
                let full_at = out.len() + REPLY_BATCH_BYTES;
                for &index in group.iter() {
                    let (part, command, start) =
                        (&self.parts[index], self.command_of(index), out.len());
                    let request = self.request_of(source, part);
                    let args = source.batch.args(request, source.input);
                    write_part(out, command, &args, part);
                    let id = || request.sole_key(&args).filter(|_| command.reading.may_be_shared());
                    match unsent.as_mut().and_then(|it| it.merge(out, start, id())) {
                        Some(ride) => rides.push((index, ride)),
                        None => sent.push(index),
                    }
                    if out.len() >= full_at {
                        break;
                    }
                }
            });
            // There was nobody to send them to.
            if (sent.len(), rides.len()) == (first, first_ride) {
                sent.extend(&*group);
            }
            frames.push(Frame {
                shard,
                parts: first..sent.len(),
                rides: first_ride..rides.len(),
                is_to_copy,
                delivery,
            });
            group.clear();
        }
    }

    #[inline]
    fn command_of(&self, part: usize) -> &'static Command {
        self.requests[usize::from(self.parts[part].request)].command
    }

    fn is_write(&self, part: usize) -> bool {
        self.command_of(part).kind == Kind::Write
    }

    /// How many of them it takes to cover all that must not run twice.
    fn writes_end(&self, group: &[usize]) -> usize {
        group
            .iter()
            .rposition(|&index| self.command_of(index).kind != Kind::Read)
            .map_or(0, |at| at + 1)
    }

    fn record(&mut self, group: &[usize], replies: &Bytes) {
        for (&index, reply) in group.iter().zip(unframe(replies)) {
            self.held_bytes += reply.len();
            self.parts[index].reply = Some(replies.slice_ref(reply));
        }
    }

    fn keep(
        &self,
        near: &mut NearCache,
        asked: Asked,
        shard: ShardId,
        session: &Session,
        source: Source,
        group: &[usize],
    ) {
        for &index in group {
            let part = &self.parts[index];
            let args = self.args_of(source, part);
            if let Some(reply) =
                part.reply.as_ref().filter(|it| source.protocol.is_surely_no_error(it))
                && self.command_of(index).reading.may_be_shared()
                && self.request_of(source, part).sole_key(&args).is_some()
            {
                near.put(shard, asked, session.context, &args, reply);
            }
        }
    }
}
