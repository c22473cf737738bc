//! `cache-node sidecar`: a node with no slots, which follows the topology as a client.

mod news;
mod upstream;

use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::ensure;
pub use news::inform;
use ringcache_control::{BootId, Location, quantity};
use tokio::sync::Notify;
pub use upstream::Upstream;

use crate::fencing::Fence;
use crate::leave::leave;
use crate::listeners::{Listeners, OpenPorts};
use crate::node::Settings;
use crate::options::parse_memory;
use crate::peer::{Host, door};
use crate::process::{self, Signals};

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's Service, or any of its nodes, as HOST or HOST:PORT.
    #[arg(long, value_name = "HOST")]
    cluster: Host,
    #[command(flatten)]
    keys: door::Keys,
    /// The most memory that it may take. Values may have a sixteenth of this, as on a node.
    #[arg(long, default_value = "256Mi", value_parser = parse_memory)]
    memory: u64,
    /// Threads that serve clients. Each has its own share of the near cache.
    #[arg(long, default_value = "1")]
    workers: NonZeroUsize,
    /// Keep up to this much of what is read, such as 16Mi, and answer from it. Reads may then be stale.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    near_cache: Option<u64>,
    /// The longest that a read from the near cache may lag behind a write.
    #[arg(long, default_value_t = 100, requires = "near_cache", value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    near_cache_staleness_ms: u64,
    /// Its zone, for a cluster whose reads go to the nearest copy.
    #[arg(long, env = "RINGCACHE_ZONE")]
    zone: Option<String>,
    /// Its Kubernetes node. Without a zone, it takes that of a cache pod on this.
    #[arg(long, env = "RINGCACHE_MACHINE")]
    machine: Option<String>,
    /// Added to every port of its own.
    #[arg(long, default_value_t = 0)]
    port_offset: u16,
    #[command(flatten)]
    ports: OpenPorts,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    quantity::parse(text)
        .filter(|&bytes| bytes == 0 || bytes >= 64 << 10)
        .ok_or("write it like 16Mi or 1G, and at least 64Ki, or 0 for none")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.near_cache <= Some(args.memory / 4),
        "--near-cache may have a quarter of --memory, which is {}",
        quantity::format(args.memory)
    );
    args.keys.check()?;
    let workers = process::workers(args.memory, Some(args.workers))?;
    let listeners =
        Listeners::bind(Ipv4Addr::LOCALHOST.into(), args.port_offset, &args.ports, None)?;
    let staleness = Duration::from_millis(args.near_cache_staleness_ms);
    // The downward API gives an empty text for a label that is missing.
    let [machine, zone] = [args.machine, args.zone].map(|it| it.filter(|it| !it.is_empty()));
    let upstream = Upstream {
        seed: args.cluster,
        keys: args.keys,
        near_cache: args
            .near_cache
            .filter(|&bytes| bytes > 0)
            .map(|bytes| (bytes as usize, staleness)),
        location: Location { machine, zone },
        seed_ip: Default::default(),
        doubt: Notify::new(),
    };
    process::run(async {
        let mut signals = Signals::new()?;
        let (source, first) = tokio::select! {
            first = news::first(&upstream) => first?,
            _ = signals.next() => return Ok(()),
        };
        let settings = Settings {
            cluster: first.topology.cluster.clone(),
            name: "sidecar".into(),
            passwords: None,
            is_memcached_open: true,
            tls: None,
            identity: None,
            is_on_loopback: true,
            memory_bytes: args.memory.try_into()?,
            policy: Default::default(),
            is_ranged: first.is_ranged,
            upstream: Some(upstream),
        };
        let fence = Fence::new(BootId::random(), &settings.cluster, None)?;
        let node = process::start_node(settings, fence, workers)?;
        news::adopt(node, first)?;
        listeners.start(node)?;
        tokio::select! {
            result = news::follow(node, source) => result,
            () = async { signals.next().await; leave(node, Duration::ZERO).await } => Ok(()),
        }
    })
}
