//! Connections between nodes, over mutual TLS.
//!
//! One side says [`Hello`] and the other answers with a [`Welcome`], each as a frame of JSON. The
//! link then carries forwarded requests ([`crate::forward`]), a stream ([`crate::replication`]) or
//! messages ([`crate::pubsub`]).

pub mod frame;

use std::io;
use std::net::TcpStream;
use std::ops::RangeInclusive;

use ringcache_control::{BootId, Epoch, Member};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tracing::debug;

use crate::limits::HANDSHAKE;
use crate::node::Node;
use crate::replication::{Position, StreamId, feed};
use crate::worker::Worker;
use crate::{forward, listen, pubsub};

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
    from: BootId,
    to: BootId,
    purpose: Purpose,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Purpose {
    Forward,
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
) -> io::Result<(impl Stream + use<>, Welcome)> {
    let identity = node.settings.identity.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let greet = async {
        let mut stream = identity.connect(member.peer).await?;
        let hello = Hello { versions: VERSIONS, from: node.boot, to: member.boot, purpose };
        frame::send_json(&mut stream, &hello).await?;
        match frame::receive_json(&mut stream).await? {
            Welcome::Refused(reason) => Err(io::Error::other(reason)),
            welcome => Ok((stream, welcome)),
        }
    };
    timeout(HANDSHAKE, greet).await?
}

pub async fn serve(worker: &'static Worker, stream: TcpStream) {
    if let Err(error) = try_serve(worker, stream).await {
        debug!(%error, "a peer's link ended");
    }
}

async fn try_serve(worker: &'static Worker, stream: TcpStream) -> io::Result<()> {
    let node = worker.node;
    let identity = node.settings.identity.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let greet = async {
        let mut stream = identity.accept(listen::adopt(stream)?).await?;
        let hello: Hello = frame::receive_json(&mut stream).await?;
        io::Result::Ok((stream, hello))
    };
    let (mut stream, hello) = timeout(HANDSHAKE, greet).await??;
    let version = *hello.versions.end().min(VERSIONS.end());
    if !hello.versions.contains(&version) || !VERSIONS.contains(&version) {
        return refuse(&mut stream, &format!("this node speaks versions {VERSIONS:?}")).await;
    }
    if hello.to != node.boot {
        return refuse(&mut stream, "another process has this address now").await;
    }
    match hello.purpose {
        Purpose::Forward => {
            frame::send_json(&mut stream, &Welcome::Proceed).await?;
            forward::answer_link(worker, stream).await
        }
        Purpose::Subscribe => {
            frame::send_json(&mut stream, &Welcome::Proceed).await?;
            pubsub::serve_link(node, stream, hello.from).await
        }
        Purpose::Replicate { position } => feed(worker, stream, hello.from, position, None).await,
        Purpose::Import { id } => feed(worker, stream, hello.from, None, Some(id)).await,
    }
}

pub async fn refuse(stream: &mut impl Stream, reason: &str) -> io::Result<()> {
    frame::send_json(stream, &Welcome::Refused(reason.into())).await
}
