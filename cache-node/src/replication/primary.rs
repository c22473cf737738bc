//! Feeding one replica.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::time::Instant;

use ringcache_control::BootId;
use ringcache_store::{Access, Cursor, Effect};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::yield_now;
use tokio::time::{sleep_until, timeout};
use tracing::info;

use super::backlog::Reader;
use super::{HEARTBEAT, HEARTBEAT_EVERY, NO_OFFSET, SILENCE, SYNCED};
use crate::buffer::Buffer;
use crate::limits::REPLY_BATCH_BYTES;
use crate::node::{Node, now};
use crate::peer::{self, Stream, Welcome, frame};
use crate::worker::Worker;

pub async fn feed(
    worker: &'static Worker,
    mut stream: impl Stream,
    replica: BootId,
    offset: Option<u64>,
) -> io::Result<()> {
    let node = worker.node;
    let Some(Ok((reader, resumes))) = worker.routes().serves_any().then(|| {
        // A primary that never had a replica spends nothing on a stream.
        node.store.set_subscriber(Some(node.backlog.clone()));
        node.backlog.read_from(replica, offset)
    }) else {
        return peer::refuse(&mut stream, "this node is not a primary").await;
    };
    frame::send_json(&mut stream, &if resumes { Welcome::Proceed } else { Welcome::FullSync })
        .await?;
    (if resumes { &worker.stats.resumed_syncs } else { &worker.stats.full_syncs }).add(1);

    let (acknowledgements, stream) = tokio::io::split(stream);
    let mut sender = Sender {
        node,
        reader: &reader,
        stream,
        output: Buffer::new(node),
        heartbeat_due: Instant::now(),
    };
    let send = async {
        if !resumes {
            sender.full_sync().await?;
        }
        sender.follow_changes().await
    };
    let result = tokio::select! {
        result = send => result,
        result = receive(acknowledgements, &reader) => result,
    };
    result.inspect_err(|error| info!(%error, %replica, "stopped feeding a replica"))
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
    node: &'static Node,
    reader: &'a Reader,
    stream: W,
    output: Buffer,
    heartbeat_due: Instant,
}

impl<W: AsyncWrite + Unpin> Sender<'_, W> {
    async fn full_sync(&mut self) -> io::Result<()> {
        let (mut found, mut cursor) = (Buffer::new(self.node), Some(Cursor::START));
        while let Some(at) = cursor {
            let offset;
            (cursor, offset) = found.append(|out| {
                let mut access = self.node.store.access(now());
                let next = access.scan(at, |key, item| {
                    Effect::Put { key, item }.encode(out);
                    out.len() < Access::UNRESERVED_BYTES
                });
                // Read while these keys are still locked: they belong exactly here in the stream.
                (next, self.reader.end())
            });
            self.send_stream(offset).await?;
            for piece in found.pending().chunks(REPLY_BATCH_BYTES) {
                self.output.extend(piece);
                self.flush_if_full().await?;
            }
            found.consume(found.len());
            found.relax();
        }
        let offset = self.reader.end();
        self.send_stream(offset).await?;
        self.output.extend(&[SYNCED]);
        self.output.extend(&offset.to_le_bytes());
        Ok(())
    }

    async fn follow_changes(&mut self) -> io::Result<()> {
        let mut heartbeat = pin!(sleep_until(self.heartbeat_due.into()));
        loop {
            if self.reader.take_urgency() {
                self.heartbeat_due = Instant::now();
            }
            self.send_stream(self.reader.end()).await?;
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
