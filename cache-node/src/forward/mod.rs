//! Running a client's requests on the nodes that own their keys.
//!
//! A worker has one link to each primary, shared by all its connections. A frame out holds a
//! [`header`] and then requests, as RESP arrays whatever the client's protocol. The frame back holds
//! the replies to the first so many of them, each after its length. The owner stops at a request that it does not serve, or once it has
//! replied enough; the rest have not been run, and are sent again.

mod header;
mod link;
mod merge;
mod owner;
mod part;
mod requests;
mod scan;
mod scatter;
mod wait;

use bytes::Bytes;
pub use link::Links;
pub use owner::answer_link;
pub use requests::run_all;
use ringcache_control::ShardId;
pub use scatter::Scatter;
use tokio::sync::oneshot;
pub use wait::await_replicas;

use crate::buffer::Buffer;
use crate::limits::{Limits, REPLY_BATCH_BYTES};
use crate::routes::Routes;
use crate::session::{Context, unframe};
use crate::worker::Worker;

pub const FATE_UNKNOWN: &str =
    "ERR lost the link to the key's owner; the command may or may not have run";

/// What became of a frame of requests.
pub enum Outcome {
    /// The replies, end to end. There may be none.
    Answered(Bytes),
    /// The link broke, and any of them may have been run.
    Lost,
}

impl Outcome {
    const NOT_RUN: Self = Self::Answered(Bytes::new());

    /// Of a frame with one request.
    pub fn reply(&self) -> Option<Bytes> {
        let Self::Answered(replies) = self else { return None };
        unframe(replies).next().map(|reply| replies.slice_ref(reply))
    }
}

/// A frame that is on its way.
pub enum Delivery {
    Done(Outcome),
    Sent(oneshot::Receiver<Outcome>),
}

impl Delivery {
    /// Sends the requests that `write` adds to the shard's primary, which may be this node.
    pub fn start(
        worker: &'static Worker,
        routes: &Routes,
        shard: ShardId,
        context: Context,
        write: impl FnOnce(&mut Buffer),
    ) -> Self {
        let write_frame = |out: &mut Buffer| {
            out.extend(&header::encode(context, routes.ring_digest()));
            write(out);
        };
        match routes.primary(shard) {
            None => Self::Done(Outcome::NOT_RUN),
            Some(primary) if primary.boot != worker.node.boot => {
                worker.links.send(worker, primary, write_frame)
            }
            Some(_) => {
                let mut work = worker.spares.take(worker.node);
                write_frame(&mut work.input);
                owner::answer(worker, work.input.pending_mut(), &mut work.batch, &mut work.output);
                let replies = Bytes::copy_from_slice(work.output.pending());
                worker.spares.give_back(worker.node, work);
                Self::Done(Outcome::Answered(replies))
            }
        }
    }

    pub async fn outcome(self) -> Outcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::Sent(outcome) => outcome.await.unwrap_or(Outcome::Lost),
        }
    }
}

/// A frame is closed once it passes [`REPLY_BATCH_BYTES`], so it can end in one largest message.
fn max_frame_bytes(limits: &Limits) -> usize {
    2 * REPLY_BATCH_BYTES + limits.reply_bytes.max(limits.request.request_bytes)
}
