//! The timed workload, which `speed` and `cluster` share.

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use hdrhistogram::Histogram;
use nix::unistd::Pid;

use crate::load::item::{self, Item, KEY_BYTES};
use crate::load::request::Command;
use crate::load::{Load, Shape};
use crate::report::grouped;
use crate::server::Server;
use crate::server::process::cpu_time;

const STANDARD_KEYS: NonZeroU32 = NonZeroU32::new(2_000_000).unwrap();
const STANDARD_VALUE_BYTES: usize = 64;
const STANDARD_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(50).unwrap();
/// Untimed, for new connections to grow their buffers and the server to win back the CPU's caches.
const WARM_UP: Duration = Duration::from_millis(150);

#[derive(Args)]
pub struct Workload {
    /// How many keys to preload and draw from
    #[arg(long, default_value_t = STANDARD_KEYS)]
    pub keys: NonZeroU32,
    /// Bytes in each value
    #[arg(long, default_value_t = STANDARD_VALUE_BYTES)]
    pub value_size: usize,
    #[arg(long, default_value_t = STANDARD_CONNECTIONS)]
    connections: NonZeroUsize,
    /// Requests in flight on each connection
    #[arg(long, value_delimiter = ',', default_value = "1,32")]
    pipelines: Vec<NonZeroUsize>,
    #[arg(long, value_delimiter = ',', default_value = "get,set", ignore_case = true)]
    commands: Vec<Command>,
    /// How many times to measure each cell
    #[arg(long, default_value = "5")]
    pub rounds: NonZeroUsize,
    /// How long to measure a cell in each round
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    pub seconds: Duration,
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub command: Command,
    pub pipeline: NonZeroUsize,
}

/// One cell, on one server, in one round.
pub struct Sample {
    pub operations: u64,
    pub elapsed: Duration,
    pub server_cpu: Duration,
}

impl Workload {
    /// Whether this is the workload for which the targets are stated.
    pub fn is_standard(&self) -> bool {
        (self.keys, self.value_size, self.connections)
            == (STANDARD_KEYS, STANDARD_VALUE_BYTES, STANDARD_CONNECTIONS)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let cells =
            |&pipeline| self.commands.iter().map(move |&command| Cell { command, pipeline });
        self.pipelines.iter().flat_map(cells)
    }

    pub fn preload(&self, server: &Server) -> Result<()> {
        Load::connect(server.address, Shape::bulk(Command::Set, self.value_size))?
            .sweep(0..self.keys.get())
            .with_context(|| format!("preloading {}", server.kind))?;
        Ok(())
    }

    /// Within a round, every server is sent the same sequence of keys.
    pub fn measure(
        &self,
        server: &Server,
        cell: Cell,
        round: usize,
        round_trips_ns: Option<&mut Histogram<u64>>,
    ) -> Result<Sample> {
        let context = || format!("{}, {cell}", server.kind);
        let items = item::uniform(self.keys.get(), round as u64);
        Sample::take(server, self.shape(cell), items, self.seconds, round_trips_ns)
            .with_context(context)
    }

    pub fn shape(&self, Cell { command, pipeline }: Cell) -> Shape {
        Shape { command, pipeline, value_bytes: self.value_size, connections: self.connections }
    }
}

impl Sample {
    pub fn take(
        server: &Server,
        shape: Shape,
        items: impl Iterator<Item = Item>,
        duration: Duration,
        round_trips_ns: Option<&mut Histogram<u64>>,
    ) -> Result<Self> {
        let load = Load::connect(server.address, shape)?;
        Self::of(&server.process.family(), load, items, duration, round_trips_ns)
    }

    /// Counts the CPU time of just these processes.
    pub fn of(
        pids: &[Pid],
        mut load: Load,
        mut items: impl Iterator<Item = Item>,
        duration: Duration,
        round_trips_ns: Option<&mut Histogram<u64>>,
    ) -> Result<Self> {
        load.run(&mut items, WARM_UP.min(duration), None)?;

        // Nothing is in flight at either reading, so the time is that of the replies counted.
        let (cpu_before, start) = (cpu_time(pids)?, Instant::now());
        let operations = load.run(&mut items, duration, round_trips_ns)?;
        let (elapsed, cpu_after) = (start.elapsed(), cpu_time(pids)?);
        Ok(Self { operations, elapsed, server_cpu: cpu_after - cpu_before })
    }

    pub fn per_cpu_second(&self) -> f64 {
        self.operations as f64 / self.server_cpu.as_secs_f64()
    }

    pub fn per_second(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    /// 1 is one core, never idle.
    pub fn utilisation(&self) -> f64 {
        self.server_cpu.div_duration_f64(self.elapsed)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { value_size, connections, rounds, seconds, .. } = self;
        write!(
            f,
            "Loopback TCP, {connections} connections, {} keys of {KEY_BYTES} B drawn uniformly,\n\
             incompressible values of {value_size} B, a TTL on each, every reply checked.\n\
             Median (lowest–highest) over rounds: {rounds} of {seconds:?}.",
            grouped(self.keys.get().into()),
        )
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, pipeline {}", self.command, self.pipeline)
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (rate, busy) = (grouped(self.per_cpu_second()), self.utilisation() * 100.0);
        write!(f, "{rate} per CPU-second, {busy:.0}% busy")
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(duration >= Duration::from_millis(1), "must be at least 0.001");
    Ok(duration)
}
