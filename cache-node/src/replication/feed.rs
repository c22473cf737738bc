//! Sending the stream to one replica, or to the target of a move.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use ringcache_control::{BootId, Epoch, SlotSet};
use ringcache_store::{Access, Cursor, Name, Recipe};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::yield_now;
use tokio::time::{sleep_until, timeout};
use tracing::debug;

use super::backlog::Reader;
use super::{
    END, HEARTBEAT, HEARTBEAT_EVERY, IMPORTED, NO_OFFSET, Position, SILENCE, SYNCED, mark,
};
use crate::buffer::Buffer;
use crate::clock::now;
use crate::limits::REPLY_BATCH_BYTES;
use crate::peer::{self, Stream, Welcome, frame};
use crate::routes::first_within;
use crate::worker::Worker;

/// Timers are not much finer.
const SHORTEST_REST: Duration = Duration::from_millis(2);

/// With `import`, it sends that move's slots. The changes are those of all slots either way.
pub async fn feed(
    worker: &'static Worker,
    mut link: impl Stream,
    to: BootId,
    position: Option<Position>,
    import: Option<Epoch>,
) -> io::Result<()> {
    let node = worker.node;
    let slots = match import {
        None => Some(SlotSet::ALL),
        Some(id) => worker.routes().export().filter(|it| it.id == id).map(|it| it.slots.clone()),
    };
    let reader = slots.as_ref().and_then(|_| node.backlog.read_from(to, position, import));
    let (Some(slots), Some(reader)) = (slots, reader) else {
        return peer::refuse(&mut link, "this node has no such stream").await;
    };
    let Reader { stream, resumes, .. } = reader;
    frame::send_json(&mut link, &Welcome::Stream { stream, resumes }).await?;
    if import.is_none() {
        (if resumes { &worker.stats.resumed_syncs } else { &worker.stats.full_syncs }).add(1);
    }

    let (acknowledgements, stream) = tokio::io::split(link);
    let (output, heartbeat_due) = (Buffer::new(node), Instant::now());
    let mut sender = Sender { worker, reader: &reader, stream, output, heartbeat_due };
    let send = async {
        if !resumes {
            sender.full_sync(&slots, import.is_some()).await?;
        }
        sender.follow_changes().await?;
        // Closing first could reset the link, and take the end of the stream with it.
        std::future::pending().await
    };
    let result = tokio::select! {
        result = send => result,
        result = receive(acknowledgements, &reader) => result,
    };
    result.inspect_err(|error| debug!(%error, %to, "stopped feeding a node"))
}

async fn receive(mut stream: impl AsyncRead + Unpin, reader: &Reader) -> io::Result<()> {
    loop {
        match timeout(SILENCE, stream.read_u64_le()).await?? {
            NO_OFFSET => {}
            offset => reader.acknowledge(offset),
        }
    }
}

struct Sender<'a, W> {
    worker: &'static Worker,
    reader: &'a Reader,
    stream: W,
    output: Buffer,
    heartbeat_due: Instant,
}

impl<W: AsyncWrite + Unpin> Sender<'_, W> {
    async fn full_sync(&mut self, slots: &SlotSet, is_move: bool) -> io::Result<()> {
        let node = self.worker.node;
        self.output.extend(&mark(IMPORTED, node.copy.received().imported.0));
        let (mut found, mut cursor) = (Buffer::new(node), Some(Cursor::START));
        let mut paced_until = Instant::now();
        while let Some(at) = cursor.and_then(|at| first_within(slots, at)) {
            let (mut offset, mut large) = (0, Vec::new());
            cursor = found.append(|out| {
                let mut access = node.store.access(now());
                let next = access.scan(at, |name, item| {
                    match item.rope {
                        // A snapshot, which is sent once the lock is free.
                        Some(_) => large.push((name.space, name.bytes.to_vec(), item.owned())),
                        None => Recipe::encode(name, item, out),
                    }
                    out.len() < Access::UNRESERVED_BYTES
                });
                // Read while these keys are still locked: they belong exactly here in the stream.
                offset = self.reader.end();
                next
            });
            self.send_stream(offset).await?;
            for piece in found.pending().chunks(REPLY_BATCH_BYTES) {
                self.output.extend(piece);
                self.flush_if_full().await?;
            }
            let mut bytes = found.len();
            found.consume(bytes);
            found.relax();
            for (space, key, owned) in &large {
                let mut recipe = Recipe::new(Name { space: *space, bytes: key }, owned.item());
                while let Some(effect) = recipe.next_effect() {
                    self.output.append(|out| effect.encode(out));
                    self.flush_if_full().await?;
                }
                bytes += owned.item().bytes();
            }
            if is_move {
                self.pace(bytes, &mut paced_until).await?;
            }
        }
        let offset = self.reader.end();
        self.send_stream(offset).await?;
        self.output.extend(&mark(SYNCED, offset));
        Ok(())
    }

    /// Rests for the time that these bytes are due. Once the slots wait for them, there is no rest.
    async fn pace(&mut self, bytes: usize, until: &mut Instant) -> io::Result<()> {
        let routes = self.worker.routes();
        let rate =
            routes.export().filter(|it| !it.is_committed()).and_then(|it| it.bytes_per_second);
        let Some(rate) = rate else { return Ok(()) };
        let due = Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64);
        *until = (*until).max(Instant::now() - SHORTEST_REST) + due;
        while Instant::now() + SHORTEST_REST < *until {
            self.send_stream(self.reader.end()).await?;
            self.output.drain(&mut self.stream).await?;
            sleep_until((*until).min(self.heartbeat_due).into()).await;
        }
        Ok(())
    }

    async fn follow_changes(&mut self) -> io::Result<()> {
        let mut heartbeat = pin!(sleep_until(self.heartbeat_due.into()));
        loop {
            if self.reader.take_urgency() {
                self.heartbeat_due = Instant::now();
            }
            let has_ended = self.reader.has_ended();
            self.send_stream(self.reader.end()).await?;
            if has_ended {
                self.output.extend(&[END]);
                return self.output.drain(&mut self.stream).await;
            }
            self.output.drain(&mut self.stream).await?;
            if heartbeat.deadline() != self.heartbeat_due.into() {
                heartbeat.as_mut().reset(self.heartbeat_due.into());
            }
            tokio::select! {
                biased;
                () = poll_fn(|cx| self.reader.poll_ready(cx)) => {}
                () = &mut heartbeat => {}
            }
        }
    }

    /// Sends the stream up to `end`, and then a heartbeat if one is due.
    async fn send_stream(&mut self, end: u64) -> io::Result<()> {
        while self
            .output
            .append(|out| self.reader.copy_piece(end, out))
            .map_err(io::Error::other)?
        {
            if self.output.len() >= REPLY_BATCH_BYTES {
                self.output.drain(&mut self.stream).await?;
            }
        }
        let now = Instant::now();
        if now >= self.heartbeat_due {
            self.heartbeat_due = now + HEARTBEAT_EVERY;
            self.output.extend(&[HEARTBEAT]);
        }
        Ok(())
    }

    /// The walk gives way to clients. The stream of changes does not, or it could never keep up.
    async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() >= REPLY_BATCH_BYTES {
            self.output.drain(&mut self.stream).await?;
            yield_now().await;
        }
        Ok(())
    }
}
