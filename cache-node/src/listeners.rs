//! A process's ports, and what serves each.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};

use anyhow::Context;
use ringcache_control::ports;
use tokio::task::{JoinHandle, spawn_local};

use crate::limits::HTTP_CONNECTIONS;
use crate::node::Node;
use crate::protocol::Protocol;
use crate::session::Port;
use crate::{client, http, listen, peer};

/// Those that a sidecar has too.
#[derive(clap::Args)]
pub struct OpenPorts {
    /// RESP as one standalone server [default: 6379 plus the offset]. Any port may be 0, for a free one.
    #[arg(long, help_heading = "Ports")]
    redis_port: Option<u16>,
    /// memcached's protocols [default: 11211 plus the offset].
    #[arg(long, help_heading = "Ports")]
    memcached_port: Option<u16>,
    /// Keys over HTTP [default: 8080 plus the offset].
    #[arg(long, help_heading = "Ports")]
    http_port: Option<u16>,
    /// Metrics and health [default: 9090 plus the offset].
    #[arg(long, help_heading = "Ports")]
    metrics_port: Option<u16>,
    /// Another address for metrics and health, such as 0.0.0.0 for the kubelet's probes.
    #[arg(long, help_heading = "Ports")]
    metrics_bind: Option<IpAddr>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct NodePorts {
    /// RESP as Redis Cluster [default: 6380 plus the offset].
    #[arg(long, help_heading = "Ports")]
    cluster_port: Option<u16>,
    /// Topology and probes, in a cluster [default: 7386 plus the offset].
    #[arg(long, help_heading = "Ports")]
    admin_port: Option<u16>,
    /// Replication and forwarding, in a cluster [default: 7387 plus the offset].
    #[arg(long, help_heading = "Ports")]
    peer_port: Option<u16>,
    #[arg(skip)]
    pub is_in_cluster: bool,
}

pub struct Listeners {
    redis: TcpListener,
    pub cluster: Option<TcpListener>,
    metrics: TcpListener,
    memcached: TcpListener,
    http: TcpListener,
    admin: Option<TcpListener>,
    peer: Option<TcpListener>,
}

impl Listeners {
    pub fn bind(
        ip: IpAddr,
        offset: u16,
        open: &OpenPorts,
        node: Option<NodePorts>,
    ) -> anyhow::Result<Self> {
        let bind = |name: &str, ip: IpAddr, chosen: Option<u16>, usual: u16| {
            let port = chosen.or(usual.checked_add(offset));
            let port =
                port.with_context(|| format!("--port-offset puts the {name} port past 65535"))?;
            let address = SocketAddr::new(ip, port);
            listen::bind(address).with_context(|| {
                format!("cannot listen on {address} for the {name} port; --{name}-port or --port-offset moves it")
            })
        };
        let member = node.filter(|node| node.is_in_cluster);
        Ok(Self {
            redis: bind("redis", ip, open.redis_port, ports::REDIS)?,
            cluster: node
                .map(|it| bind("cluster", ip, it.cluster_port, ports::CLUSTER))
                .transpose()?,
            metrics: bind(
                "metrics",
                open.metrics_bind.unwrap_or(ip),
                open.metrics_port,
                ports::METRICS,
            )?,
            memcached: bind("memcached", ip, open.memcached_port, ports::MEMCACHED)?,
            http: bind("http", ip, open.http_port, ports::HTTP)?,
            admin: member.map(|it| bind("admin", ip, it.admin_port, ports::ADMIN)).transpose()?,
            peer: member.map(|it| bind("peer", ip, it.peer_port, ports::PEER)).transpose()?,
        })
    }

    /// Call it on the control thread.
    pub fn start(self, node: &'static Node) -> io::Result<()> {
        self.announce()?;
        let clients = [
            (Some(self.redis), Port::Plain, Protocol::Resp),
            (self.cluster, Port::Cluster, Protocol::Resp),
            (Some(self.memcached), Port::Plain, Protocol::Text),
        ];
        for (listener, port, protocol) in clients {
            if let Some(listener) = listener {
                listen::share_out(node, listener, move |worker, stream| {
                    client::serve(worker, stream, port, protocol)
                });
            }
        }
        listen::share_out(node, self.http, http::keys::serve);
        serve_here(self.metrics, move |stream| http::monitoring::serve(node, stream));
        if let Some((admin, peer)) = self.admin.zip(self.peer) {
            serve_here(admin, move |stream| http::admin::serve(node, stream));
            listen::share_out(node, peer, |worker, stream| {
                tokio::task::spawn_local(peer::serve(worker, stream));
            });
        }
        Ok(())
    }

    /// For people, and for the parent process in local mode.
    fn announce(&self) -> io::Result<()> {
        let all = [
            ("redis", Some(&self.redis)),
            ("cluster", self.cluster.as_ref()),
            ("metrics", Some(&self.metrics)),
            ("memcached", Some(&self.memcached)),
            ("http", Some(&self.http)),
            ("admin", self.admin.as_ref()),
            ("peer", self.peer.as_ref()),
        ];
        let mut lines = String::new();
        for (name, listener) in all {
            if let Some(listener) = listener {
                lines += &format!("{name} {}\n", listener.local_addr()?);
            }
        }
        io::stdout().write_all(lines.as_bytes())
    }
}

/// When there are too many, the oldest goes. Otherwise a few strangers could keep the kubelet's
/// probes out, and have the node restarted.
fn serve_here<F: Future<Output = ()> + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + 'static,
) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    spawn_local(listen::accept_all(listener, move |stream| {
        open.retain(|connection| !connection.is_finished());
        if open.len() == HTTP_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(spawn_local(serve(stream)));
    }));
}
