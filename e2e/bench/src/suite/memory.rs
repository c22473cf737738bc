//! Resident bytes per item beyond its key and value.
//!
//! The figure swings with how full a server's tables are, hence several key counts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::load::item::{self, KEY_BYTES};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{Spread, Table, verdict};
use crate::server::client::Client;
use crate::server::process::{cpu_share, until};
use crate::server::{Kind, Launcher, Server, Setup};

const KINDS: [Kind; 3] = [Kind::Ringcache, Kind::Valkey, Kind::Redis];
/// Each size of value, with the bytes per item that the node may take.
const STRINGS: [(usize, f64); 3] = [(16, 24.0), (64, 24.0), (273, 35.0)];
const HASH: &str = "HSET %k name %v mail %v city %v plan %v seen %v";
const HASH_VALUE_BYTES: usize = 16;
const HASH_BYTES: usize = 5 * (4 + HASH_VALUE_BYTES);

#[derive(Parser)]
pub struct Options {
    /// Key counts to measure at
    #[arg(long, value_delimiter = ',', default_value = "1000000,1500000,2000000,3000000")]
    keys: Vec<u32>,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let versions = launcher.programs.versions(&KINDS)?;
    let mut table = Table::new(["value", "ringcache", "Valkey", "Redis", "target"]);
    let mut row =
        |name: String, bytes, most: Option<f64>, fill: &dyn Fn(&Server, u32) -> Result<()>| {
            let overheads = KINDS.map(|kind| {
                let overheads =
                    options.keys.iter().map(|&keys| overhead(launcher, kind, keys, bytes, fill));
                overheads.collect::<Result<Vec<_>>>().with_context(|| format!("{name}, {kind}"))
            });
            let overheads = overheads.into_iter().collect::<Result<Vec<_>>>()?;
            let spreads: Vec<_> =
                overheads.into_iter().map(|it| Spread::of(it.into_iter())).collect();
            let target = match most {
                Some(most) => verdict(&format!("{most} B"), spreads[0].highest <= most),
                None => verdict("Valkey's", spreads[0].highest <= spreads[1].lowest),
            };
            let figures = spreads.iter().map(|it| format!("{:.1}–{:.1}", it.lowest, it.highest));
            eprintln!("{name}: {:?}", spreads[0]);
            table.row([name].into_iter().chain(figures).chain([target]));
            anyhow::Ok(())
        };
    for (bytes, most) in STRINGS {
        row(format!("{bytes} B"), bytes, Some(most), &|server, keys| write(server, keys, bytes))?;
        row(format!("{bytes} B, overwritten"), bytes, Some(most), &|server, keys| {
            for (seed, other) in [bytes / 2, bytes + 30].into_iter().enumerate() {
                let draws = item::uniform(keys, seed as u64).take(keys as usize);
                let mut load = Load::connect(server.address, Shape::bulk(Command::Set, other))?;
                load.run(&mut [draws], Duration::MAX, None)?;
            }
            // In no order, so that what is left of each segment is scattered.
            let draws = item::uniform(keys, 2).take(keys as usize);
            let mut load = Load::connect(server.address, Shape::bulk(Command::Set, bytes))?;
            load.run(&mut [draws], Duration::MAX, None)?;
            write(server, keys, bytes)
        })?;
    }
    row(format!("a hash of 5 fields, {HASH_BYTES} B"), HASH_BYTES, None, &|server, keys| {
        let command = Command::resp(&format!("{HASH}; EXPIRE %k 3600"), ":5|:1|", HASH_VALUE_BYTES);
        Load::connect(server.address, Shape::bulk(command, HASH_VALUE_BYTES))?
            .sweep(0..keys)
            .map(drop)
    })?;
    println!(
        "\n## Memory\n\n{versions}. Resident bytes per item beyond its {KEY_BYTES} B key and its value,\n\
         with a TTL on each, as the growth of a fresh server. Each range is over {:?} keys.\n{table}",
        options.keys,
    );
    Ok(())
}

/// Reading proves that the values are there, and lets a peer finish a rehash and free its old table.
fn write(server: &Server, keys: u32, value_bytes: usize) -> Result<()> {
    [Command::Set, Command::Get].into_iter().try_for_each(|command| {
        Load::connect(server.address, Shape::bulk(command, value_bytes))?.sweep(0..keys).map(drop)
    })
}

fn overhead(
    launcher: &Launcher,
    kind: Kind,
    keys: u32,
    value_bytes: usize,
    fill: &dyn Fn(&Server, u32) -> Result<()>,
) -> Result<f64> {
    let server = launcher.start(kind, Setup::default())?;
    let mut client = Client::connect(server.address)?;
    ensure!(client.key_count()? == 0, "it did not start empty");
    let idle_bytes = server.process.resident_bytes()?;
    fill(&server, keys)?;
    let held = client.key_count()?;
    ensure!(held == u64::from(keys), "DBSIZE is {held}");
    // Each server frees some memory in the background.
    until(|| Ok(cpu_share(&[server.process.pid()], Duration::from_millis(250))? < 0.005))?;
    if kind.is_peer() {
        // Left alone, its allocator would take some seconds to return the pages that are free.
        client.call(&["MEMORY", "PURGE"])?;
    }
    let growth = (server.process.resident_bytes()? - idle_bytes) as f64;
    Ok(growth / f64::from(keys) - (KEY_BYTES + value_bytes) as f64)
}
