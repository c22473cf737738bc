//! The end of a link that sends the requests.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use ringcache_control::{BootId, Member};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tracing::debug;

use super::{Delivery, Outcome, max_frame_bytes};
use crate::buffer::Buffer;
use crate::limits::HOLD;
use crate::node::Node;
use crate::peer::{self, Purpose, Stream, frame};
use crate::worker::Worker;

/// A link that has owed an answer for this long takes no more frames. If its node is dead, a write
/// that was sent must fail, while one that was kept back goes to the successor.
const SUSPECT_AFTER: Duration = Duration::from_millis(100);
/// For a node that is deposed and alive to answer what it was sent.
const LAST_ANSWERS: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Links(RefCell<BTreeMap<BootId, Rc<Link>>>);

struct Link {
    output: RefCell<Buffer>,
    /// One for each frame that is not answered, in order.
    waiters: RefCell<VecDeque<Waiter>>,
    /// How many of those may have reached the other node.
    sent: Cell<usize>,
    task: Cell<Option<Waker>>,
}

struct Waiter {
    outcome: oneshot::Sender<Outcome>,
    since: Instant,
}

impl Links {
    pub(super) fn send(
        &self,
        worker: &'static Worker,
        to: &Member,
        write: impl FnOnce(&mut Buffer),
    ) -> Delivery {
        let mut links = self.0.borrow_mut();
        let link = links.entry(to.boot).or_insert_with(|| Link::open(worker, to.clone()));
        let now = Instant::now();
        if link.owed_for(now) > SUSPECT_AFTER {
            return Delivery::Done(Outcome::NOT_RUN);
        }
        frame::write(&mut link.output.borrow_mut(), write);
        let (outcome, receiver) = oneshot::channel();
        link.waiters.borrow_mut().push_back(Waiter { outcome, since: now });
        // The task runs after the other connections that are ready, and writes for all at once.
        if let Some(task) = link.task.take() {
            task.wake();
        }
        Delivery::Sent(receiver)
    }
}

impl Link {
    fn open(worker: &'static Worker, to: Member) -> Rc<Self> {
        let link = Rc::new(Self {
            output: RefCell::new(Buffer::new(worker.node)),
            waiters: RefCell::default(),
            sent: Cell::new(0),
            task: Cell::new(None),
        });
        tokio::task::spawn_local(link.clone().run(worker, to));
        link
    }

    async fn run(self: Rc<Self>, worker: &'static Worker, to: Member) {
        tokio::select! {
            biased;
            Err(error) = self.exchange(worker.node, &to) => debug!(%error, to = to.name, "a link ended"),
            () = deposed(worker.node, to.boot) => {}
            () = self.overdue() => {}
        }
        worker.links.0.borrow_mut().remove(&to.boot);
        for (index, waiter) in self.waiters.take().into_iter().enumerate() {
            let _ = waiter.outcome.send(if index < self.sent.get() {
                Outcome::Lost
            } else {
                Outcome::NOT_RUN
            });
        }
    }

    async fn exchange(&self, node: &'static Node, to: &Member) -> io::Result<()> {
        let (mut stream, _) = peer::connect(node, to, Purpose::Forward).await?;
        let mut input = Buffer::new(node);
        poll_fn(|cx| {
            self.task.set(Some(cx.waker().clone()));
            // Reading first notices a closed link before more is sent into it.
            if let Poll::Ready(error) = self.poll_answers(cx, node, &mut stream, &mut input) {
                return Poll::Ready(error);
            }
            self.sent.set(self.waiters.borrow().len());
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
        node: &Node,
        stream: &mut impl Stream,
        input: &mut Buffer,
    ) -> Poll<io::Result<()>> {
        loop {
            while let Some(replies) = frame::take(input, |replies| Bytes::copy_from_slice(replies))
            {
                self.sent.set(self.sent.get().checked_sub(1).ok_or(io::ErrorKind::InvalidData)?);
                let waiter = self.waiters.borrow_mut().pop_front().expect("it was counted as sent");
                let _ = waiter.outcome.send(Outcome::Answered(replies));
            }
            ready!(frame::poll_fill(cx, stream, input, max_frame_bytes(&node.limits)))?;
        }
    }

    fn owed_for(&self, now: Instant) -> Duration {
        self.waiters.borrow().front().map_or(Duration::ZERO, |oldest| now - oldest.since)
    }

    async fn overdue(&self) {
        while let Some(left) = HOLD.checked_sub(self.owed_for(Instant::now())) {
            sleep(left).await;
        }
    }
}

async fn deposed(node: &Node, boot: BootId) {
    let _ = node.routes.subscribe().wait_for(|routes| !routes.is_in_good_standing(boot)).await;
    sleep(LAST_ANSWERS).await;
}
