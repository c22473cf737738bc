//! Latency at a steady rate, in an open loop, on a cluster that is already running.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use hdrhistogram::Histogram;

use crate::load::request::Command;
use crate::load::{Endpoint, Load, Shape, item, paced};
use crate::report::{Table, grouped, milliseconds, verdict};

const VALUE_BYTES: usize = 224;
const CONNECTIONS: [(Command, usize); 2] = [(Command::Get, 45), (Command::Set, 5)];
const LONGEST_PIPELINE: usize = 256;
const TARGET: Duration = Duration::from_millis(10);

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// A plain port. Keys named key:… are overwritten there
    address: SocketAddr,
    #[arg(long, env = "RINGCACHE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Requests a second
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    #[arg(long, default_value_t = 1_000_000)]
    keys: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let &Options { address, ref password, rate, seconds, keys } = options;
    let endpoint = Endpoint { address, password: password.clone(), tls: None };
    Load::connect(endpoint.clone(), Shape::bulk(Command::Set, VALUE_BYTES))?.sweep(0..keys)?;
    let loads = CONNECTIONS.into_iter().map(|(command, connections)| {
        let shape =
            Shape { command, value_bytes: VALUE_BYTES, connections, pipeline: LONGEST_PIPELINE };
        Load::connect(endpoint.clone(), shape)
    });
    let (loads, mut latencies) = (loads.collect::<Result<_>>()?, Histogram::new(3)?);
    paced::run(loads, item::uniform(keys, 0), rate, Duration::from_secs(seconds), &mut latencies)?;

    let at = |quantile| Duration::from_nanos(latencies.value_at_quantile(quantile));
    let mut table = Table::new(["requests", "p50", "p99", "p99.9", "longest", "target"]);
    let figures = [0.5, 0.99, 0.999, 1.0].map(at).map(milliseconds);
    let target = verdict("p99 under 10 ms", at(0.99) < TARGET);
    table.row([grouped(latencies.len() as f64)].into_iter().chain(figures).chain([target]));
    println!(
        "\n## Steady load\n\n{} requests a second for {seconds} s, a tenth of them writes, on {} keys with\n\
         values of {VALUE_BYTES} B. Latency counts from when a request fell due.\n{table}",
        grouped(rate.into()),
        grouped(keys.into()),
    );
    Ok(())
}
