//! Operations per CPU-second of one server on one core.
//!
//! A machine's speed drifts, so the servers take turns within each round, and a ratio only ever
//! compares figures from the same round.

use anyhow::Result;
use clap::Parser;

use super::workload::{Cell, Sample, Workload};
use crate::load::request::Command;
use crate::report::{BLANK, Spread, Table, grouped, percent, verdict};
use crate::server::{Kind, Launcher, Server, Setup};

/// For each pipeline that has one, the ratio to the better peer that the node is to reach.
const TARGETS: [(usize, f64); 2] = [(1, 1.15), (32, 2.0)];

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "ringcache,valkey,redis,limit")]
    servers: Vec<Kind>,
    #[command(flatten)]
    workload: Workload,
}

struct Row {
    cell: Cell,
    /// For each server, a sample per round; none where the server cannot run the cell.
    samples: Vec<(Kind, Vec<Sample>)>,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let Options { servers: kinds, workload } = options;
    let versions = launcher.programs.versions(kinds)?;
    let servers: Vec<_> =
        kinds.iter().map(|&kind| start(launcher, kind, workload)).collect::<Result<_>>()?;
    let rows = measure(&servers, workload)?;

    println!("\n## Speed\n\n{versions}. The server has one core and the load another.\n{workload}");
    let table = by_server("thousand ops per server CPU-second", kinds, &rows, |samples| {
        per_cpu_second(samples).show(|rate| grouped(rate / 1e3))
    });
    println!("{table}");
    let table = by_server("server's CPU use, at thousand ops/s", kinds, &rows, |samples| {
        let busy = Spread::of(samples.iter().map(Sample::utilisation)).median;
        let rate = Spread::of(samples.iter().map(Sample::per_second)).median;
        format!("{} at {}", percent(busy), grouped(rate / 1e3))
    });
    println!("{table}");
    if kinds.contains(&Kind::Ringcache) && kinds.iter().any(|kind| kind.is_peer()) {
        let both_peers = kinds.contains(&Kind::Valkey) && kinds.contains(&Kind::Redis);
        println!("{}", ratios(&rows, both_peers && workload.is_standard()));
    }
    Ok(())
}

fn start(launcher: &Launcher, kind: Kind, workload: &Workload) -> Result<Server> {
    let server = launcher.start(kind, Setup::Speed { value_bytes: workload.value_size })?;
    workload.preload(&server)?;
    eprintln!("{kind}: pid {}, {}, preloaded", server.process.pid(), server.address);
    Ok(server)
}

fn measure(servers: &[Server], workload: &Workload) -> Result<Vec<Row>> {
    let no_samples = || servers.iter().map(|server| (server.kind, Vec::new())).collect();
    let mut rows: Vec<_> =
        workload.cells().map(|cell| Row { cell, samples: no_samples() }).collect();
    for round in 0..workload.rounds.get() {
        for Row { cell, samples } in &mut rows {
            for turn in 0..servers.len() {
                let index = (round + turn) % servers.len();
                let server = &servers[index];
                if server.kind == Kind::Limit && cell.command != Command::Set {
                    continue;
                }
                let sample = workload.measure(server, *cell, round, None)?;
                eprintln!("round {}, {cell}, {}: {sample}", round + 1, server.kind);
                samples[index].1.push(sample);
            }
        }
    }
    Ok(rows)
}

fn by_server(title: &str, kinds: &[Kind], rows: &[Row], show: fn(&[Sample]) -> String) -> Table {
    let mut table = Table::new([title.into()].into_iter().chain(kinds.iter().map(Kind::to_string)));
    for row in rows {
        let figures = row.samples.iter().map(|(_, samples)| match samples[..] {
            [] => BLANK.into(),
            _ => show(samples),
        });
        table.row([row.cell.to_string()].into_iter().chain(figures));
    }
    table
}

fn ratios(rows: &[Row], targets_apply: bool) -> Table {
    let mut table = Table::new(["ringcache", "better peer", "ratio, round by round", "target"]);
    for row in rows {
        let Some((peer, ratio)) = row.ratio_to_better_peer() else { continue };
        let target = match TARGETS.iter().find(|target| target.0 == row.cell.pipeline.get()) {
            Some(&(_, least)) if targets_apply => {
                verdict(&format!("{least}x"), ratio.median >= least)
            }
            _ => BLANK.into(),
        };
        let ratio = ratio.show(|ratio| format!("{ratio:.2}x"));
        table.row([row.cell.to_string(), peer.to_string(), ratio, target]);
    }
    table
}

impl Row {
    fn ratio_to_better_peer(&self) -> Option<(Kind, Spread)> {
        let (_, ours) = self.samples.iter().find(|(kind, _)| *kind == Kind::Ringcache)?;
        let peers = self.samples.iter().filter(|(kind, _)| kind.is_peer());
        let (peer, theirs) = peers.max_by(|(_, a), (_, b)| {
            per_cpu_second(a).median.total_cmp(&per_cpu_second(b).median)
        })?;
        let rounds = ours.iter().zip(theirs);
        let ratios = rounds.map(|(ours, theirs)| ours.per_cpu_second() / theirs.per_cpu_second());
        Some((*peer, Spread::of(ratios)))
    }
}

fn per_cpu_second(samples: &[Sample]) -> Spread {
    Spread::of(samples.iter().map(Sample::per_cpu_second))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn rounds(operations: [u64; 3]) -> Vec<Sample> {
        let second = Duration::from_secs(1);
        operations
            .map(|operations| Sample { operations, elapsed: second, server_cpu: second })
            .into()
    }

    #[test]
    fn the_target_is_judged_against_the_better_peer_and_not_the_limit() {
        let row = Row {
            cell: Cell { command: Command::Set, pipeline: 32.try_into().unwrap() },
            samples: vec![
                (Kind::Ringcache, rounds([300, 380, 500])),
                (Kind::Valkey, rounds([100, 100, 900])),
                (Kind::Redis, rounds([200, 200, 200])),
                (Kind::Limit, rounds([999, 999, 999])),
            ],
        };
        let table = ratios(&[row], true).to_string();
        assert!(
            table.ends_with("| Redis       | 1.90x (1.50x–2.50x)   | 2x: **missed** |"),
            "{table}"
        );
    }
}
