//! The end of a link that runs the requests.

use std::future::poll_fn;
use std::io;

use ringcache_protocol::resp::{Parser, Reply, Version};

use super::max_frame_bytes;
use crate::batch::{Batch, Rest};
use crate::buffer::Buffer;
use crate::fencing::gate;
use crate::limits::{BATCH_REQUESTS, REPLY_BATCH_BYTES};
use crate::peer::{Stream, frame};
use crate::session::Session;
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
pub fn answer(worker: &Worker, frame: &mut [u8], batch: &mut Batch, out: &mut Buffer) {
    let Some((&mut [version, digest @ ..], requests)) = frame.split_first_chunk_mut::<5>() else {
        return;
    };
    let version = if version == 3 { Version::Resp3 } else { Version::Resp2 };
    let rest = batch.parse(
        worker,
        &mut Parser::default(),
        requests,
        &worker.node.limits.request,
        BATCH_REQUESTS,
    );
    out.append(|out| {
        let mut session = Session::peer(version, u32::from_le_bytes(digest));
        let result = gate::run(worker, &mut session, batch, requests, out);
        // While `memory` is being changed, the forwarder's limits may be higher than these.
        if let (Ok(()), Rest::Broken(error)) = (result, rest) {
            Reply { out, version }.error(&format!("ERR Protocol error: {error}"));
        }
    });
    batch.finish();
}
