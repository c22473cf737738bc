//! `cache-node serve`: one node, from its flags to its exit.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClientAddress, ClusterId, Member, Ring, Shard, Topology};
use tracing::info;

use crate::credentials::{self, Files, Passwords, read_secret, tls};
use crate::fencing::{self, Fence};
use crate::leave::leave;
use crate::listeners::{Listeners, NodePorts, OpenPorts};
use crate::node::{Node, Settings};
use crate::options::NodeOptions;
use crate::process::{self, Signals};
use crate::{housekeeping, role};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    open_ports: OpenPorts,
    #[command(flatten)]
    node_ports: NodePorts,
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

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let (settings, workers) =
        (args.settings()?, process::workers(args.node.memory, args.node.workers)?);
    let fence = args.fence(&settings.cluster)?;
    args.node_ports.is_in_cluster = args.cluster_id.is_some();
    let NodeOptions { bind, port_offset, .. } = args.node;
    let listeners = Listeners::bind(bind, port_offset, &args.open_ports, Some(args.node_ports))?;
    process::run(async {
        let Signals { mut terminate, mut interrupt } = Signals::new()?;
        let node = process::start_node(settings, fence, workers)?;
        match listeners.cluster.as_ref().filter(|_| args.cluster_id.is_none()) {
            Some(cluster) => node.offer(topology_of_one(node, cluster.local_addr()?))?,
            None => fencing::start(node),
        }
        node.workers[0].spawn(role::follow_orders);
        node.workers[workers - 1].spawn(housekeeping::run);
        credentials::follow(node, args.files())?;
        listeners.start(node)?;
        info!(name = node.settings.name, boot = %node.boot, workers, "started");
        let (mut stdin, mut sink) = (tokio::io::stdin(), tokio::io::sink());
        let leaving = async {
            terminate.recv().await;
            leave(node, Duration::from_secs(args.leave_seconds)).await;
        };
        tokio::select! {
            () = leaving => {}
            _ = interrupt.recv() => info!("interrupted"),
            _ = tokio::io::copy(&mut stdin, &mut sink), if args.exit_with_stdin => {
                info!("standard input has closed");
            }
        }
        Ok(())
    })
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
            passwords: self
                .node
                .password()?
                .map(|it| Passwords::new(it, self.node.other_password_file.as_deref()))
                .transpose()?,
            is_memcached_open: self.node.memcached_without_password,
            tls: self.node.tls_dir.as_deref().map(tls::Server::new).transpose()?,
            identity: identity.transpose()?,
            is_on_loopback: self.node.bind.is_loopback(),
            memory_bytes: self.node.memory.try_into()?,
            policy: self.node.eviction_policy,
            is_ranged: self.range_partitioning,
            upstream: None,
        })
    }

    fn files(&self) -> Files {
        let NodeOptions { password_file, other_password_file, tls_dir, .. } = self.node.clone();
        Files {
            password: password_file,
            other_password: other_password_file,
            identity: self.identity_file.clone(),
            tls: tls_dir,
        }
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
}

/// So that a node that runs alone takes the same path as any primary.
fn topology_of_one(node: &Node, address: SocketAddr) -> Topology {
    let client = ClientAddress { host: address.ip().to_string(), port: address.port() };
    let name = node.settings.name.clone();
    let primary = Member { name, boot: node.boot, admin: address, peer: address, client };
    Topology::new(node.settings.cluster.clone(), Ring::balanced(1), vec![Shard::new(primary, [])])
}
