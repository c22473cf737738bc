//! What a connection has said about itself.

use std::sync::Arc;

use ringcache_protocol::resp::Version;
use ringcache_store::Space;

use crate::batch::Args;
use crate::client::Client;
use crate::protocol::Protocol;
use crate::pubsub::Subscriptions;
use crate::transaction::{Queue, Watches};
use crate::written::Written;

const LENGTH_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Port {
    /// Looks like one server, and forwards.
    #[default]
    Plain,
    /// Looks like Redis Cluster, and redirects.
    Cluster,
    /// Runs what another node forwards, or hands it back.
    Peer,
}

/// What goes with a request to the node that runs it.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub protocol: Protocol,
    pub version: Version,
    pub space: Space,
    /// The token of the locks that it holds, or 0.
    pub loan: u64,
}

#[derive(Default)]
pub struct Session {
    pub port: Port,
    pub context: Context,
    pub authenticated: bool,
    /// Its requests come from a node, and may use the commands that only nodes have.
    pub is_internal: bool,
    /// Something else isolates its requests, so one with several keys may go to each key's owner.
    pub may_split: bool,
    /// The cluster has just been asked about the scripts of the next request.
    pub has_synced_scripts: bool,
    /// `None` where there is no connection.
    pub client: Option<Arc<Client>>,
    pub written: Written,
    /// Of the ring by which a peer has split its request.
    pub ring_digest: u32,
    pub queue: Option<Box<Queue>>,
    pub watches: Option<Box<Watches>>,
    pub subscriptions: Option<Box<Subscriptions>>,
}

impl Session {
    pub fn client(
        port: Port,
        protocol: Protocol,
        authenticated: bool,
        client: Arc<Client>,
    ) -> Self {
        let context = Context { protocol, ..Context::default() };
        Self { port, context, authenticated, client: Some(client), ..Self::default() }
    }

    /// For this node's own requests.
    pub fn internal() -> Self {
        Self { authenticated: true, is_internal: true, ..Self::default() }
    }

    pub fn peer(context: Context, ring_digest: u32) -> Self {
        Self { port: Port::Peer, context, ring_digest, ..Self::internal() }
    }

    /// In RESP2 a subscriber could not tell most replies from messages.
    pub fn is_only_listening(&self) -> bool {
        self.context.version == Version::Resp2
            && self.subscriptions.as_ref().is_some_and(|it| it.counts() != [0; 3])
    }

    /// Adds the one reply that `write` writes. For a peer, its length goes first.
    #[inline(always)]
    pub fn frame<T>(port: Port, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = out.len();
        if port == Port::Peer {
            out.extend_from_slice(&[0; LENGTH_BYTES]);
        }
        let result = write(out);
        if port == Port::Peer {
            let (len, reply) = out[start..].split_at_mut(LENGTH_BYTES);
            len.copy_from_slice(&(reply.len() as u32).to_le_bytes());
        }
        result
    }

    pub fn write_error(&self, out: &mut Vec<u8>, request: Option<&Args>, message: &str) {
        Self::frame(self.port, out, |out| self.context.protocol.write_error(out, request, message));
    }
}

/// The replies that a peer has written.
#[inline]
pub fn unframe(mut replies: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(replies.split_off(..LENGTH_BYTES)?.try_into().ok()?);
        replies.split_off(..len as usize)
    })
}
