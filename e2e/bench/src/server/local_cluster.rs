//! A cluster that `cache-node local` runs.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use ringcache_control::ports;

use super::process::Process;
use super::{Kind, Launcher, Server, tether, write_to_every_shard};

/// Of the first node, before the offset.
const OPEN_PORTS: [u16; 5] =
    [ports::REDIS, ports::CLUSTER, ports::HTTP, ports::METRICS, ports::MEMCACHED];

impl Launcher {
    /// Starts `cache-node local`, and waits until it takes writes.
    pub fn start_cluster(&self, cores: &[usize], arguments: &[&str]) -> Result<Server> {
        let port_offset = self.port_offset;
        // Were a port taken, the load could go to whatever holds it.
        for port in OPEN_PORTS {
            let port = port.checked_add(port_offset).context("--port-offset is too large")?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .with_context(|| format!("port {port} is not free: pass another --port-offset"))?;
        }
        let address = (Ipv4Addr::LOCALHOST, ports::REDIS + port_offset).into();
        let mut command = tether::command(self.programs.path(Kind::Ringcache), cores);
        let mut process = Process::spawn(
            command.args(["local", "--port-offset", &port_offset.to_string()]).args(arguments),
        )?;
        process.wait_until(|| write_to_every_shard(address)).context("starting the cluster")?;
        Ok(Server { kind: Kind::Ringcache, address, process })
    }

    /// Starts `cache-node scale`, which ends when the change is done.
    pub fn scale(&self, cluster: &Server, arguments: &[&str]) -> Result<Child> {
        let mut command = Command::new(self.programs.path(Kind::Ringcache));
        command.args(["scale", "--port", &cluster.address.port().to_string()]).args(arguments);
        Ok(command.stdout(Stdio::null()).spawn()?)
    }
}

/// Nodes are numbered from 0, shard by shard. Each has its two RESP ports after those of the one before.
pub fn plain_port(cluster: &Server, node: u16) -> SocketAddr {
    SocketAddr::new(cluster.address.ip(), cluster.address.port() + 2 * node)
}

pub fn cluster_port(cluster: &Server, node: u16) -> SocketAddr {
    let plain = plain_port(cluster, node);
    SocketAddr::new(plain.ip(), plain.port() + (ports::CLUSTER - ports::REDIS))
}
