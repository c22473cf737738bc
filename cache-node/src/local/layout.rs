//! Each node's name and ports.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener};

use anyhow::{Context, bail, ensure};
use ringcache_control::{ShardId, Spec, ports};

/// With more, the run of RESP ports would reach the first node's admin port.
const MAX_NODES: usize = 500;

/// Asks the system for any free port.
const ANY: u16 = 0;

/// A shard, and an ordinal in it.
pub type Key = (ShardId, u16);

/// What stays the same when a node's process is restarted.
#[derive(Clone, Debug)]
pub struct Place {
    pub name: String,
    pub key: Key,
    /// Gives its ports.
    pub number: u16,
    pub ports: Listeners<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Listeners<T> {
    pub redis: T,
    pub cluster: T,
    pub metrics: T,
    pub memcached: T,
    pub http: T,
    pub admin: T,
    pub peer: T,
}

impl<T> Listeners<T> {
    /// By the names in a node's flags and in what it prints.
    pub fn named(self) -> [(&'static str, T); 7] {
        let Self { redis, cluster, metrics, memcached, http, admin, peer } = self;
        [
            ("redis", redis),
            ("cluster", cluster),
            ("metrics", metrics),
            ("memcached", memcached),
            ("http", http),
            ("admin", admin),
            ("peer", peer),
        ]
    }
}

impl Place {
    pub fn new(key: Key, number: u16, port_offset: Option<u16>) -> anyhow::Result<Self> {
        let ports = match port_offset {
            Some(offset) => numbered_ports(number, offset).with_context(|| {
                format!("--port-offset {offset} puts ports above 65535: choose a smaller one")
            })?,
            None => Listeners::default(),
        };
        Ok(Self { name: format!("node-{}-{}", key.0, key.1), key, number, ports })
    }

    /// For a node that is added later. Where its usual ports are taken, any will do.
    pub fn added(
        key: Key,
        number: u16,
        port_offset: Option<u16>,
        ip: IpAddr,
    ) -> anyhow::Result<Self> {
        let usual = Self::new(key, number, port_offset).ok();
        let usual = usual.filter(|place| check_free(std::slice::from_ref(place), ip).is_ok());
        usual.map_or_else(|| Self::new(key, number, None), Ok)
    }

    /// Clients remember addresses, so a restart asks for the ports that the system chose before.
    pub fn keep_client_ports(&mut self, bound: &Listeners<SocketAddr>) {
        self.ports.redis = bound.redis.port();
        self.ports.cluster = bound.cluster.port();
        self.ports.metrics = bound.metrics.port();
        self.ports.memcached = bound.memcached.port();
        self.ports.http = bound.http.port();
    }
}

pub fn check_size(spec: &Spec) -> anyhow::Result<()> {
    let count = usize::from(spec.shards) * (usize::from(spec.replicas) + 1);
    ensure!(count <= MAX_NODES, "{count} nodes are too many: local mode runs up to {MAX_NODES}");
    Ok(())
}

/// Without an offset, the system chooses every port.
pub fn places(spec: &Spec, port_offset: Option<u16>) -> anyhow::Result<Vec<Place>> {
    check_size(spec)?;
    let keys = (0..spec.shards).flat_map(|id| (0..=spec.replicas).map(move |n| (ShardId(id), n)));
    keys.zip(0..).map(|(key, number)| Place::new(key, number, port_offset)).collect()
}

fn numbered_ports(index: u16, offset: u16) -> Option<Listeners<u16>> {
    // No person needs to find the other nodes' internal ports.
    let internal = |port: u16| if index == 0 { port.checked_add(offset) } else { Some(ANY) };
    Some(Listeners {
        redis: (ports::REDIS + 2 * index).checked_add(offset)?,
        cluster: (ports::CLUSTER + 2 * index).checked_add(offset)?,
        metrics: (ports::METRICS + index).checked_add(offset)?,
        memcached: (ports::MEMCACHED + index).checked_add(offset)?,
        http: (ports::HTTP + index).checked_add(offset)?,
        admin: internal(ports::ADMIN)?,
        peer: internal(ports::PEER)?,
    })
}

/// Gives one clear error before anything starts, in place of one from each child.
pub fn check_free(places: &[Place], ip: IpAddr) -> anyhow::Result<()> {
    for place in places {
        for (listener, port) in place.ports.named().into_iter().filter(|&(_, port)| port != ANY) {
            let address = SocketAddr::new(ip, port);
            match TcpListener::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
                    "port {port} is taken, and {} needs it as its {listener} port: stop what is \
                     using it, move every port with --port-offset N (10000, say), or pass \
                     --free-ports",
                    place.name
                ),
                bound => drop(bound.with_context(|| format!("cannot listen on {address}"))?),
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_first_node_has_the_documented_ports_plus_the_offset() {
        let first = places(&Spec::new(3, 1), Some(10)).unwrap()[0].ports;
        assert_eq!(
            first.named().map(|(_, port)| port),
            [6389, 6390, 9100, 11221, 8090, 7396, 7397]
        );
    }

    #[test]
    fn no_port_is_used_twice_in_the_largest_cluster() {
        let places = places(&Spec::new(125, 3), Some(0)).unwrap();
        let mut ports = places.iter().flat_map(|place| place.ports.named()).map(|(_, port)| port);
        let mut seen = HashSet::new();
        assert!(ports.all(|port| port == ANY || seen.insert(port)));
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        assert!(places(&Spec::new(128, u16::MAX), None).is_err());
        assert!(places(&Spec::new(1, 0), Some(60_000)).is_err());
    }
}
