//! Runs requests that come from this node, and not from a connection's input.

use std::time::Instant;

use crate::buffer::Buffer;
use crate::client::Workspace;
use crate::commands::{Error, reply_too_large};
use crate::execute::Stop;
use crate::fencing::gate;
use crate::limits::{BATCH_REQUESTS, CHECKED, HOLD};
use crate::protocol::Protocol;
use crate::script;
use crate::session::Session;
use crate::worker::Worker;

/// Adds their replies to `out`, unless together they are too large. They all run either way.
pub async fn run_all(
    worker: &'static Worker,
    session: &mut Session,
    requests: &[u8],
    out: &mut Buffer,
) -> Result<(), Error> {
    let (node, mut parser) = (worker.node, Protocol::Resp.parser());
    let mut work = worker.spares.take(node);
    let Workspace { input, output, batch, scatter } = &mut *work;
    input.extend(requests);
    let (mut waiting_since, mut is_too_large) = (None, false);
    while !input.is_empty() {
        if batch.unanswered().is_empty() {
            batch.parse(
                worker,
                session,
                &mut parser,
                input.pending_mut(),
                &CHECKED,
                BATCH_REQUESTS,
            );
        }
        let result = match scatter.is_active() {
            true => Err(Stop::Forward),
            false => {
                output.append(|out| gate::run(worker, session, None, batch, input.pending(), out))
            }
        };
        let since = waiting_since.take().unwrap_or_else(Instant::now);
        match result {
            Ok(()) | Err(Stop::Resume) => {}
            Err(Stop::Forward) => {
                Box::pin(scatter.advance(worker, session, batch, input.pending(), output)).await;
            }
            Err(Stop::SyncScripts) => {
                let args = batch.args(&batch.unanswered()[0], input.pending());
                Box::pin(script::sync(worker, session, &args)).await;
            }
            Err(Stop::Wait(_)) if since.elapsed() < HOLD => {
                worker.pause(waiting_since.insert(since).elapsed()).await;
            }
            Err(stop) => {
                output.append(|out| {
                    session.write_error(out, None, &Error::Stop(stop).into_message())
                });
                batch.mark_answered(1);
            }
        }
        is_too_large |= output.len() > node.limits.reply_bytes;
        if is_too_large {
            output.consume(output.len());
        }
        if batch.unanswered().is_empty() {
            input.consume(batch.finish());
        }
    }
    out.extend(output.pending());
    worker.spares.give_back(node, work);
    if is_too_large { Err(reply_too_large(&node.limits).into()) } else { Ok(()) }
}
