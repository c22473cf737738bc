//! How a sidecar reaches its cluster.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_control::{Location, Member};
use tokio::sync::Notify;

use crate::peer::{Host, Purpose, Stream, door};

/// A planned handover takes less.
const DOUBT_AFTER: Duration = Duration::from_millis(100);

pub struct Upstream {
    pub seed: Host,
    pub keys: door::Keys,
    /// Its size, and the staleness that is allowed.
    pub near_cache: Option<(usize, Duration)>,
    pub location: Location,
    /// Where the seed was last found.
    pub(super) seed_ip: Mutex<Option<IpAddr>>,
    /// Requests are waiting, perhaps since the node that it follows is out of date.
    pub(super) doubt: Notify,
}

impl Upstream {
    /// By the pod's own address, since a Service takes seconds to reach a new pod. A cluster on one
    /// machine knows its nodes by addresses that only hold there.
    pub async fn connect(&self, member: &Member, purpose: Purpose) -> io::Result<Box<dyn Stream>> {
        let (ip, seed_ip) = (member.peer.ip(), *self.seed_ip.lock());
        let ip = seed_ip.filter(|_| ip.is_loopback() || ip.is_unspecified()).unwrap_or(ip);
        let address = SocketAddr::new(ip, member.client.port);
        Ok(self.keys.knock(&self.seed, Some((address, member.boot)), purpose).await?.0)
    }

    pub(super) async fn connect_to_seed(&self, purpose: Purpose) -> io::Result<Box<dyn Stream>> {
        let (stream, ip) = self.keys.knock(&self.seed, None, purpose).await?;
        *self.seed_ip.lock() = Some(ip);
        Ok(stream)
    }

    pub fn note_wait(&self, waited: Duration) {
        if waited > DOUBT_AFTER {
            self.doubt.notify_waiters();
        }
    }
}
