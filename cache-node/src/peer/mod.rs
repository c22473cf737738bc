//! Connections between nodes, over mutual TLS, and from sidecars, through the [`door`].
//!
//! One side says [`Hello`] and the other answers with a [`Welcome`], each as a frame of JSON. The
//! link then carries forwarded requests ([`crate::forward`]), a stream ([`crate::replication`]),
//! messages ([`crate::pubsub`]), topologies ([`crate::sidecar`]) or a report ([`crate::hot_keys`]).

pub mod door;
pub mod frame;
mod host;

use std::io;
use std::net::TcpStream;
use std::ops::RangeInclusive;

pub use host::Host;
use ringcache_control::{BootId, Epoch, Member};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tracing::debug;

use crate::forward::Lane;
use crate::limits::HANDSHAKE;
use crate::node::Node;
use crate::replication::{Position, StreamId, feed};
use crate::worker::Worker;
use crate::{forward, hot_keys, listen, pubsub, sidecar};

/// Those that this release speaks. A release keeps the newest of the one before it, since the two
/// run side by side during a rollout.
const VERSIONS: RangeInclusive<u32> = 1..=1;

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hello {
    /// The link uses the newest that both sides speak. Where the `Welcome` names none, that is 1.
    versions: RangeInclusive<u32>,
    /// Identity never comes from an address, which a proxy hides and a new pod can inherit.
    from: Option<BootId>,
    /// `None` if any node will do.
    to: Option<BootId>,
    purpose: Purpose,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Purpose {
    /// With the longest reply that the caller can take.
    Forward {
        lane: Lane,
        reply_bytes: usize,
    },
    /// To be sent each new one.
    Topology,
    HotKeys {
        count: usize,
    },
    ClusterHotKeys {
        count: usize,
    },
    /// To be sent what is published there.
    Subscribe,
    /// With the position of the caller's copy, if it has a whole one.
    Replicate {
        position: Option<Position>,
    },
    Import {
        id: Epoch,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Welcome {
    Proceed,
    /// The caller is to send the clients' password, and gets another `Welcome`.
    Password,
    /// Unless it resumes, the caller is to drop its keys, and gets all of them anew.
    Stream {
        stream: StreamId,
        resumes: bool,
    },
    Refused(String),
}

/// A refusal is an error.
pub async fn connect(
    node: &Node,
    member: &Member,
    purpose: Purpose,
) -> io::Result<(Box<dyn Stream>, Welcome)> {
    if let Some(upstream) = &node.settings.upstream {
        return Ok((upstream.connect(member, purpose).await?, Welcome::Proceed));
    }
    let identity = node.settings.identity.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let greet = async {
        let mut stream: Box<dyn Stream> = Box::new(identity.connect(member.peer).await?);
        let hello =
            Hello { versions: VERSIONS, from: Some(node.boot), to: Some(member.boot), purpose };
        let welcome = say(&mut stream, &hello).await?;
        Ok((stream, welcome))
    };
    timeout(HANDSHAKE, greet).await?
}

async fn say(stream: &mut impl Stream, message: &impl Serialize) -> io::Result<Welcome> {
    frame::send_json(stream, message).await?;
    match frame::receive_greeting(stream).await? {
        Welcome::Refused(reason) => Err(io::Error::other(reason)),
        welcome => Ok(welcome),
    }
}

pub async fn serve(worker: &'static Worker, stream: TcpStream) {
    let greet = async {
        let identity = worker.node.settings.identity.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mut stream: Box<dyn Stream> = Box::new(identity.accept(listen::adopt(stream)?).await?);
        let hello = hear(worker.node, &mut stream).await?;
        io::Result::Ok((stream, hello))
    };
    let serve = async {
        let (stream, hello) = timeout(HANDSHAKE, greet).await??;
        oblige(worker, stream, hello.purpose, hello.from).await
    };
    if let Err(error) = serve.await {
        debug!(%error, "a peer's link ended");
    }
}

/// Fails, and says why, unless the caller means this process and speaks its language.
async fn hear(node: &Node, stream: &mut impl Stream) -> io::Result<Hello> {
    let hello: Hello = frame::receive_greeting(stream).await?;
    let version = *hello.versions.end().min(VERSIONS.end());
    let reason = if !hello.versions.contains(&version) || !VERSIONS.contains(&version) {
        format!("this node speaks versions {VERSIONS:?}")
    } else if hello.to.is_some_and(|to| to != node.boot) {
        "another process has this address now".into()
    } else {
        return Ok(hello);
    };
    refuse(stream, &reason).await?;
    Err(io::Error::other(reason))
}

/// `from` is `None` unless the caller has shown that it is a node.
async fn oblige(
    worker: &'static Worker,
    mut stream: Box<dyn Stream>,
    purpose: Purpose,
    from: Option<BootId>,
) -> io::Result<()> {
    let node = worker.node;
    if !matches!(purpose, Purpose::Replicate { .. } | Purpose::Import { .. }) {
        frame::send_json(&mut stream, &Welcome::Proceed).await?;
    }
    match (purpose, from) {
        (Purpose::Forward { lane, reply_bytes }, _) => {
            forward::answer_link(worker, stream, lane, from.is_none(), reply_bytes).await
        }
        (Purpose::Subscribe, _) => pubsub::serve_link(node, stream, from).await,
        (Purpose::Topology, _) => sidecar::inform(node, stream).await,
        (Purpose::HotKeys { count }, _) => {
            frame::send_json(&mut stream, &node.hot_keys.top(count)).await
        }
        (Purpose::ClusterHotKeys { count }, _) => {
            frame::send_json(&mut stream, &hot_keys::of_cluster(node, count).await).await
        }
        (Purpose::Replicate { position }, Some(from)) => {
            feed(worker, stream, from, position, None).await
        }
        (Purpose::Import { id }, Some(from)) => feed(worker, stream, from, None, Some(id)).await,
        (_, None) => refuse(&mut stream, "only a node of the cluster is sent its stream").await,
    }
}

pub async fn refuse(stream: &mut impl Stream, reason: &str) -> io::Result<()> {
    frame::send_json(stream, &Welcome::Refused(reason.into())).await
}
