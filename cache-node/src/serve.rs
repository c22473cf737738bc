//! `cache-node serve`: one node, from its flags to its exit.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, ensure};
use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClientAddress, ClusterId, Member, Ring, Shard, Topology, ports};
use tokio::runtime::{Builder, LocalOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tracing::{info, warn};

use crate::fencing::{self, Fence};
use crate::leave::leave;
use crate::limits::{HTTP_CONNECTIONS, WORKER_BYTES};
use crate::node::{Node, Settings};
use crate::options::{NodeOptions, read_secret};
use crate::protocol::Protocol;
use crate::session::Port;
use crate::worker::WorkerHandle;
use crate::{cgroup, client, housekeeping, http, listen, peer, pubsub, role};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeOptions,
    /// RESP as one standalone server [default: 6379 plus the offset]. Any port may be 0, for a free one.
    #[arg(long, help_heading = "Ports")]
    redis_port: Option<u16>,
    /// RESP as Redis Cluster [default: 6380 plus the offset].
    #[arg(long, help_heading = "Ports")]
    cluster_port: Option<u16>,
    /// memcached's protocols [default: 11211 plus the offset].
    #[arg(long, help_heading = "Ports")]
    memcached_port: Option<u16>,
    /// Keys over HTTP [default: 8080 plus the offset].
    #[arg(long, help_heading = "Ports")]
    http_port: Option<u16>,
    /// Metrics and health [default: 9090 plus the offset].
    #[arg(long, help_heading = "Ports")]
    metrics_port: Option<u16>,
    /// Topology and probes, in a cluster [default: 7386 plus the offset].
    #[arg(long, help_heading = "Ports")]
    admin_port: Option<u16>,
    /// Replication and forwarding, in a cluster [default: 7387 plus the offset].
    #[arg(long, help_heading = "Ports")]
    peer_port: Option<u16>,
    /// Wait for this cluster's topology, instead of owning every slot.
    #[arg(long, help_heading = "In a cluster")]
    cluster_id: Option<String>,
    /// What the topology calls this node.
    #[arg(long, help_heading = "In a cluster", default_value = "node")]
    name: String,
    /// A PEM file with the node's certificate, its authority's and its key [default: RINGCACHE_IDENTITY].
    #[arg(long, help_heading = "In a cluster", requires = "cluster_id")]
    identity_file: Option<PathBuf>,
    /// A file that only this node and its restarts use. With it, a restart proves that the process
    /// before has ended, and grants leases in its place. It must not outlast a reboot.
    #[arg(long, help_heading = "In a cluster", requires = "cluster_id")]
    lock_file: Option<PathBuf>,
    /// A file to write the boot id to, such as the container's termination log.
    #[arg(long, help_heading = "In a cluster", requires = "cluster_id")]
    boot_id_file: Option<PathBuf>,
    /// Give keys to slots by their leading characters, as every node of the cluster must.
    #[arg(long, help_heading = "In a cluster", requires = "cluster_id")]
    range_partitioning: bool,
    /// After SIGTERM, serve on for at most this long while others take its work over.
    #[arg(long, help_heading = "In a cluster", default_value_t = 60)]
    leave_seconds: u64,
    /// Exit when standard input closes, as it does when the parent process dies.
    #[arg(long, help_heading = "In a cluster")]
    exit_with_stdin: bool,
}

struct Listeners {
    redis: TcpListener,
    cluster: TcpListener,
    metrics: TcpListener,
    memcached: TcpListener,
    http: TcpListener,
    /// Admin and peer, in a cluster.
    internal: Option<(TcpListener, TcpListener)>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ringcache_store::return_freed_heap_promptly();
    let (settings, workers) = (args.settings()?, args.workers()?);
    let fence = args.fence(&settings.cluster)?;
    let listeners = args.bind()?;
    let (handles, threads): (Vec<_>, Vec<_>) = (0..workers).map(|_| WorkerHandle::new()).unzip();
    let node = Node::new(settings, fence, handles)
        .context("cannot reserve address space for the store")?;
    let node = &*Box::leak(Box::new(node));
    if let Err(error) = rlimit::increase_nofile_limit(2 * node.limits.connections as u64) {
        warn!(%error, "cannot raise the limit on open files");
    }
    threads.into_iter().try_for_each(|thread| thread.start(node))?;
    if listeners.internal.is_none() {
        node.offer(topology_of_one(node, listeners.cluster.local_addr()?))?;
    }
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        listeners.announce()?;
        listeners.start(node);
        info!(name = node.settings.name, boot = %node.boot, workers, "started");
        let (mut stdin, mut sink) = (tokio::io::stdin(), tokio::io::sink());
        let leaving = async {
            terminate.recv().await;
            leave(node, Duration::from_secs(args.leave_seconds)).await;
        };
        tokio::select! {
            () = leaving => {}
            _ = interrupt.recv() => {}
            _ = tokio::io::copy(&mut stdin, &mut sink), if args.exit_with_stdin => {}
        }
        Ok(())
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    result
}

impl Args {
    fn settings(&self) -> anyhow::Result<Settings> {
        let identity = self.cluster_id.as_ref().map(|_| {
            let bundle = read_secret(self.identity_file.as_deref(), "RINGCACHE_IDENTITY")?;
            let bundle =
                bundle.context("--cluster-id needs --identity-file or RINGCACHE_IDENTITY")?;
            Identity::from_pem(&bundle).context("the node's identity is not valid")
        });
        Ok(Settings {
            cluster: ClusterId(
                self.cluster_id.clone().unwrap_or_else(|| BootId::random().to_string()),
            ),
            name: self.name.clone(),
            password: self.node.password()?,
            identity: identity.transpose()?,
            is_on_loopback: self.node.bind.is_loopback(),
            memory_bytes: self.node.memory.try_into()?,
            is_ranged: self.range_partitioning,
        })
    }

    fn fence(&self, cluster: &ClusterId) -> anyhow::Result<Fence> {
        let boot = BootId::random();
        let fence = Fence::new(boot, cluster, self.lock_file.as_deref())?;
        if let Some(path) = &self.boot_id_file {
            std::fs::write(path, boot.to_string())
                .with_context(|| format!("cannot write the boot id to {}", path.display()))?;
        }
        Ok(fence)
    }

    fn workers(&self) -> anyhow::Result<usize> {
        let most = self.node.memory as usize / WORKER_BYTES;
        let asked = self.node.workers.map(NonZeroUsize::get);
        ensure!(
            asked <= Some(most),
            "this --memory allows {most} workers: each needs {} MiB",
            WORKER_BYTES >> 20
        );
        Ok(asked.or_else(cgroup::cpu_limit).unwrap_or(1).min(most))
    }

    fn bind(&self) -> anyhow::Result<Listeners> {
        let bind = |name: &str, chosen: Option<u16>, usual: u16| {
            let port = chosen.or(usual.checked_add(self.node.port_offset));
            let port =
                port.with_context(|| format!("--port-offset puts the {name} port past 65535"))?;
            let address = SocketAddr::new(self.node.bind, port);
            listen::bind(address).with_context(|| {
                format!("cannot listen on {address} for the {name} port; --port-offset moves it")
            })
        };
        let internal = || {
            anyhow::Ok((
                bind("admin", self.admin_port, ports::ADMIN)?,
                bind("peer", self.peer_port, ports::PEER)?,
            ))
        };
        Ok(Listeners {
            redis: bind("redis", self.redis_port, ports::REDIS)?,
            cluster: bind("cluster", self.cluster_port, ports::CLUSTER)?,
            metrics: bind("metrics", self.metrics_port, ports::METRICS)?,
            memcached: bind("memcached", self.memcached_port, ports::MEMCACHED)?,
            http: bind("http", self.http_port, ports::HTTP)?,
            internal: self.cluster_id.is_some().then(internal).transpose()?,
        })
    }
}

impl Listeners {
    /// For people, and for the parent process in local mode.
    fn announce(&self) -> std::io::Result<()> {
        let open = [
            ("redis", &self.redis),
            ("cluster", &self.cluster),
            ("metrics", &self.metrics),
            ("memcached", &self.memcached),
            ("http", &self.http),
        ];
        let internal =
            self.internal.iter().flat_map(|(admin, peer)| [("admin", admin), ("peer", peer)]);
        let mut lines = String::new();
        for (name, listener) in open.into_iter().chain(internal) {
            lines += &format!("{name} {}\n", listener.local_addr()?);
        }
        std::io::Write::write_all(&mut std::io::stdout(), lines.as_bytes())
    }

    fn start(self, node: &'static Node) {
        node.workers[0].spawn(role::follow_orders);
        node.workers[node.workers.len() - 1].spawn(|worker| housekeeping::run(worker.node));
        listen::share_out(node, self.redis, |worker, stream| {
            client::serve(worker, stream, Port::Plain, Protocol::Resp)
        });
        listen::share_out(node, self.memcached, |worker, stream| {
            client::serve(worker, stream, Port::Plain, Protocol::Text)
        });
        listen::share_out(node, self.http, http::keys::serve);
        pubsub::start(node);
        if node.settings.is_ranged {
            serve_here(self.cluster, client::refuse_cluster_client);
        } else {
            listen::share_out(node, self.cluster, |worker, stream| {
                client::serve(worker, stream, Port::Cluster, Protocol::Resp)
            });
        }
        serve_here(self.metrics, move |stream| http::monitoring::serve(node, stream));
        if let Some((admin, peer)) = self.internal {
            serve_here(admin, move |stream| http::admin::serve(node, stream));
            listen::share_out(node, peer, peer::serve);
            fencing::start(node);
        }
    }
}

fn serve_here<F: Future<Output = ()> + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + 'static,
) {
    let places = Rc::new(Semaphore::new(HTTP_CONNECTIONS));
    spawn_local(listen::accept_all(listener, move |stream| {
        let (places, connection) = (places.clone(), serve(stream));
        spawn_local(async move {
            if let Ok(_place) = places.try_acquire() {
                connection.await;
            }
        });
    }));
}

/// So that a node that runs alone takes the same path as any primary.
fn topology_of_one(node: &Node, address: SocketAddr) -> Topology {
    let client = ClientAddress { host: address.ip().to_string(), port: address.port() };
    let name = node.settings.name.clone();
    let primary = Member { name, boot: node.boot, admin: address, peer: address, client };
    Topology::new(node.settings.cluster.clone(), Ring::balanced(1), vec![Shard::new(primary, [])])
}
