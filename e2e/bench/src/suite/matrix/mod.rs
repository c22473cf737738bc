//! Operations per CPU-second of every feature, beside the best peer for each.
//!
//! ```text
//! strings, families ─▶ Group ─▶ stage ─▶ Contender ─▶ Outcome ─▶ table, chart
//! ```

mod case;
mod contender;
mod families;
mod outcome;
mod protocols;
mod stage;
mod strings;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use self::case::{Cell, Group, Protocol};
use self::contender::{Contender, Draws};
use self::outcome::Outcome;
use self::stage::Casting;
use crate::report::{Table, chart};
use crate::server::process::await_idle;
use crate::server::{Kind, Launcher};

/// Keeps the other build's cluster clear of ours.
const OTHER_PORT_OFFSET: u16 = 100;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Only the cells whose "group: requests." contains this. May be repeated
    #[arg(long, default_value = "")]
    only: Vec<String>,
    /// How many times to measure each cell
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How many milliseconds to measure a cell in each round
    #[arg(long, default_value_t = 100)]
    millis: u64,
    /// Compare with this other cache-node, in place of the peers
    #[arg(long)]
    against: Option<PathBuf>,
    /// Draw the ratios in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let kinds = [Kind::Ringcache, Kind::Valkey, Kind::Redis, Kind::Memcached, Kind::Twemproxy];
    let versions = launcher.programs.versions(&kinds)?;
    let mut table = Table::new(["group"].into_iter().chain(Outcome::HEADINGS));
    let mut ratios = Vec::new();
    for mut group in strings::groups().into_iter().chain(families::groups()) {
        group.cells.retain(|cell| {
            let name = format!("{}: {}.", group.name, cell.name());
            options.only.iter().any(|part| name.contains(part))
        });
        if group.cells.is_empty() {
            continue;
        }
        let outcomes = measure(launcher, options, &group).context(group.name.clone())?;
        let names = [group.name.clone()].into_iter().chain(std::iter::repeat(String::new()));
        names.zip(&outcomes).for_each(|(name, it)| table.row([name].into_iter().chain(it.row())));
        ratios.push((
            group.name,
            Vec::from_iter(outcomes.iter().filter_map(|it| Some(it.ratio()?.median))),
        ));
    }
    ensure!(!ratios.is_empty(), "no cell matches --only");
    println!(
        "\n## Matrix\n\n{versions}. Thousand exchanges per CPU-second, with every reply checked.\n\
         Medians of {} rounds of {} ms.\n{table}",
        options.rounds, options.millis,
    );
    ratios.retain(|(_, ratios)| !ratios.is_empty());
    let title =
        "Operations per CPU-second, as a ratio to the best peer. A dot is a cell of the matrix.";
    options.chart.iter().try_for_each(|file| Ok(std::fs::write(file, chart::draw(title, &ratios))?))
}

fn measure(launcher: &Launcher, options: &Options, group: &Group) -> Result<Vec<Outcome>> {
    let directory = tempfile::tempdir()?;
    let casting = Casting { launcher, group, directory: directory.path() };
    let mut contenders = vec![casting.ours()?];
    if let Some(node) = &options.against {
        let mut other = launcher.clone();
        (other.programs.node, other.port_offset) =
            (node.clone(), other.port_offset + OTHER_PORT_OFFSET);
        let contender = Casting { launcher: &other, ..casting }.ours()?;
        contenders.push(Contender { name: "other".into(), ..contender });
    } else {
        contenders.extend(casting.peers()?);
    }
    for contender in &contenders {
        contender.fill(group).with_context(|| format!("filling {}", contender.name))?;
    }
    eprintln!(
        "{}: ringcache has pids {:?}",
        group.name,
        Vec::from_iter(contenders[0].pids.iter().map(|it| it.as_raw()))
    );
    // A server may still be sorting or rehashing what it was filled with.
    await_idle(&Vec::from_iter(contenders.iter().flat_map(|it| it.pids.iter().copied())))?;
    let measure = |cell: &Cell| {
        let outcome = measure_cell(options, group, cell, &contenders).context(cell.name())?;
        eprintln!("  {}", outcome.row().join(" | "));
        Ok(outcome)
    };
    group.cells.iter().map(measure).collect()
}

/// The contenders take turns within each round, and each round begins with another.
fn measure_cell(
    options: &Options,
    group: &Group,
    cell: &Cell,
    contenders: &[Contender],
) -> Result<Outcome> {
    let mut runs = Vec::new();
    for contender in contenders {
        runs.extend(contender.connect_for(group, cell)?.map(|load| (contender, load, Vec::new())));
    }
    let (count, duration) = (runs.len(), Duration::from_millis(options.millis));
    for round in 0..options.rounds.get() {
        let draws = Draws::new(cell.draw, group.keys, round as u64);
        for turn in round..round + count {
            let (contender, load, rates) = &mut runs[turn % count];
            rates.push(contender.sample(load, &draws, duration).context(contender.name.clone())?);
        }
    }
    let (_, _, ours) = runs.remove(0);
    let limit =
        runs.pop_if(|(it, ..)| it.protocol == Protocol::Acknowledgement).map(|(.., rates)| rates);
    let peers = runs.into_iter().map(|(it, _, rates)| (it.name.clone(), rates)).collect();
    Ok(Outcome { cell: cell.name(), target: cell.target, ours, peers, limit })
}
