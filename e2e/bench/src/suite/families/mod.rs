//! Each family of commands and each protocol, beside the best peer that has it.

mod cases;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use self::cases::{Family, Protocol};
use super::workload::Sample;
use crate::load::request::Command;
use crate::load::{Load, Shape, item};
use crate::report::{BLANK, Spread, Table, grouped};
use crate::server::{Kind, Launcher, Server, Setup, announced};

const CONNECTIONS: NonZeroUsize = NonZeroUsize::new(50).unwrap();
const SAMPLE: Duration = Duration::from_millis(100);
/// Each size of value, with the number of keys, or of members in the one large collection.
const SIZES: [(usize, u32); 2] = [(64, 1_000_000), (4096, 50_000)];

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Only the families whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// Requests in flight on each connection
    #[arg(long, default_value = "32")]
    pipeline: NonZeroUsize,
    /// How many times to measure each cell
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let versions = launcher.programs.versions(&[
        Kind::Ringcache,
        Kind::Valkey,
        Kind::Redis,
        Kind::Memcached,
    ])?;
    let mut table =
        Table::new(["family", "requests", "value", "ringcache", "best peer", "ratio (range)"]);
    for (value_bytes, keys) in SIZES {
        let families = cases::all(value_bytes).leak().iter();
        for family in families.filter(|it| {
            it.name.contains(&options.only) && (it.has_values() || value_bytes == SIZES[0].0)
        }) {
            measure(launcher, options, family, (value_bytes, keys), &mut table)
                .context(family.name)?;
        }
    }
    println!(
        "\n## Families\n\n{versions}. Thousand exchanges per server CPU-second, with one core each for the server\n\
         and the load, {CONNECTIONS} connections, a pipeline of {}, and every reply checked. Rounds: {}.\n{table}",
        options.pipeline, options.rounds,
    );
    Ok(())
}

fn measure(
    launcher: &Launcher,
    options: &Options,
    family: &'static Family,
    (value_bytes, keys): (usize, u32),
    table: &mut Table,
) -> Result<()> {
    let (peers, port): (&[Kind], _) = match family.protocol {
        Protocol::Resp => (&[Kind::Valkey, Kind::Redis], None),
        Protocol::Memcached => (&[Kind::Memcached], Some("memcached")),
        Protocol::Http => (&[], Some("http")),
    };
    let start = |&kind: &Kind| {
        let mut server = launcher.start(kind, Setup::Memory)?;
        if let (Kind::Ringcache, Some(port)) = (kind, port) {
            server.address = announced(&server.process, port)?;
        }
        let mut load =
            Load::connect(server.address, Shape::bulk(Command::Other(&family.fill), value_bytes))?;
        load.sweep(0..keys).with_context(|| format!("filling {kind}")).map(|_| server)
    };
    let servers: Vec<Server> =
        [Kind::Ringcache].iter().chain(peers).map(start).collect::<Result<_>>()?;
    for exchange in &family.timed {
        let shape = Shape {
            command: Command::Other(exchange),
            value_bytes,
            connections: CONNECTIONS,
            pipeline: options.pipeline,
        };
        let mut rates = vec![Vec::new(); servers.len()];
        for round in 0..options.rounds.get() {
            for nth in (0..servers.len()).map(|turn| (round + turn) % servers.len()) {
                let sample = Sample::take(
                    &servers[nth],
                    shape,
                    item::uniform(keys, round as u64),
                    SAMPLE,
                    None,
                );
                rates[nth].push(
                    sample
                        .with_context(|| format!("{}, {}", servers[nth].kind, exchange.name))?
                        .per_cpu_second(),
                );
            }
        }
        let median = |nth: usize| Spread::of(rates[nth].iter().copied()).median;
        let best = (1..servers.len()).max_by(|&a, &b| median(a).total_cmp(&median(b)));
        let ratio = |peer: usize| {
            Spread::of(rates[0].iter().zip(&rates[peer]).map(|(ours, theirs)| ours / theirs))
        };
        table.row([
            family.name.into(),
            exchange.name.into(),
            if family.has_values() { format!("{value_bytes} B") } else { BLANK.into() },
            grouped(median(0) / 1e3),
            best.map_or(BLANK.into(), |peer| {
                format!("{} {}", servers[peer].kind, grouped(median(peer) / 1e3))
            }),
            best.map_or(BLANK.into(), |peer| ratio(peer).show(|ratio| format!("{ratio:.2}x"))),
        ]);
    }
    eprintln!("round of {} done", family.name);
    Ok(())
}
