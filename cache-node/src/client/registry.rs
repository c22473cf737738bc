//! The node's connections, as other connections can see them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use futures_util::future::{AbortHandle, AbortRegistration};
use parking_lot::Mutex;
use ringcache_protocol::resp::Version;
use ringcache_store::Space;

use crate::limits::TIME_TO_AUTHENTICATE;

#[derive(Default)]
pub struct Clients {
    by_id: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    /// Those up to this id have authenticated, or been closed.
    checked_id: AtomicU64,
}

pub struct Client {
    pub id: u64,
    pub address: SocketAddr,
    /// Where it reached this node.
    pub local: SocketAddr,
    pub since: Instant,
    pub about: Mutex<About>,
    pub abort: AbortHandle,
    is_authenticated: AtomicBool,
}

impl Client {
    /// Once it has been, it is given as long as it likes.
    pub fn set_authenticated(&self, is_authenticated: bool) {
        self.is_authenticated.fetch_or(is_authenticated, Relaxed);
    }
}

#[derive(Default)]
pub struct About {
    pub name: Option<Box<[u8]>>,
    pub library: [Option<Box<[u8]>>; 2],
    pub space: Space,
    pub version: Version,
    /// Of channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
}

/// Lists a client for as long as it lasts.
pub struct Admission {
    clients: &'static Clients,
    pub client: Arc<Client>,
}

impl Clients {
    /// `None` if there are already so many.
    pub fn admit(
        &'static self,
        most: usize,
        address: SocketAddr,
        local: SocketAddr,
    ) -> Option<(Admission, AbortRegistration)> {
        let mut by_id = Some(self.by_id.lock()).filter(|by_id| by_id.len() < most)?;
        let (id, (abort, aborted)) =
            (self.last_id.fetch_add(1, Relaxed) + 1, AbortHandle::new_pair());
        let (since, about) = (Instant::now(), Mutex::default());
        let client = Arc::new(Client {
            id,
            address,
            local,
            since,
            about,
            abort,
            is_authenticated: false.into(),
        });
        by_id.insert(id, client.clone());
        Some((Admission { clients: self, client }, aborted))
    }

    /// Closes those that have not authenticated in time, and says how many.
    pub fn close_strangers(&self) -> u64 {
        let (by_id, mut closed) = (self.by_id.lock(), 0);
        let unchecked = by_id.range(self.checked_id.load(Relaxed) + 1..);
        for (&id, client) in
            unchecked.take_while(|(_, it)| it.since.elapsed() > TIME_TO_AUTHENTICATE)
        {
            self.checked_id.store(id, Relaxed);
            if !client.is_authenticated.load(Relaxed) {
                client.abort.abort();
                closed += 1;
            }
        }
        closed
    }

    pub fn count(&self) -> usize {
        self.by_id.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id.lock().values().filter(|client| !client.abort.is_aborted()).cloned().collect()
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.clients.by_id.lock().remove(&self.client.id);
    }
}
