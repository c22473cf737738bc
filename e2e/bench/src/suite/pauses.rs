//! What clients of the default local cluster feel of planned changes.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hdrhistogram::Histogram;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::load::request::Command;
use crate::load::{Load, Shape, item};
use crate::report::{Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::local_cluster::cluster_port;
use crate::server::{Kind, Launcher, Server};

const VALUE_BYTES: usize = 224;
const CONNECTIONS: usize = 50;
/// Between two looks at whether a change is done.
const SLICE: Duration = Duration::from_millis(100);

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    #[arg(long, default_value_t = 1_500_000)]
    keys: u32,
    /// How many times to make each change
    #[arg(long, default_value_t = 5)]
    rounds: usize,
}

struct Run<'a> {
    cluster: &'a Server,
    keys: u32,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let version = launcher.programs.versions(&[Kind::Ringcache])?;
    let cluster =
        launcher.start_cluster(launcher.cores.without_the_loads(), &["--memory", "1Gi"])?;
    Load::connect(cluster.address, Shape::bulk(Command::Set, VALUE_BYTES))?
        .sweep(0..options.keys)?;
    let run = Run { cluster: &cluster, keys: options.keys };

    let empty = Histogram::new(3)?;
    let mut rows = ["no change", "3 to 4 shards", "4 to 3 shards", "a primary leaves"]
        .map(|it| (it, empty.clone()));
    for round in 0..options.rounds {
        let [(_, calm), (_, grow), (_, shrink), (_, leave)] = &mut rows;
        let command = [Command::Set, Command::Get][round % 2];
        let mut slices = 0..10;
        run.load_until(command, calm, || Ok(slices.next().is_none()))?;
        for (shards, round_trips) in [("4", grow), ("3", shrink)] {
            let mut scaling = launcher.scale(&cluster, &["--shards", shards])?;
            run.load_until(command, round_trips, || Ok(scaling.try_wait()?.is_some()))?;
            ensure!(scaling.wait()?.success(), "scaling to {shards} shards failed");
        }
        let primary = run.second_shards_primary()?;
        let pid = Client::connect(primary)?.pid()?;
        kill(pid, Signal::SIGTERM)?;
        run.load_until(command, leave, || Ok(is_back(primary, pid).unwrap_or(false)))?;
        eprintln!("round {} done", round + 1);
    }

    let mut table = Table::new(["during", "requests", "p50", "p99", "target", "longest", "target"]);
    for (name, round_trips) in rows {
        let at = |quantile| round_trips.value_at_quantile(quantile) as f64 / 1e6;
        let show = |quantile| format!("{:.1} ms", at(quantile));
        let (tail, pause) = (verdict("10 ms", at(0.99) < 10.0), verdict("50 ms", at(1.0) <= 50.0));
        table.row([
            name.into(),
            grouped(round_trips.len() as f64),
            show(0.5),
            show(0.99),
            tail,
            show(1.0),
            pause,
        ]);
    }
    println!(
        "\n## Pauses\n\n{version}. Round trips through the first node's plain port, with {} keys of\n\
         {VALUE_BYTES} B values and {CONNECTIONS} connections in a closed loop. Rounds: {}, by turns of SET and of GET.\n\
         Every reply is checked, and a miss or an error ends the run.\n{table}",
        grouped(options.keys.into()),
        options.rounds,
    );
    Ok(())
}

impl Run<'_> {
    fn load_until(
        &self,
        command: Command,
        round_trips: &mut Histogram<u64>,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let shape =
            Shape { command, value_bytes: VALUE_BYTES, connections: CONNECTIONS, pipeline: 1 };
        let (mut load, mut items) = (
            Load::connect(self.cluster.address, shape)?,
            [item::uniform(self.keys, round_trips.len())],
        );
        while !is_done()? {
            load.run(&mut items, SLICE, Some(round_trips))?;
        }
        Ok(())
    }

    /// Its cluster port. The load goes through the first shard, whose nodes must stay.
    fn second_shards_primary(&self) -> Result<SocketAddr> {
        let mut nodes = [2, 3].map(|node| cluster_port(self.cluster, node)).into_iter();
        let is_primary =
            |node: &SocketAddr| replication(*node, "role").is_ok_and(|it| it == "master");
        nodes.find(is_primary).context("the second shard has no primary")
    }
}

/// Another process is there, and is a replica with a whole copy.
fn is_back(node: SocketAddr, former_pid: Pid) -> Result<bool> {
    let is_new = Client::connect(node)?.pid()? != former_pid;
    Ok(is_new && replication(node, "master_link_status")? == "up")
}

fn replication(node: SocketAddr, name: &str) -> Result<String> {
    Client::connect(node)?.replication(name)
}
