//! The end of a link that runs the requests.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use ringcache_protocol::resp::Limits;

use super::{Lane, header, max_frame_bytes};
use crate::batch::{Batch, Rest};
use crate::buffer::Buffer;
use crate::clock::now;
use crate::fencing::gate;
use crate::limits::{BATCH_REQUESTS, REPLY_BATCH_BYTES};
use crate::peer::{Stream, frame};
use crate::protocol::Protocol;
use crate::session::{Link, Port, unframe};
use crate::tracking::{HERE, NOBODY, Tracker};
use crate::transaction::delegated;
use crate::worker::Worker;

#[derive(Clone, Copy)]
pub struct Caller {
    pub link: Link,
    /// The longest reply that its memory allows.
    pub reply_bytes: usize,
}

impl Caller {
    pub const ITSELF: Self =
        Self { link: Link { id: HERE, is_from_sidecar: false }, reply_bytes: usize::MAX };

    fn too_long(self) -> String {
        let limit = self.reply_bytes;
        format!(
            "ERR the reply would pass the forwarder's limit of {limit} bytes, which its --memory sets"
        )
    }
}

pub async fn answer_link(
    worker: &'static Worker,
    mut stream: impl Stream,
    lane: Lane,
    is_from_sidecar: bool,
    reply_bytes: usize,
) -> io::Result<()> {
    let (node, tracker) = (worker.node, Tracker::of_link(worker.node, lane));
    let caller = Caller { link: Link { id: tracker.id, is_from_sidecar }, reply_bytes };
    let (mut input, mut output) = (Buffer::new(node), Buffer::new(node));
    let (mut batch, max_bytes) = (Batch::new(node), max_frame_bytes(&node.limits));
    let mut is_tracked = false;
    loop {
        // Of a frame that is too long, enough is read to refuse the request that makes it so.
        let answered = match frame::first(&mut input, max_bytes) {
            Some((job, unread)) if lane == Lane::Jobs => {
                is_tracked |= Box::pin(answer_job(worker, caller, job, &mut output)).await;
                Some(unread)
            }
            Some((requests, unread)) => {
                frame::write(&mut output, |out| {
                    is_tracked |= answer(worker, caller, requests, &mut batch, out);
                });
                Some(unread)
            }
            None => None,
        };
        if let Some(unread) = answered {
            frame::discard(&mut stream, &mut input, unread).await?;
            if output.len() < REPLY_BATCH_BYTES {
                continue;
            }
        }
        if is_tracked {
            node.store.invalidate_expired(now());
            tracker.put_notices_first(&mut output);
        }
        output.drain(&mut stream).await?;
        if answered.is_some() {
            output.relax();
            tokio::task::yield_now().await;
            continue;
        }
        input.relax();
        poll_fn(|cx| match input.poll_fill(cx, &mut stream) {
            Poll::Pending if is_tracked => tracker.mailbox.poll_ready(cx).map(Ok),
            read => read,
        })
        .await?;
    }
}

/// Never waits, since the frames behind this one belong to other clients. Says whether the frame's
/// reads are tracked.
pub fn answer(
    worker: &'static Worker,
    caller: Caller,
    frame: &mut [u8],
    batch: &mut Batch,
    out: &mut Buffer,
) -> bool {
    let Some((header, requests)) = frame.split_first_chunk_mut() else { return false };
    let Some(mut session) = header::decode(*header) else { return false };
    session.link = caller.link;
    // The forwarder has checked each value, and a transaction travels as one argument.
    let limits = worker.node.limits.request;
    let limits = Limits { argument_bytes: limits.request_bytes, ..limits };
    let mut parser = Protocol::Resp.parser();
    let rest = batch.parse(worker, &session, &mut parser, requests, &limits, BATCH_REQUESTS);
    out.append(|out| {
        let start = out.len();
        let result = gate::run(worker, &mut session, None, batch, requests, out);
        // The forwarder's limits may differ from these, either way. A long reply ends a frame.
        if out.len() - start > caller.reply_bytes
            && let Some((last, request)) =
                unframe(&out[start..]).last().zip(batch.answered().last())
            && last.len() > caller.reply_bytes
        {
            out.truncate(out.len() - last.len() - size_of::<u32>());
            session.write_error(out, Some(&batch.args(request, requests)), &caller.too_long());
        }
        if let (Ok(()), Rest::Broken(error)) = (result, rest) {
            session.write_error(out, None, &format!("ERR Protocol error: {error}"));
        }
    });
    batch.finish();
    session.context.reader != NOBODY
}

/// The owners know nothing of the sidecar's readers, so the link reads in their place.
async fn answer_job(
    worker: &'static Worker,
    caller: Caller,
    frame: &[u8],
    out: &mut Buffer,
) -> bool {
    let asked = frame.split_first_chunk().filter(|_| !worker.is_draining.get());
    let Some((mut session, request)) =
        asked.and_then(|(it, rest)| Some((header::decode(*it)?, rest)))
    else {
        frame::write(out, |_| {});
        return false;
    };
    let (_busy, is_tracked) = (worker.busy(), session.context.reader != NOBODY);
    (session.port, session.context.reader) =
        (Port::Plain, if is_tracked { caller.link.id } else { NOBODY });
    let mut answer = Buffer::with_capacity(worker.node, 0);
    delegated::run(worker, &mut session, request, &mut answer).await;
    if answer.len() > caller.reply_bytes {
        answer.truncate(1);
        answer.append(|out| session.write_error(out, None, &caller.too_long()));
    }
    frame::write(out, |out| frame::write(out, |out| out.extend(answer.pending())));
    is_tracked
}
