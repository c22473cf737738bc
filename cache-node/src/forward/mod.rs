//! Running a client's requests on the nodes that own their keys.
//!
//! A worker has one link to each owner, shared by all its connections. A frame out holds a
//! [`header`] and then requests, as RESP arrays whatever the client's protocol. The frame back holds
//! the replies to the first so many of them, each after its length. The owner stops at a request
//! that it does not serve, or once it has replied enough; the rest have not been run, and are sent
//! again. Between the frames back come the notices of [`crate::tracking`].

pub mod copies;
mod header;
mod link;
mod merge;
mod near;
mod owner;
mod part;
mod requests;
mod room;
mod scan;
mod scatter;
mod trip;
mod unsent;
mod wait;

use std::rc::Rc;

use bytes::Bytes;
pub use link::Links;
pub use merge::SUM_OVERFLOW;
pub use near::NearCache;
use owner::Caller;
pub use owner::answer_link;
pub use requests::run_all;
use ringcache_control::{Member, ShardId};
use room::Allowance;
pub use scatter::Scatter;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use unsent::Unsent;
pub use wait::await_replicas;

use crate::buffer::Buffer;
use crate::client::Workspace;
use crate::limits::{Limits, REPLY_BATCH_BYTES};
use crate::routes::Routes;
use crate::session::{Context, unframe};
use crate::worker::Worker;

pub const FATE_UNKNOWN: &str =
    "ERR lost the reply of the key's owner; the command may or may not have run";

/// What became of a frame of requests.
#[derive(Clone)]
pub enum Outcome {
    /// The replies, end to end. There may be none.
    Answered(Bytes),
    /// The link broke, or their replies had to be dropped. Any of them may have been run.
    Lost,
    /// The first is a read whose reply needs so many bytes. None has changed anything.
    NoRoom(usize),
}

impl Outcome {
    const NOT_RUN: Self = Self::Answered(Bytes::new());

    /// Of a frame with one request.
    pub fn reply(&self) -> Option<Bytes> {
        self.nth_reply(0)
    }

    fn nth_reply(&self, nth: usize) -> Option<Bytes> {
        let Self::Answered(replies) = self else { return None };
        unframe(replies).nth(nth).map(|reply| replies.slice_ref(reply))
    }
}

/// Has a frame's outcome, once that is known, for all who have requests in it.
pub type Flight = Rc<SetOnce<Outcome>>;

/// A frame that is on its way.
pub enum Delivery {
    Done(Outcome),
    Sent(Flight),
}

/// Whom a frame is for, and what it says of its requests.
#[derive(Clone, Copy)]
struct Envelope<'a> {
    to: Option<&'a Member>,
    context: Context,
    ring_digest: u32,
    has_only_reads: bool,
    lane: Lane,
    allowance: Allowance,
}

/// What a link carries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lane {
    /// The node answers at once.
    Requests,
    /// A frame holds a sidecar's job, which may have to wait. See [`crate::transaction::delegated`].
    Jobs,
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
        let (to, ring_digest) = (routes.primary(shard), routes.ring_digest());
        let envelope = Envelope {
            to,
            context,
            ring_digest,
            has_only_reads: false,
            lane: Lane::Requests,
            allowance: Allowance::default(),
        };
        Self::send(worker, envelope, |out, _| write(out))
    }

    pub fn start_job(
        worker: &'static Worker,
        to: Option<&Member>,
        context: Context,
        write: impl FnOnce(&mut Buffer),
    ) -> Self {
        let envelope = Envelope {
            to,
            context,
            ring_digest: 0,
            has_only_reads: false,
            lane: Lane::Jobs,
            allowance: Allowance::default(),
        };
        Self::send(worker, envelope, |out, _| write(out))
    }

    /// `write` is given the link's other reads, if this frame's may be merged with them.
    #[inline]
    fn send(
        worker: &'static Worker,
        envelope: Envelope,
        write: impl FnOnce(&mut Buffer, Option<&mut Unsent>),
    ) -> Self {
        match envelope.to {
            None => Self::Done(Outcome::NOT_RUN),
            Some(to) if to.boot != worker.node.boot => {
                worker.links.send(worker, to, envelope, write)
            }
            Some(_) => {
                let mut work = worker.spares.take(worker.node);
                work.input.extend(&header::encode(envelope.context, envelope.ring_digest));
                write(&mut work.input, None);
                let Workspace { input, batch, output, .. } = &mut *work;
                owner::answer(worker, Caller::ITSELF, input.pending_mut(), batch, output);
                let replies = Bytes::copy_from_slice(work.output.pending());
                worker.spares.give_back(worker.node, work);
                Self::Done(Outcome::Answered(replies))
            }
        }
    }

    pub async fn outcome(self) -> Outcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::Sent(flight) => flight.wait().await.clone(),
        }
    }
}

/// A frame is closed once it passes [`REPLY_BATCH_BYTES`], so it can end in one largest message.
fn max_frame_bytes(limits: &Limits) -> usize {
    2 * REPLY_BATCH_BYTES + limits.reply_bytes.max(limits.request.request_bytes)
}
