//! What a local cluster of many shards costs at rest, and how quickly it fails over.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringcache_control::tls::Identity;
use ringcache_control::{AdminClient, Slot, ports};

use crate::load::item::Item;
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Spread, Table, grouped};
use crate::server::client::Client;
use crate::server::local_cluster::{cluster_port, plain_port};
use crate::server::process::{cpu_share, open_files, size_field, until};
use crate::server::{Launcher, slots};

const IDLE: Duration = Duration::from_secs(10);
const FAILOVERS: usize = 5;
const KEYS: u32 = 2000;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Each has one replica. The first shard never fails over, so at least 2 are needed
    #[arg(long, value_delimiter = ',', default_value = "8,64", value_parser = value_parser!(u16).range(2..))]
    shards: Vec<u16>,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let mut table = Table::new([
        "shards",
        "idle CPU of a node",
        "of the control loop",
        "resident per node",
        "sockets per node, at most",
        "topology",
        "failover",
    ]);
    for shards in &options.shards {
        let arguments = ["--shards", &shards.to_string(), "--memory=128Mi"];
        let cluster = launcher.start_cluster(launcher.cores.with_the_loads(), &arguments)?;
        let seed = cluster_port(&cluster, 0);
        let primaries = slots::by_primary(seed)?;
        // Through every node, so that each has all the links that it will ever open.
        for nth in 0..2 * shards {
            Load::connect(plain_port(&cluster, nth), Shape::bulk(Command::Set, 64))?
                .sweep(0..KEYS)?;
        }
        let family = cluster.process.family();
        let (control, nodes) = family.split_at(1);
        let per_node = cpu_share(nodes, IDLE)? / nodes.len() as f64;
        let of_control = cpu_share(control, IDLE)?;
        let resident = nodes.iter().map(|pid| anonymous_bytes(*pid)).sum::<Result<u64>>()?;
        let sockets = nodes.iter().map(|pid| sockets(*pid)).max().unwrap_or(0);

        let admin = SocketAddr::new(seed.ip(), ports::ADMIN + launcher.port_offset);
        let topology = topology_bytes(admin, nodes[0])?;
        let others = primaries.iter().filter(|(address, _)| *address != seed).take(FAILOVERS);
        let gaps = others.map(|(primary, has_slot)| fail_over(cluster.address, *primary, has_slot));
        let gaps = Spread::of(gaps.collect::<Result<Vec<_>>>()?.into_iter());
        table.row([
            shards.to_string(),
            format!("{:.2}% of a core", per_node * 100.0),
            format!("{:.1}%", of_control * 100.0),
            format!("{:.1} MiB", resident as f64 / nodes.len() as f64 / f64::from(1 << 20)),
            sockets.to_string(),
            format!("{:.1} KiB", topology as f64 / 1024.0),
            gaps.show(|seconds| format!("{} ms", grouped(seconds * 1e3))),
        ]);
    }
    println!(
        "\n## Shards\n\nEvery node has forwarded to every shard. Resident memory is without the program's code.\n\
         A failover lasts from freezing a primary to the next write of its keys through another node.\n{table}"
    );
    Ok(())
}

fn fail_over(through: SocketAddr, primary: SocketAddr, has_slot: &[bool]) -> Result<f64> {
    let mut keys = (0..KEYS).map(|number| Item(number).key());
    let key =
        keys.find(|key| has_slot[Slot::of_key(key.as_bytes()).index()]).context("it has no key")?;
    let (pid, mut client) = (Client::connect(primary)?.pid()?, Client::connect(through)?);
    kill(pid, Signal::SIGSTOP)?;
    let began = Instant::now();
    // The signal takes a moment, in which it could still answer.
    std::thread::sleep(Duration::from_millis(50));
    until(|| Ok(client.call(&["SET", &key, ""]).is_ok()))?;
    let seconds = began.elapsed().as_secs_f64();
    kill(pid, Signal::SIGCONT)?;
    Ok(seconds)
}

/// Asks as one of the nodes, with the certificate that `local` has given it.
fn topology_bytes(admin: SocketAddr, node: Pid) -> Result<usize> {
    let environment = std::fs::read_to_string(format!("/proc/{node}/environ"))?;
    let bundle = environment.split('\0').find_map(|it| it.strip_prefix("RINGCACHE_IDENTITY="));
    let mut client =
        AdminClient::new(Identity::from_pem(bundle.context("a node has no identity")?)?, admin);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(serde_json::to_vec(&runtime.block_on(client.topology())?)?.len())
}

fn anonymous_bytes(pid: Pid) -> Result<u64> {
    size_field(&format!("/proc/{pid}/status"), "RssAnon")
}

fn sockets(pid: Pid) -> usize {
    open_files(pid).filter(|file| file.to_string_lossy().starts_with("socket:")).count()
}
