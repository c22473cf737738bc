//! The end of a link that sends the requests.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use ringcache_control::{BootId, Member};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::debug;

use super::{
    Allowance, Delivery, Envelope, Flight, Lane, Outcome, Unsent, header, max_frame_bytes, room,
};
use crate::buffer::Buffer;
use crate::limits::HOLD;
use crate::node::Node;
use crate::peer::{self, Purpose, Stream, frame};
use crate::tracking::{self, EVERYBODY, NOBODY};
use crate::worker::Worker;

/// A link that has owed an answer for this long takes no more frames. If its node is dead, a write
/// that was sent must fail, while one that was kept back goes to the successor.
const SUSPECT_AFTER: Duration = Duration::from_millis(100);
/// For a node that is deposed and alive to answer what it was sent.
const LAST_ANSWERS: Duration = Duration::from_millis(50);
/// To one node. A job that waits for another shard then holds up no other job.
const JOB_LINKS: usize = 16;
const PING_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Links(RefCell<BTreeMap<LinkId, Rc<Link>>>);

/// The number tells apart those of one lane.
type LinkId = (BootId, Lane, usize);

struct Link {
    output: RefCell<Buffer>,
    unsent: RefCell<Unsent>,
    /// One for each frame that is not answered, in order.
    waiters: RefCell<VecDeque<Waiter>>,
    /// How many of those may have reached the other node.
    sent: Cell<usize>,
    /// Someone relies on the other node's word when keys change.
    is_tracked: Cell<bool>,
    task: Cell<Option<Waker>>,
}

struct Waiter {
    flight: Flight,
    since: Instant,
    allowance: Allowance,
}

impl Links {
    #[inline]
    pub(super) fn send(
        &self,
        worker: &'static Worker,
        to: &Member,
        envelope: Envelope,
        write: impl FnOnce(&mut Buffer, Option<&mut Unsent>),
    ) -> Delivery {
        let mut links = self.0.borrow_mut();
        let mut id = (to.boot, envelope.lane, 0);
        if envelope.lane == Lane::Jobs {
            let waiting =
                |nth| links.get(&(id.0, id.1, nth)).map_or(0, |it| it.waiters.borrow().len());
            id.2 = (0..JOB_LINKS).min_by_key(|&nth| waiting(nth)).unwrap_or(0);
        }
        let link = links.entry(id).or_insert_with(|| Link::open(worker, to.clone(), id));
        let now = Instant::now();
        if link.owed_for(now) > SUSPECT_AFTER {
            return Delivery::Done(Outcome::NOT_RUN);
        }
        let (mut output, mut unsent) = (link.output.borrow_mut(), link.unsent.borrow_mut());
        let (flight, start) = (Flight::default(), output.len());
        let mut is_empty = false;
        frame::write(&mut output, |out| {
            let header_at = out.len();
            out.extend(&header::encode(envelope.context, envelope.ring_digest));
            if envelope.has_only_reads {
                unsent.begin_reads(&flight, header_at);
            }
            write(out, envelope.has_only_reads.then_some(&mut unsent));
            is_empty = out.len() == header_at + header::BYTES;
        });
        if is_empty {
            output.truncate(start);
            return Delivery::Done(Outcome::NOT_RUN);
        }
        link.is_tracked.update(|was| was || envelope.context.reader != NOBODY);
        link.expect_answer(Waiter {
            flight: flight.clone(),
            since: now,
            allowance: envelope.allowance,
        });
        Delivery::Sent(flight)
    }
}

impl Link {
    fn open(worker: &'static Worker, to: Member, id: LinkId) -> Rc<Self> {
        let link = Rc::new(Self {
            output: RefCell::new(Buffer::new(worker.node)),
            unsent: RefCell::new(Unsent::new()),
            waiters: RefCell::default(),
            sent: Cell::new(0),
            is_tracked: Cell::new(false),
            task: Cell::new(None),
        });
        tokio::task::spawn_local(link.clone().run(worker, to, id));
        link
    }

    #[inline]
    fn expect_answer(&self, waiter: Waiter) {
        self.waiters.borrow_mut().push_back(waiter);
        // The task runs after the other connections that are ready, and writes for all at once.
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }

    async fn run(self: Rc<Self>, worker: &'static Worker, to: Member, id: LinkId) {
        // A task of its own, so that the link does not poll these each time that it wakes.
        let (link, (_, lane, _)) = (self.clone(), id);
        let mut watchdog = JoinSet::new();
        watchdog.spawn_local(async move {
            tokio::select! {
                () = deposed(worker.node, to.boot) => {}
                () = link.overdue(lane) => {}
            }
        });
        tokio::select! {
            biased;
            Err(error) = self.exchange(worker, &to, lane) => debug!(%error, to = to.name, "a link ended"),
            _ = watchdog.join_next() => {}
        }
        worker.links.0.borrow_mut().remove(&id);
        if self.is_tracked.get() {
            tracking::pass_on(worker, EVERYBODY, None);
        }
        for (index, waiter) in self.waiters.take().into_iter().enumerate() {
            let _ = waiter.flight.set(if index < self.sent.get() {
                Outcome::Lost
            } else {
                Outcome::NOT_RUN
            });
        }
    }

    async fn exchange(&self, worker: &Worker, to: &Member, lane: Lane) -> io::Result<()> {
        let purpose = Purpose::Forward { lane, reply_bytes: worker.node.limits.reply_bytes };
        let (mut stream, _) = peer::connect(worker.node, to, purpose).await?;
        let mut input = Buffer::new(worker.node);
        poll_fn(|cx| {
            self.task.set(Some(cx.waker().clone()));
            // Reading first notices a closed link before more is sent into it.
            if let Poll::Ready(error) = self.poll_answers(cx, worker, &mut stream, &mut input) {
                return Poll::Ready(error);
            }
            self.sent.set(self.waiters.borrow().len());
            self.unsent.borrow_mut().clear();
            let mut output = self.output.borrow_mut();
            ready!(output.poll_drain(cx, &mut stream))?;
            output.relax();
            Poll::Pending
        })
        .await
    }

    /// Ready only when it fails.
    fn poll_answers(
        &self,
        cx: &mut Context,
        worker: &Worker,
        stream: &mut impl Stream,
        input: &mut Buffer,
    ) -> Poll<io::Result<()>> {
        let take = |frame: &mut [u8]| {
            if !tracking::take_notice(worker, frame) {
                self.sent.set(self.sent.get().checked_sub(1).ok_or(io::ErrorKind::InvalidData)?);
                let waiter = self.waiters.borrow_mut().pop_front().expect("it was counted as sent");
                let _ = waiter.flight.set(room::admit(worker.node, waiter.allowance, frame));
            }
            io::Result::Ok(())
        };
        loop {
            while frame::take(input, take).transpose()?.is_some() {}
            ready!(frame::poll_fill(cx, stream, input, max_frame_bytes(&worker.node.limits)))?;
        }
    }

    fn owed_for(&self, now: Instant) -> Duration {
        self.waiters.borrow().front().map_or(Duration::ZERO, |oldest| now - oldest.since)
    }

    async fn overdue(&self, lane: Lane) {
        // A job may itself wait that long for its locks, and again to give them back.
        let patience = if lane == Lane::Jobs { 3 * HOLD } else { HOLD };
        while let Some(left) = patience.checked_sub(self.owed_for(Instant::now())) {
            sleep(left.min(PING_EVERY)).await;
            // Silence would pass for word that nothing has changed.
            if self.is_tracked.get() && self.waiters.borrow().is_empty() {
                frame::write(&mut self.output.borrow_mut(), |_| {});
                let (flight, allowance) = Default::default();
                self.expect_answer(Waiter { flight, since: Instant::now(), allowance });
            }
        }
    }
}

async fn deposed(node: &Node, boot: BootId) {
    let _ = node.routes.subscribe().wait_for(|routes| !routes.is_in_good_standing(boot)).await;
    sleep(LAST_ANSWERS).await;
}
