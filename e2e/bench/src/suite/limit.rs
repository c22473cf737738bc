//! Whether a server stays within its memory limit, and how much of the limit it puts to use.
//!
//! Swings in value size are the hard case: what small items free is of little use to large ones.

use anyhow::{Context, Result};
use clap::{Parser, value_parser};

use crate::load::item::KEY_BYTES;
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::{BLANK, Table, grouped, verdict};
use crate::server::client::Client;
use crate::server::{Kind, Launcher, Setup};

const MIB: u64 = 1 << 20;
const SMALLEST: usize = 10;
const LARGEST: usize = 300 * 1024;
/// The value size of each phase, over and over.
const SWING: [usize; 10] =
    [LARGEST, SMALLEST, 100_000, 1_000, LARGEST, 64, 10_000, 200, LARGEST, SMALLEST];
const TARGET_USEFUL_PERCENT: f64 = 75.0;

#[derive(Parser)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "ringcache,valkey,redis")]
    servers: Vec<Kind>,
    /// The servers' memory limit, in MiB
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..))]
    memory_mib: u32,
    /// Each phase writes as many bytes of keys and values as the limit
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(2..))]
    phases: u16,
}

struct Outcome {
    peak_resident_bytes: u64,
    /// The emptiest that a phase of the smallest values left it.
    least_fill: Fill,
    refusals: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fill {
    item_and_index_bytes: u64,
    items: u64,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let Options { servers, memory_mib, phases } = options;
    let versions = launcher.programs.versions(servers)?;
    let limit_bytes = u64::from(*memory_mib) * MIB;
    let mut table = Table::new([
        "server",
        "peak resident",
        "target",
        "items and index",
        "target",
        "items held",
        "writes refused",
    ]);
    for &kind in servers {
        let Outcome { peak_resident_bytes, least_fill, refusals } =
            measure(launcher, kind, options)?;
        let useful_percent = 100.0 * least_fill.item_and_index_bytes as f64 / limit_bytes as f64;
        let judge = |target: String, met| match kind {
            Kind::Ringcache => verdict(&target, met),
            _ => BLANK.into(),
        };
        table.row([
            kind.to_string(),
            format!("{:.1} MiB", peak_resident_bytes as f64 / MIB as f64),
            judge(format!("{memory_mib} MiB"), peak_resident_bytes <= limit_bytes),
            format!("{useful_percent:.1}%"),
            judge(format!("{TARGET_USEFUL_PERCENT}%"), useful_percent >= TARGET_USEFUL_PERCENT),
            grouped(least_fill.items as f64),
            grouped(refusals as f64),
        ]);
    }
    println!(
        "\n## Memory limit\n\n{versions}. A limit of {memory_mib} MiB with LRU eviction, written {phases} times\n\
         over while values swing between {SMALLEST} B and {} KiB. The share of the limit in items and index\n\
         is the lowest that a server reported after a phase of {SMALLEST} B values.\n{table}",
        LARGEST / 1024,
    );
    Ok(())
}

fn measure(launcher: &Launcher, kind: Kind, options: &Options) -> Result<Outcome> {
    let server =
        launcher.start(kind, Setup { limit_mib: Some(options.memory_mib), ..Setup::default() })?;
    eprintln!("{kind}: pid {}, {}", server.process.pid(), server.address);
    let mut client = Client::connect(server.address)?;
    let mut fills = Vec::new();
    let mut refusals = 0;
    let mut written = 0_u32;
    for &value_bytes in SWING.iter().cycle().take(options.phases.into()) {
        let items =
            (u64::from(options.memory_mib) * MIB).div_ceil((KEY_BYTES + value_bytes) as u64);
        let end = u32::try_from(u64::from(written) + items).context("too many keys to number")?;
        let phase = format!("{kind}, {items} values of {value_bytes} B");
        let mut load = Load::connect(server.address, Shape::bulk(Command::Set, value_bytes))?;
        // Redis refuses some of these writes. The node has to evict and take every one.
        if kind.is_peer() {
            load.allow_refusals();
        }
        load.sweep(written..end).with_context(|| phase.clone())?;
        refusals += load.refusals();
        written = end;
        eprintln!("{phase}: peak {} MiB", server.process.peak_resident_bytes()? / MIB);
        if value_bytes == SMALLEST {
            fills.push(fill(&mut client, kind)?);
        }
    }
    Ok(Outcome {
        peak_resident_bytes: server.process.peak_resident_bytes()?,
        least_fill: fills.into_iter().min().context("no phase had the smallest values")?,
        refusals,
    })
}

fn fill(client: &mut Client, kind: Kind) -> Result<Fill> {
    let item_and_index_bytes = if kind.is_peer() {
        // A peer's INFO has no figure for the index, so count all that is not something else.
        let [used, startup, clients] =
            client.info("memory", ["used_memory", "used_memory_startup", "mem_clients_normal"])?;
        used.saturating_sub(startup + clients)
    } else {
        client.info("memory", ["used_memory_dataset", "used_memory_index"])?.iter().sum()
    };
    Ok(Fill { item_and_index_bytes, items: client.key_count()? })
}
