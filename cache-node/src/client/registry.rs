//! The node's connections, as other connections can see them.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use ringcache_protocol::resp::Version;
use ringcache_store::Space;
use tokio::task::{AbortHandle, spawn_local};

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
    /// Set before anyone else can see the client.
    task: OnceLock<AbortHandle>,
    is_killed: AtomicBool,
    is_authenticated: AtomicBool,
}

impl Client {
    pub fn kill(&self) {
        self.is_killed.store(true, Relaxed);
        self.task.get().into_iter().for_each(AbortHandle::abort);
    }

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
    /// Gives the connection a task of its own, or gives it back if there are already so many.
    pub fn admit<F: Future<Output = ()> + 'static>(
        &'static self,
        most: usize,
        stream: TcpStream,
        serve: impl FnOnce(TcpStream, Admission) -> F,
    ) -> Result<(), TcpStream> {
        let (Ok(address), Ok(local)) = (stream.peer_addr(), stream.local_addr()) else {
            return Ok(());
        };
        let mut by_id = self.by_id.lock();
        if by_id.len() >= most {
            return Err(stream);
        }
        let client = Arc::new(Client {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            address,
            local,
            since: Instant::now(),
            about: Mutex::default(),
            task: OnceLock::new(),
            is_killed: false.into(),
            is_authenticated: false.into(),
        });
        let task = spawn_local(serve(stream, Admission { clients: self, client: client.clone() }));
        client.task.get_or_init(|| task.abort_handle());
        by_id.insert(client.id, client);
        Ok(())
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
                client.kill();
                closed += 1;
            }
        }
        closed
    }

    pub fn count(&self) -> usize {
        self.by_id.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id
            .lock()
            .values()
            .filter(|client| !client.is_killed.load(Relaxed))
            .cloned()
            .collect()
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.clients.by_id.lock().remove(&self.client.id);
    }
}
