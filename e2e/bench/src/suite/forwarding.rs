//! What it costs to pass requests on to three shards, counting only the process that does it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use nix::unistd::Pid;
use ringcache_control::{Ring, ShardId, Slot};

use super::workload::{Sample, Workload};
use crate::load::item::{self, Item, KEY_PREFIX};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Spread, Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::process::cpu_time;
use crate::server::{Kind, Launcher, Server, Setup};

const SHARDS: u16 = 3;
const IDLE: Duration = Duration::from_secs(10);

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Added to the cluster's ports, to keep clear of anything else on this machine
    #[arg(long, default_value_t = 14_000)]
    port_offset: u16,
    #[command(flatten)]
    workload: Workload,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let Options { port_offset, workload } = options;
    let versions = launcher.programs.versions(&[Kind::Ringcache, Kind::Twemproxy, Kind::Valkey])?;
    let shape = ["--shards=3", "--replicas=0", "--memory=1Gi", "--failover-timeout-ms=5000"];
    let cluster = launcher.start_cluster(*port_offset, launcher.cores.all(), &shape)?;
    let sidecar = launcher.start_sidecar(&cluster, &[])?;
    let valkeys = (0..SHARDS).map(|_| launcher.start(Kind::Valkey, Setup::Memory));
    let (valkeys, directory) = (valkeys.collect::<Result<Vec<_>>>()?, tempfile::tempdir()?);
    let twemproxy = launcher.start_twemproxy(&valkeys, directory.path())?;

    let mut first_node = Client::connect(cluster.address)?;
    let [pid] = first_node.info("server", ["process_id"])?;
    let forwarders = [
        (&sidecar, sidecar.process.pid()),
        (&cluster, Pid::from_raw(pid.try_into()?)),
        (&twemproxy, twemproxy.process.pid()),
    ];
    let items = items_of_other_shards(workload.keys.get());
    for server in [&cluster, &twemproxy] {
        let mut load =
            Load::connect(server.address, Shape::bulk(Command::Set, workload.value_size))?;
        load.run(&mut items.iter().copied(), Duration::MAX, None)?;
    }

    let mut table = Table::new([
        "thousand ops per forwarder's CPU-second",
        "sidecar",
        "plain port",
        "twemproxy",
        "sidecar's ratio",
        "plain port's ratio",
        "target",
    ]);
    for cell in workload.cells() {
        let mut rates = [const { Vec::new() }; 3];
        for round in 0..workload.rounds.get() {
            for turn in (round..round + forwarders.len()).map(|turn| turn % forwarders.len()) {
                let (server, pid) = forwarders[turn];
                let load = Load::connect(server.address, workload.shape(cell))?;
                let drawn =
                    item::uniform(items.len() as u32, round as u64).map(|at| items[at.0 as usize]);
                let sample = Sample::of(&[pid], load, drawn, workload.seconds, None)?;
                eprintln!("round {}, {cell}, pid {pid}: {sample}", round + 1);
                rates[turn].push(sample.per_cpu_second());
            }
        }
        let ratio = |ours: &Vec<f64>| Spread::of(ours.iter().zip(&rates[2]).map(|(a, b)| a / b));
        let (ratios, least) = (
            [ratio(&rates[0]), ratio(&rates[1])],
            if cell.pipeline.get() < 32 { 1.0 } else { 2.0 },
        );
        let figures =
            rates.iter().map(|it| Spread::of(it.iter().copied()).show(|it| grouped(it / 1e3)));
        let target = verdict(&format!("{least}x"), ratios.iter().all(|it| it.median >= least));
        let ratios = ratios.map(|ratio| ratio.show(|ratio| format!("{ratio:.2}x")));
        table.row([cell.to_string()].into_iter().chain(figures).chain(ratios).chain([target]));
    }
    let [served] = first_node.info("stats", ["keyspace_hits"])?;
    ensure!(served == 0, "the first node served {served} reads itself");

    println!(
        "\n## Forwarding\n\n{versions}. twemproxy has {SHARDS} Valkeys behind it. The forwarder and the\n\
         servers share {} core. Keys that the plain port's node owns are left out.\n{workload}\n{table}",
        launcher.cores.all().len()
    );
    report_idle(launcher, &cluster, &items, workload.value_size)
}

fn items_of_other_shards(count: u32) -> Vec<Item> {
    let owners = Ring::balanced(SHARDS).owners();
    let slot = |item: &Item| Slot::of_key(&[KEY_PREFIX.as_bytes(), &item.key_digits()].concat());
    (0..count).map(Item).filter(|item| owners[slot(item).index()] != ShardId(0)).collect()
}

/// Of a sidecar that has its links, since it has served some requests.
fn report_idle(
    launcher: &Launcher,
    cluster: &Server,
    items: &[Item],
    value_bytes: usize,
) -> Result<()> {
    let Server { address, process, .. } = launcher.start_sidecar(cluster, &[])?;
    let mut load = Load::connect(address, Shape::bulk(Command::Get, value_bytes))?;
    load.run(&mut items.iter().copied().take(10_000), Duration::MAX, None)?;
    let before = cpu_time(&[process.pid()])?;
    sleep(IDLE);
    let busy = (cpu_time(&[process.pid()])? - before).div_duration_f64(IDLE) * 100.0;
    let mebibytes = process.resident_bytes()? as f64 / f64::from(1 << 20);
    println!(
        "An idle sidecar, over {IDLE:?}: {mebibytes:.1} MiB resident ({}), {busy:.3}% of a core ({}).",
        verdict("10 MiB", mebibytes < 10.0),
        verdict("0.5%", busy < 0.5),
    );
    Ok(())
}
