//! How time and memory per item change as one node fills.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use super::sample::per_cpu_second;
use crate::load::item::{self, KEY_BYTES};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Spread, Table, grouped};
use crate::server::client::Client;
use crate::server::process::cpu_time;
use crate::server::{Kind, Launcher, Server, Setup};

const VALUE_BYTES: usize = 224;
const ROUNDS: u64 = 9;
const SAMPLE: Duration = Duration::from_millis(200);

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Of keys and values in the larger node. The smaller gets a tenth
    #[arg(long, default_value_t = 16)]
    gib: u32,
}

struct Filled {
    server: Server,
    keys: u32,
    figures: [String; 4],
}

pub fn run(launcher: &Launcher, &Options { gib }: &Options) -> Result<()> {
    let keys = u32::try_from((u64::from(gib) << 30) / (KEY_BYTES + VALUE_BYTES) as u64)?;
    let nodes = [fill(launcher, gib, keys / 10)?, fill(launcher, gib, keys)?];
    let mut rates = [[const { Vec::new() }; 2], [const { Vec::new() }; 2]];
    for round in 0..ROUNDS {
        for (Filled { server, keys, .. }, rates) in nodes.iter().zip(&mut rates) {
            for (command, rates) in [Command::Get, Command::Set].into_iter().zip(rates) {
                let shape = Shape { connections: 50, ..Shape::bulk(command, VALUE_BYTES) };
                let (mut load, items) =
                    (Load::connect(server.address, shape)?, item::uniform(*keys, round));
                rates.push(per_cpu_second(
                    &[server.process.pid()],
                    &mut load,
                    &mut [items],
                    SAMPLE,
                )?);
            }
        }
    }
    let mut table =
        Table::new(["keys", "resident", "per item beyond key and value", "new key", "GET", "SET"]);
    for (node, rates) in nodes.into_iter().zip(rates) {
        let times =
            rates.map(|rates| format!("{:.0} ns", 1e9 / Spread::of(rates.into_iter()).median));
        table.row(node.figures.into_iter().chain(times));
    }
    println!(
        "\n## Fill\n\nValues of {VALUE_BYTES} B. CPU time per request, with a pipeline of 32.\n{table}"
    );
    Ok(())
}

fn fill(launcher: &Launcher, gib: u32, keys: u32) -> Result<Filled> {
    // Room enough that nothing is evicted.
    let setup = Setup { limit_mib: Some(gib * 1280), ..Setup::default() };
    let server = launcher.start(Kind::Ringcache, setup)?;
    let idle_bytes = server.process.resident_bytes()?;
    Load::connect(server.address, Shape::bulk(Command::Set, VALUE_BYTES))?.sweep(0..keys)?;
    let (cpu, bytes) = (cpu_time(&[server.process.pid()])?, server.process.resident_bytes()?);
    ensure!(Client::connect(server.address)?.key_count()? == u64::from(keys), "it has evicted");
    let overhead = (bytes - idle_bytes) as f64 / f64::from(keys) - (KEY_BYTES + VALUE_BYTES) as f64;
    let figures = [
        grouped(keys.into()),
        format!("{:.2} GiB", bytes as f64 / f64::from(1 << 30)),
        format!("{overhead:.1} B"),
        format!("{} ns", (cpu / keys).as_nanos()),
    ];
    Ok(Filled { server, keys, figures })
}
