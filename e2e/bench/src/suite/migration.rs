//! How long it takes to move half of one node's keys to another, and back, with no limit on the pace.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use tempfile::TempDir;

use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Spread, Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::local_cluster::cluster_port;
use crate::server::process::{await_idle, until};
use crate::server::{Kind, Launcher, Server, Setup};

const VALUE_BYTES: usize = 224;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// How many MiB of values each move carries
    #[arg(long, default_value_t = 1024)]
    mib: usize,
    /// How many moves to make, by turns out and back
    #[arg(long, default_value_t = 4)]
    rounds: usize,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let versions = launcher.programs.versions(&[Kind::Ringcache, Kind::Valkey])?;
    let (cores, directory) = (launcher.cores.with_the_loads(), TempDir::new()?);
    let memory = format!("{}Mi", 4 * options.mib.max(64));
    let arguments = ["--shards", "1", "--replicas", "0", "--memory", &memory];
    let ours = launcher.start_cluster(cores, &arguments)?;
    let theirs = Pair::start(launcher, &directory)?;
    // A move carries half of them.
    let keys = u32::try_from(2 * (options.mib << 20) / VALUE_BYTES)?;
    for server in [&ours, &theirs.0[0]] {
        Load::connect(server.address, Shape::bulk(Command::Set, VALUE_BYTES))?.sweep(0..keys)?;
    }
    // Each side frees the keys that it has given away afterwards, which must not slow the other.
    let all = || Vec::from_iter(theirs.0.iter().chain([&ours]).flat_map(|it| it.process.family()));
    let count = Client::connect(ours.address)?.key_count()?;

    let mut seconds = Vec::new();
    for round in 0..options.rounds {
        await_idle(&all())?;
        let began = Instant::now();
        let mut scaling =
            launcher.scale(&ours, &["--shards", ["2", "1"][round % 2], "--rate", "0"])?;
        // A shard that has been emptied stays for some seconds, for its clients to turn elsewhere.
        let owners = format!("cluster_size:{}\r", 2 - round % 2);
        let mut first_node = Client::connect(cluster_port(&ours, 0))?;
        until(|| match round % 2 {
            0 => Ok(scaling.try_wait()?.is_some()),
            _ => Ok(first_node.call(&["CLUSTER", "INFO"])?.contains(&owners)),
        })?;
        let our_time = began.elapsed().as_secs_f64();
        ensure!(scaling.wait()?.success(), "scaling failed");
        ensure!(Client::connect(ours.address)?.key_count()? == count, "ringcache lost keys");

        await_idle(&all())?;
        let their_time = theirs.migrate(round % 2)?.as_secs_f64();
        eprintln!("round {}: ringcache {our_time:.2} s, Valkey {their_time:.2} s", round + 1);
        until(|| Ok(theirs.key_count()? == u64::from(keys)))?;
        seconds.push([our_time, their_time]);
    }
    Load::connect(ours.address, Shape::bulk(Command::Get, VALUE_BYTES))?.sweep(0..keys)?;

    let spread = |figure: fn(&[f64; 2]) -> f64| Spread::of(seconds.iter().map(figure));
    let (ratio, show) = (spread(|it| it[1] / it[0]), |seconds| format!("{seconds:.2} s"));
    let mut table = Table::new(["ringcache", "Valkey", "ratio, round by round", "target"]);
    table.row([
        spread(|it| it[0]).show(show),
        spread(|it| it[1]).show(show),
        ratio.show(|ratio| format!("{ratio:.2}x")),
        verdict("2x", ratio.median >= 2.0),
    ]);
    println!(
        "\n## Migration\n\n{versions}. From the request until the target owns the slots, for {} keys with\n\
         {VALUE_BYTES} B values and a TTL, with no replicas and no load, on {} cores. Rounds: {}.\n{table}",
        grouped(f64::from(keys) / 2.0),
        cores.len(),
        options.rounds,
    );
    Ok(())
}

/// Two Valkey Cluster nodes, of which the first starts with every slot.
struct Pair(Vec<Server>);

impl Pair {
    fn start(launcher: &Launcher, directory: &TempDir) -> Result<Self> {
        let setup = Setup { has_every_core: true, ..Setup::default() };
        let ranges = [0..=16383, RangeInclusive::new(1, 0)];
        launcher.start_peer_cluster(Kind::Valkey, &ranges, false, setup, directory.path()).map(Self)
    }

    fn migrate(&self, from: usize) -> Result<Duration> {
        let mut source = Client::connect(self.0[from].address)?;
        let mut target = Client::connect(self.0[1 - from].address)?;
        let (id, began) = (target.call(&["CLUSTER", "MYID"])?, Instant::now());
        source.call(&["CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", "8192", "16383", "NODE", &id])?;
        let is_owner = |line: &str| line.contains("myself") && line.ends_with("-16383");
        until(|| Ok(target.call(&["CLUSTER", "NODES"])?.lines().any(is_owner)))?;
        Ok(began.elapsed())
    }

    fn key_count(&self) -> Result<u64> {
        self.0.iter().map(|server| Client::connect(server.address)?.key_count()).sum()
    }
}
