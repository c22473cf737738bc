//! What a connection has said about itself.

use std::sync::Arc;

use ringcache_protocol::resp::Version;
use ringcache_store::Space;

use crate::batch::Args;
use crate::client::Client;
use crate::mailbox::Mailbox;
use crate::node::Node;
use crate::protocol::Protocol;
use crate::pubsub::Subscriptions;
use crate::tracking::{NOBODY, Tracker};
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
    /// Who keeps a copy of the reply. See [`crate::tracking`].
    pub reader: u64,
    /// A replica may answer its reads.
    pub reads_copies: bool,
}

#[derive(Default)]
pub struct Session {
    pub port: Port,
    pub context: Context,
    pub authenticated: bool,
    /// Its requests come from a node, and may use the commands that only nodes have.
    pub is_internal: bool,
    /// Something else isolates its requests, so one with several keys may go to each key's owner.
    pub runs_in_place: bool,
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
    pub tracker: Option<Tracker>,
    /// That by which its requests have come.
    pub link: Link,
}

/// A forwarder's link, as the owner knows it.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Of its [`Tracker`].
    pub id: u64,
    /// It has shown the clients' password, and no more.
    pub is_from_sidecar: bool,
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

    pub fn log_in(&mut self) {
        self.authenticated = true;
        self.client.iter().for_each(|client| client.set_authenticated(true));
    }

    pub fn start_tracking(&mut self, node: &'static Node) {
        self.context.reader = self.tracker.get_or_insert_with(|| Tracker::of_client(node)).id;
    }

    pub fn stop_tracking(&mut self) {
        (self.tracker, self.context.reader) = (None, NOBODY);
    }

    /// Where messages for it are left.
    #[inline]
    pub fn mailboxes(&self) -> impl Iterator<Item = &Mailbox> {
        let subscribed = self.subscriptions.iter().map(|it| &*it.mailbox);
        subscribed.chain(self.tracker.iter().map(|it| &*it.mailbox))
    }

    /// It is about to begin one, or its requests are those of one that runs in place.
    #[inline]
    pub fn is_in_transaction(&self) -> bool {
        self.runs_in_place || self.watches.is_some() || self.queue.is_some()
    }

    /// Nothing that it has asked for rests on its reads being the latest.
    #[inline]
    pub fn bears_stale_reads(&self) -> bool {
        !self.is_in_transaction() && self.context.reader == NOBODY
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
