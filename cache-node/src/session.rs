//! What a connection has said about itself.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringcache_protocol::resp::Version;

use crate::written::Written;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// Looks like one server, and forwards.
    Plain,
    /// Looks like Redis Cluster, and redirects.
    Cluster,
    /// Runs what another node forwards, or hands it back.
    Peer,
}

pub struct Session {
    pub port: Port,
    pub id: u64,
    pub version: Version,
    pub authenticated: bool,
    pub name: Option<Box<[u8]>>,
    /// The address at which the client reached this node.
    pub local_ip: IpAddr,
    pub written: Written,
    /// Of the ring by which a peer has split its request.
    pub ring_digest: u32,
}

impl Session {
    pub fn client(port: Port, authenticated: bool, local_ip: IpAddr) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let written = Written::default();
        Self {
            port,
            id,
            version: Version::Resp2,
            authenticated,
            name: None,
            local_ip,
            written,
            ring_digest: 0,
        }
    }

    pub fn peer(version: Version, ring_digest: u32) -> Self {
        let (local_ip, written) = (Ipv4Addr::UNSPECIFIED.into(), Written::default());
        Self {
            port: Port::Peer,
            id: 0,
            version,
            authenticated: true,
            name: None,
            local_ip,
            written,
            ring_digest,
        }
    }
}
