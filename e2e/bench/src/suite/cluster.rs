//! The default local cluster through its plain port, so with forwarding and replication.

use anyhow::Result;
use clap::Parser;
use hdrhistogram::Histogram;

use super::workload::{Cell, Sample, Workload};
use crate::report::{Spread, Table, grouped, percent};
use crate::server::{Kind, Launcher};

const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Added to the cluster's ports, to keep clear of anything else on this machine
    #[arg(long, default_value_t = 14_000)]
    port_offset: u16,
    #[command(flatten)]
    workload: Workload,
}

struct Row {
    cell: Cell,
    samples: Vec<Sample>,
    round_trips_ns: Histogram<u64>,
}

pub fn run(launcher: &Launcher, options: &Options) -> Result<()> {
    let Options { port_offset, workload } = options;
    let version = launcher.programs.versions(&[Kind::Ringcache])?;
    let cluster = launcher.start_cluster(*port_offset, launcher.cores.all(), &[])?;
    workload.preload(&cluster)?;
    let pids: Vec<_> = cluster.process.family().iter().map(ToString::to_string).collect();
    eprintln!("ringcache: pids {}, {}, preloaded", pids.join(","), cluster.address);

    let empty = Histogram::new(SIGNIFICANT_DIGITS)?;
    let new_row = |cell| Row { cell, samples: Vec::new(), round_trips_ns: empty.clone() };
    let mut rows: Vec<_> = workload.cells().map(new_row).collect();
    for round in 0..workload.rounds.get() {
        for Row { cell, samples, round_trips_ns } in &mut rows {
            let sample = workload.measure(&cluster, *cell, round, Some(round_trips_ns))?;
            eprintln!("round {}, {cell}: {sample}", round + 1);
            samples.push(sample);
        }
    }

    println!(
        "\n## Cluster\n\n{version}. `cache-node local` through its first node's plain port, counting the CPU\n\
         of its {} processes. Cores: {} for them, 1 for the load.\n{workload}\n\
         A round trip is that of a whole pipeline, in a closed loop, so it includes queueing.\n{}",
        pids.len(),
        launcher.cores.all().len(),
        table(&rows),
    );
    Ok(())
}

fn table(rows: &[Row]) -> Table {
    let mut table = Table::new([
        "requests",
        "thousand ops/s",
        "thousand ops per CPU-second",
        "CPU use",
        "p50 round trip",
        "p99",
    ]);
    for Row { cell, samples, round_trips_ns } in rows {
        let spread = |figure: fn(&Sample) -> f64| Spread::of(samples.iter().map(figure));
        let thousands = |rate| grouped(rate / 1e3);
        let round_trip =
            |quantile| format!("{:.2} ms", round_trips_ns.value_at_quantile(quantile) as f64 / 1e6);
        table.row([
            cell.to_string(),
            spread(Sample::per_second).show(thousands),
            spread(Sample::per_cpu_second).show(thousands),
            percent(spread(Sample::utilisation).median),
            round_trip(0.5),
            round_trip(0.99),
        ]);
    }
    table
}
