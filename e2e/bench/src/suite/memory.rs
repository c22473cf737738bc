//! Resident bytes per item beyond its key and value.
//!
//! The figure swings with how full a server's tables are, hence several key counts.

use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::load::item::KEY_BYTES;
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{BLANK, Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::{Kind, Launcher, Setup};

const TARGET_OVERHEAD_BYTES: f64 = 24.0;
const TARGET_LARGEST_VALUE_BYTES: usize = 64;
const TARGET_FEWEST_KEYS: u32 = 1_000_000;

#[derive(Parser)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "ringcache,valkey,redis")]
    servers: Vec<Kind>,
    /// Key counts to measure at
    #[arg(long, value_delimiter = ',', default_value = "1000000,1500000,2000000,3000000")]
    keys: Vec<NonZeroU32>,
    /// Bytes in each value
    #[arg(long, value_delimiter = ',', default_value = "16,64,273")]
    value_sizes: Vec<usize>,
}

/// Bytes per item.
struct Overhead {
    over_idle: f64,
    with_idle: f64,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let versions = launcher.programs.versions(&options.servers)?;
    let names = options.servers.iter().map(Kind::to_string);
    let mut table = Table::new(
        ["value".into(), "keys".into()].into_iter().chain(names).chain(["target".into()]),
    );
    for &value_bytes in &options.value_sizes {
        for &keys in &options.keys {
            table.row(measure_row(launcher, &options.servers, value_bytes, keys.get())?);
        }
    }
    println!(
        "\n## Memory\n\n{versions}. Resident bytes per item beyond its {KEY_BYTES} B key and its value,\n\
         with a TTL on each: the growth of a fresh server and, in brackets, with its idle size too.\n\
         The target is for the growth.\n{table}"
    );
    Ok(())
}

fn measure_row(
    launcher: &Launcher,
    kinds: &[Kind],
    value_bytes: usize,
    keys: u32,
) -> Result<Vec<String>> {
    let target_applies = value_bytes <= TARGET_LARGEST_VALUE_BYTES && keys >= TARGET_FEWEST_KEYS;
    let mut target = BLANK.into();
    let mut row = vec![format!("{value_bytes} B"), grouped(keys.into())];
    for &kind in kinds {
        let cell = format!("{keys} values of {value_bytes} B, {kind}");
        let Overhead { over_idle, with_idle } =
            measure(launcher, kind, value_bytes, keys).with_context(|| cell.clone())?;
        eprintln!("{cell}: {over_idle:.1} B");
        row.push(format!("{over_idle:.1} ({with_idle:.1})"));
        if kind == Kind::Ringcache && target_applies {
            let met = over_idle <= TARGET_OVERHEAD_BYTES;
            target = verdict(&format!("{TARGET_OVERHEAD_BYTES} B"), met);
        }
    }
    row.push(target);
    Ok(row)
}

fn measure(launcher: &Launcher, kind: Kind, value_bytes: usize, keys: u32) -> Result<Overhead> {
    let server = launcher.start(kind, Setup::Memory)?;
    let mut client = Client::connect(server.address)?;
    ensure!(client.key_count()? == 0, "it did not start empty");
    let idle_bytes = server.process.resident_bytes()? as f64;

    let sweep =
        |command| Load::connect(server.address, Shape::bulk(command, value_bytes))?.sweep(0..keys);
    sweep(Command::Set)?;
    // Proves that the values are there, and lets a peer finish a rehash and free its old table.
    sweep(Command::Get)?;
    let held = client.key_count()?;
    ensure!(held == u64::from(keys), "DBSIZE is {held}");
    if kind.is_peer() {
        // Left alone, its allocator would take some seconds to return the pages that are free.
        client.call(&["MEMORY", "PURGE"])?;
    }

    let full_bytes = server.process.resident_bytes()? as f64;
    let overhead = |bytes: f64| bytes / f64::from(keys) - (KEY_BYTES + value_bytes) as f64;
    Ok(Overhead { over_idle: overhead(full_bytes - idle_bytes), with_idle: overhead(full_bytes) })
}
