//! One client: read, run or forward, write.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use ringcache_protocol::memcached::binary;
use ringcache_protocol::resp::Reply;
use tokio::io::AsyncWriteExt;
use tokio::sync::SemaphorePermit;
use tokio::time::{sleep, timeout};

use super::{Socket, Workspace};
use crate::batch::Rest;
use crate::buffer::Buffer;
use crate::commands::{Quorum, Wait};
use crate::execute::Stop;
use crate::fencing::gate;
use crate::latency::Timed;
use crate::limits::{
    BATCH_REQUESTS, HOLD, REPLY_BATCH_BYTES, RETRY, STALL, UNAUTHENTICATED,
    UNAUTHENTICATED_REQUESTS,
};
use crate::protocol::{Parser, Protocol};
use crate::session::Session;
use crate::worker::Worker;
use crate::{forward, pubsub, script, transaction};

/// The start of a request waits in a buffer of its own size, up to this, and frees the workspace.
const STASH_BYTES: usize = 16 << 10;

/// So few keys are fetched from memory faster together with other connections'.
const SHORT_BATCH: usize = 8;

pub struct Connection {
    worker: &'static Worker,
    stream: Socket,
    session: Session,
    parser: Parser,
    /// What follows the batch in the input.
    rest: Rest,
    /// The input's length when that was found. More may come while the batch waits.
    seen_bytes: usize,
    stash: Option<Buffer>,
    waiting_since: Option<Instant>,
    /// The client has sent all that it will, and may still be reading.
    input_ended: bool,
    has_spoken: bool,
    /// Of the requests that it has sent without the password.
    refusals_left: u8,
    /// When the batch was read, if its latency is being sampled.
    timed: Option<Timed>,
    right_of_way: Option<SemaphorePermit<'static>>,
}

enum Next {
    /// There is more to run.
    Run,
    /// Nothing can run until more input comes.
    Read,
    /// The client must read some replies first.
    Write,
    Close,
}

impl Connection {
    pub fn new(worker: &'static Worker, stream: Socket, session: Session) -> Self {
        let (parser, rest) = (session.context.protocol.parser(), Rest::Unread);
        Self {
            worker,
            stream,
            session,
            parser,
            rest,
            seen_bytes: 0,
            stash: None,
            waiting_since: None,
            input_ended: false,
            has_spoken: false,
            refusals_left: UNAUTHENTICATED_REQUESTS,
            timed: None,
            right_of_way: None,
        }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let (node, spares) = (self.worker.node, &self.worker.spares);
        let mut turn_bytes = 0;
        loop {
            let mut work = match self.stash {
                None => poll_fn(|cx| self.poll_idle(cx)).await?,
                Some(_) => Box::pin(self.await_rest()).await?,
            };
            if self.worker.is_draining.get() {
                return Err(Box::pin(self.close(&mut work)).await);
            }
            let busy = self.worker.busy();
            loop {
                let before = work.input.len();
                let next = self.advance(&mut work).await;
                turn_bytes += before - work.input.len() + work.output.len();
                if self.transfer(&mut work, next).await? {
                    break;
                }
                take_turns(&mut turn_bytes).await;
            }
            if !work.input.is_empty() {
                self.stash
                    .insert(Buffer::with_capacity(node, work.input.len()))
                    .extend(work.input.pending());
            }
            spares.give_back(node, work);
            drop(busy);
            take_turns(&mut turn_bytes).await;
        }
    }

    /// As [`poll_idle`](Self::poll_idle), but a client that stalls within a request keeps its
    /// buffer only while there are enough.
    async fn await_rest(&mut self) -> io::Result<Box<Workspace>> {
        let (node, bytes) = (self.worker.node, self.stash.as_ref().map_or(0, Buffer::len));
        let result = loop {
            match timeout(STALL, poll_fn(|cx| self.poll_idle(cx))).await {
                Ok(result) => break result,
                Err(stalled) if node.are_buffers_scarce() => break Err(stalled.into()),
                Err(_) => {}
            }
        };
        if node.are_buffers_scarce() {
            node.store.note_freed(bytes);
        }
        result
    }

    /// Waits for input, and holds no workspace meanwhile.
    #[inline(always)]
    fn poll_idle(&mut self, cx: &mut Context) -> Poll<io::Result<Box<Workspace>>> {
        let (node, spares) = (self.worker.node, &self.worker.spares);
        let has_mail = self.session.mailboxes().any(|it| it.poll_ready(cx).is_ready());
        if !has_mail {
            ready!(self.stream.poll_read_ready(cx))?;
            ready!(self.worker.forwarding.poll_room(cx));
        }
        let mut work = spares.take(node);
        if let Some(stash) = &self.stash {
            work.input.extend(stash.pending());
        }
        let mut read = match self.session.authenticated {
            true => self.stream.poll_receive(cx, &mut work.input),
            false => work.input.poll_fill(cx, &mut self.stream),
        };
        if has_mail {
            work.output.append(|out| self.session.mailboxes().try_for_each(|it| it.take(out)))?;
            read = if read.is_pending() { Poll::Ready(Ok(())) } else { read };
        }
        if let Poll::Ready(Ok(())) = read {
            self.stash = None;
            return Poll::Ready(Ok(work));
        }
        spares.give_back(node, work);
        read.map(|ended| Err(ended.expect_err("a read that succeeded has returned")))
    }

    /// Answers what it can of the input.
    #[inline]
    async fn advance(&mut self, work: &mut Workspace) -> Next {
        let Workspace { input, output, batch, scatter } = work;
        // Some clients write a whole pipeline before they read, so one side has to be held here.
        // Whichever is smaller grows.
        let node = self.worker.node;
        if !output.is_empty()
            && output.len() >= node.reply_batch_bytes()
            && (output.len() >= input.len() || node.buffers.is_exceeded())
        {
            return Next::Write;
        }
        if batch.unanswered().is_empty() {
            // `AUTH` changes the limits for what follows it.
            let (limits, most) = match self.session.authenticated {
                true => (&node.limits.request, BATCH_REQUESTS),
                false => (&UNAUTHENTICATED, 1),
            };
            if !std::mem::replace(&mut self.has_spoken, true) {
                self.recognise(input.pending());
            }
            let (session, parser) = (&self.session, &mut self.parser);
            self.rest =
                batch.parse(self.worker, session, parser, input.pending_mut(), limits, most);
            self.seen_bytes = input.len();
            if !self.session.authenticated && !batch.unanswered().is_empty() {
                let Some(left) = self.refusals_left.checked_sub(1) else { return Next::Close };
                self.refusals_left = left;
            }
            self.timed = self.worker.latency.sample(batch.unanswered());
            if (1..=SHORT_BATCH).contains(&batch.unanswered().len()) {
                self.worker.go_last().await;
            }
        }
        let result = match scatter.is_active() {
            true => Err(Stop::Forward),
            false => output.append(|out| {
                let outlet = self.stream.outlet();
                gate::run(
                    self.worker,
                    &mut self.session,
                    outlet.as_ref(),
                    batch,
                    input.pending(),
                    out,
                )
            }),
        };
        if self.session.subscriptions.is_some() {
            Box::pin(pubsub::settle(self.worker, &mut self.session)).await;
        }
        match result {
            Ok(()) | Err(Stop::Resume) => self.waiting_since = None,
            Err(Stop::Close) => return Next::Close,
            Err(Stop::Forward) => {
                self.waiting_since = None;
                let _place = self.worker.forwarding.join();
                // Boxed, so that an idle connection does not carry this future's size.
                Box::pin(scatter.advance(
                    self.worker,
                    &mut self.session,
                    batch,
                    input.pending(),
                    output,
                ))
                .await;
            }
            Err(Stop::AwaitReplicas) => {
                self.waiting_since = None;
                let args = batch.args(&batch.unanswered()[0], input.pending());
                let quorum = Quorum::parse(&args).ok().expect("it was parsed to get here");
                if !Box::pin(self.await_replicas(quorum, input, output)).await {
                    return Next::Close;
                }
                batch.mark_answered(1);
            }
            Err(Stop::SyncScripts) => {
                let args = batch.args(&batch.unanswered()[0], input.pending());
                Box::pin(script::sync(self.worker, &mut self.session, &args)).await;
            }
            Err(Stop::Wait(reason)) => {
                if !self.wait().await {
                    let args = batch.args(&batch.unanswered()[0], input.pending());
                    output.append(|out| self.session.write_error(out, Some(&args), reason.error()));
                    transaction::give_up(self.worker, &mut self.session, &args);
                    batch.mark_answered(1);
                }
            }
        }
        if !batch.unanswered().is_empty() {
            return Next::Run;
        }
        self.waiting_since = None;
        if let Some(timed) = self.timed.take() {
            node.latencies.record(timed);
        }
        // With the replies, so that a client which has written a key does not use its old copy.
        if let Some(tracker) = &self.session.tracker
            && output.append(|out| tracker.mailbox.take(out)).is_err()
        {
            return Next::Close;
        }
        let (answered_bytes, has_grown) = (batch.finish(), input.len() > self.seen_bytes);
        input.consume(answered_bytes);
        if self.session.authenticated {
            self.refusals_left = UNAUTHENTICATED_REQUESTS;
        }
        if answered_bytes > 0 {
            self.right_of_way = None;
        }
        match self.rest {
            Rest::Unread if !input.is_empty() => Next::Run,
            Rest::Incomplete if has_grown => Next::Run,
            Rest::Unread | Rest::Incomplete => Next::Read,
            Rest::Broken(error) => {
                self.reply_with_error(output, &format!("ERR Protocol error: {error}"));
                Next::Close
            }
        }
    }

    /// memcached's two protocols share a port, and the first byte tells them apart.
    fn recognise(&mut self, input: &[u8]) {
        let protocol = &mut self.session.context.protocol;
        if *protocol == Protocol::Text && input.first() == Some(&binary::REQUEST_MAGIC) {
            *protocol = Protocol::Binary;
            self.parser = protocol.parser();
        }
    }

    /// Answers a `WAIT`, unless the client goes away. With no timeout, nothing else might end it.
    async fn await_replicas(
        &mut self,
        quorum: Quorum,
        input: &mut Buffer,
        output: &mut Buffer,
    ) -> bool {
        let hang_up = async {
            let mut result = output.drain(&mut self.stream).await;
            while result.is_ok() {
                if input.len() > STASH_BYTES {
                    std::future::pending::<()>().await;
                }
                result = poll_fn(|cx| input.poll_fill(cx, &mut self.stream)).await;
            }
            // A client that has only ended its input is still reading.
            sleep(HOLD).await;
        };
        let confirmed = tokio::select! {
            confirmed = forward::await_replicas(self.worker, &mut self.session, quorum) => confirmed,
            () = hang_up => return false,
        };
        output.append(|out| {
            Reply { out, version: self.session.context.version }.integer(confirmed.into())
        });
        true
    }

    /// Pauses, unless the connection has already waited for as long as it may.
    async fn wait(&mut self) -> bool {
        let waited = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
        if waited < HOLD {
            Box::pin(self.worker.pause(waited)).await;
        }
        waited < HOLD
    }

    fn reply_with_error(&self, output: &mut Buffer, message: &str) {
        output.append(|out| self.session.write_error(out, None, message));
    }

    /// Does the I/O that `next` calls for, and says whether the connection is now idle.
    #[inline]
    async fn transfer(&mut self, work: &mut Workspace, next: Next) -> io::Result<bool> {
        // Replies that are ready go out together with those that soon will be.
        let holds_back = matches!(next, Next::Run) && work.output.len() < REPLY_BATCH_BYTES;
        if holds_back && self.waiting_since.is_none() {
            return Ok(false);
        }
        let drained = self.stream.send_what_fits(&mut work.output)?;
        if !drained || (matches!(next, Next::Read) && !work.input.is_empty()) {
            self.check_room(work)?;
        }
        match next {
            Next::Run => Ok(false),
            Next::Write if drained => Ok(false),
            Next::Read if drained && work.input.len() <= STASH_BYTES => Ok(true),
            Next::Read | Next::Write => Box::pin(self.block(work)).await.map(|()| false),
            Next::Close => Err(Box::pin(self.close(work)).await),
        }
    }

    /// It is about to keep buffers while it waits for its client. Each connection may do one read
    /// and one reply however full they are, and thousands of those would be too much.
    fn check_room(&mut self, work: &mut Workspace) -> io::Result<()> {
        let is_small = work.input.len() + work.output.len() <= 2 * REPLY_BATCH_BYTES;
        if !(is_small && self.worker.node.are_buffers_overrun() && self.right_of_way.is_none()) {
            return Ok(());
        }
        self.reply_with_error(&mut work.output, Wait::ForBuffers.error());
        self.stream.send_what_fits(&mut work.output)?;
        Err(io::ErrorKind::OutOfMemory.into())
    }

    /// Waits until the output has drained or more input has come.
    async fn block(&mut self, work: &mut Workspace) -> io::Result<()> {
        let (node, is_writing) =
            (self.worker.node, !work.output.is_empty() || self.stream.has_unsent());
        let began = Instant::now();
        loop {
            let Workspace { input, output, .. } = work;
            let is_crowded = node.buffers.is_exceeded() && input.len() > STASH_BYTES;
            if is_crowded && !is_writing && self.right_of_way.is_none() {
                self.right_of_way = node.right_of_way.try_acquire().ok();
            }
            let may_read = !self.input_ended && (!is_crowded || self.right_of_way.is_some());
            if !is_writing && self.input_ended {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if !is_writing && !may_read && began.elapsed() > HOLD {
                self.reply_with_error(output, Wait::ForBuffers.error());
                return Err(self.close(work).await);
            }
            let unsent = output.len();
            let progress = poll_fn(|cx| {
                if is_writing && output.poll_drain(cx, &mut self.stream)?.is_ready() {
                    return Poll::Ready(Ok(()));
                }
                self.session.mailboxes().try_for_each(|mailbox| mailbox.check(cx))?;
                if may_read { input.poll_fill(cx, &mut self.stream) } else { Poll::Pending }
            });
            match timeout(if may_read { STALL } else { RETRY }, progress).await {
                Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof && is_writing => {
                    self.input_ended = true;
                }
                Ok(result) => return result,
                Err(_) if output.len() < unsent => return Ok(()),
                // A stalled client may keep its buffers until they could keep others waiting.
                Err(_) => {
                    if (may_read || is_writing)
                        && node.are_buffers_scarce()
                        && began.elapsed() >= STALL
                    {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                }
            }
        }
    }

    /// Closing with input unread would reset the connection, and the client would lose the last
    /// reply, which is the one that says what went wrong.
    async fn close(&mut self, work: &mut Workspace) -> io::Error {
        self.right_of_way = None;
        work.input = Buffer::with_capacity(self.worker.node, 0);
        let farewell = async {
            work.output.drain(&mut self.stream).await?;
            work.output.relax();
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(HOLD, farewell).await;
        io::ErrorKind::ConnectionAborted.into()
    }
}

/// A client that always has more to send would otherwise keep the worker to itself.
#[inline]
async fn take_turns(turn_bytes: &mut usize) {
    if *turn_bytes >= REPLY_BATCH_BYTES {
        *turn_bytes = 0;
        tokio::task::yield_now().await;
    }
}
