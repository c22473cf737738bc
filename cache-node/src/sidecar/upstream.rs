//! How a sidecar reaches its cluster.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_control::{Location, Member};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::options::{Host, read_password};
use crate::peer::{Purpose, door};

/// A planned handover takes less.
const DOUBT_AFTER: Duration = Duration::from_millis(100);

pub struct Upstream {
    pub seed: Host,
    /// It is read for each link, so that a new password needs no restart.
    pub password_file: Option<PathBuf>,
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
    pub async fn connect(&self, member: &Member, purpose: Purpose) -> io::Result<TcpStream> {
        let (ip, seed_ip) = (member.peer.ip(), *self.seed_ip.lock());
        let ip = seed_ip.filter(|_| ip.is_loopback() || ip.is_unspecified()).unwrap_or(ip);
        let address = SocketAddr::new(ip, member.client.port);
        door::knock(address, Some(member.boot), purpose, self.password()?.as_deref()).await
    }

    pub(super) async fn connect_to_seed(&self, purpose: Purpose) -> io::Result<TcpStream> {
        let stream =
            door::knock(self.seed.address(), None, purpose, self.password()?.as_deref()).await?;
        *self.seed_ip.lock() = Some(stream.peer_addr()?.ip());
        Ok(stream)
    }

    pub fn note_wait(&self, waited: Duration) {
        if waited > DOUBT_AFTER {
            self.doubt.notify_waiters();
        }
    }

    fn password(&self) -> io::Result<Option<String>> {
        read_password(self.password_file.as_deref()).map_err(io::Error::other)
    }
}
