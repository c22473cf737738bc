//! The end of a link that runs the requests.

use std::future::poll_fn;
use std::io;

use ringcache_protocol::resp::Limits;

use super::{header, max_frame_bytes};
use crate::batch::{Batch, Rest};
use crate::buffer::Buffer;
use crate::fencing::gate;
use crate::limits::{BATCH_REQUESTS, REPLY_BATCH_BYTES};
use crate::peer::{Stream, frame};
use crate::protocol::Protocol;
use crate::worker::Worker;

pub async fn answer_link(worker: &'static Worker, mut stream: impl Stream) -> io::Result<()> {
    let (mut input, mut output) = (Buffer::new(worker.node), Buffer::new(worker.node));
    let (mut batch, max_bytes) = (Batch::new(worker.node), max_frame_bytes(&worker.node.limits));
    loop {
        let mut answer_frame = |requests: &mut [u8]| {
            frame::write(&mut output, |out| answer(worker, requests, &mut batch, out));
            output.len() < REPLY_BATCH_BYTES
        };
        match frame::take(&mut input, &mut answer_frame) {
            Some(true) => {}
            Some(false) => {
                output.drain(&mut stream).await?;
                output.relax();
                tokio::task::yield_now().await;
            }
            None => {
                output.drain(&mut stream).await?;
                poll_fn(|cx| frame::poll_fill(cx, &mut stream, &mut input, max_bytes)).await?;
            }
        }
    }
}

/// Never waits, since the frames behind this one belong to other clients.
pub fn answer(worker: &'static Worker, frame: &mut [u8], batch: &mut Batch, out: &mut Buffer) {
    let Some((header, requests)) = frame.split_first_chunk_mut() else { return };
    let Some(mut session) = header::decode(*header) else { return };
    // The forwarder has checked each value, and a transaction travels as one argument.
    let limits = worker.node.limits.request;
    let limits = Limits { argument_bytes: limits.request_bytes, ..limits };
    let mut parser = Protocol::Resp.parser();
    let rest = batch.parse(worker, &session, &mut parser, requests, &limits, BATCH_REQUESTS);
    out.append(|out| {
        let result = gate::run(worker, &mut session, batch, requests, out);
        // While `memory` is being changed, the forwarder's limits may be higher than these.
        if let (Ok(()), Rest::Broken(error)) = (result, rest) {
            session.write_error(out, None, &format!("ERR Protocol error: {error}"));
        }
    });
    batch.finish();
}
