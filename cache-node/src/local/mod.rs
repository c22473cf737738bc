//! The whole system on one machine: the control loop, and a child process for each node.

mod child;
mod layout;
mod memory_store;
mod report;
pub mod scale;
mod supervisor;

use std::sync::Arc;

use anyhow::Context;
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{ClusterId, FailoverTimeout, Reads, Spec};
use tempfile::TempDir;
use tracing::warn;

use self::child::Launcher;
use self::supervisor::Supervisor;
use crate::credentials::tls;
use crate::options::NodeOptions;
use crate::process::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// How many shards share the keys
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=128))]
    shards: u16,
    /// Replicas beside each shard's primary
    #[arg(long, default_value_t = 1)]
    replicas: u16,
    /// About how long a failover takes, in milliseconds. Raise it on a slow or busy machine
    #[arg(long, default_value = "1000", value_parser = parse_failover_timeout)]
    failover_timeout_ms: FailoverTimeout,
    /// Let replicas answer reads too, which may then be stale
    #[arg(long)]
    spread_reads: bool,
    /// Let the system choose every port
    #[arg(long, conflicts_with = "port_offset")]
    free_ports: bool,
    #[command(flatten)]
    node: NodeOptions,
}

fn parse_failover_timeout(text: &str) -> anyhow::Result<FailoverTimeout> {
    Ok(text.parse::<u64>()?.try_into()?)
}

fn lock_directory() -> Option<TempDir> {
    let made = TempDir::with_prefix("ringcache-");
    made.inspect_err(|error| warn!(%error, "no lock files, so failovers are slower; set TMPDIR"))
        .ok()
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let password = args.node.password()?;
    args.node.tls_dir.as_deref().map(tls::Server::new).transpose()?;
    let spec = Spec {
        failover_timeout: args.failover_timeout_ms,
        reads: if args.spread_reads { Reads::Spread } else { Reads::Primary },
        ..Spec::new(args.shards, args.replicas)
    };
    let port_offset = (!args.free_ports).then_some(args.node.port_offset);
    let places = layout::places(&spec, port_offset)?;
    layout::check_free(&places, args.node.bind)?;

    let authority = Authority::generate()?;
    let identity = Identity::from_pem(&authority.issue_control()?)?;
    let launcher = Arc::new(Launcher {
        program: std::env::current_exe().context("cannot find this program, to start its nodes")?,
        cluster: ClusterId(format!("local-{:016x}", rand::random::<u64>())),
        identity: authority.issue_node()?,
        password,
        locks: lock_directory(),
        options: args.node,
        port_offset,
    });

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut signals = Signals::new()?;
        let mut supervisor = Supervisor::start(launcher, places);
        let outcome = tokio::select! {
            outcome = supervisor.run(spec, identity) => outcome,
            () = signals.next() => Ok(()),
        };
        supervisor.stop().await;
        outcome
    })
}
