//! One of the systems that a group compares: a server, or several that work together.

use std::time::Duration;

use anyhow::Result;
use nix::unistd::Pid;

use super::case::{Cell, Draw, Group, Protocol, command_for};
use crate::load::item::{self, Item};
use crate::load::{Endpoint, Load, Shape};
use crate::server::{Kind, Server};
use crate::suite::sample::per_cpu_second;

/// Drawing by Zipf's law is too slow to do while the load runs.
const ZIPF_DRAWS: usize = 1 << 20;

pub struct Contender {
    pub name: String,
    pub protocol: Protocol,
    pub lanes: Vec<Lane>,
    /// The processes whose CPU time counts.
    pub pids: Vec<Pid>,
    pub servers: Vec<Server>,
}

/// Where some of the load goes.
pub struct Lane {
    pub endpoint: Endpoint,
    /// For each item, whether it goes here. Empty if all do.
    pub takes: Vec<bool>,
}

impl Lane {
    fn filter(&self, items: impl Iterator<Item = Item>) -> impl Iterator<Item = Item> {
        items.filter(|item| self.takes.get(item.0 as usize).is_none_or(|&takes| takes))
    }
}

impl Contender {
    /// The load goes to the first of the servers, and all their processes count.
    pub fn of(servers: Vec<Server>, protocol: Protocol) -> Self {
        let lanes = vec![Lane { endpoint: servers[0].address.into(), takes: Vec::new() }];
        // A peer may still have the child that synced its replica.
        let pids = servers.iter().flat_map(|Server { kind, process, .. }| match kind {
            Kind::Ringcache => process.family(),
            _ => vec![process.pid()],
        });
        let pids = pids.collect();
        Self { name: servers[0].kind.to_string(), protocol, lanes, pids, servers }
    }

    pub fn fill(&self, group: &Group) -> Result<()> {
        let Some(command) = command_for(&group.fill, self.protocol) else { return Ok(()) };
        let mut shape = Shape::bulk(command, group.value_bytes);
        shape.pipeline = shape.pipeline.min(((1 << 20) / group.value_bytes).max(1));
        let items = self.lanes.iter().map(|lane| lane.filter((0..group.keys).map(Item)));
        self.connect(shape)?.run(&mut Vec::from_iter(items), Duration::MAX, None).map(drop)
    }

    /// `None` if it cannot do the cell's work.
    pub fn connect_for(&self, group: &Group, cell: &Cell) -> Result<Option<Load>> {
        let (Cell { connections, pipeline, .. }, value_bytes) = (cell.clone(), group.value_bytes);
        let shape = |command| Shape { command, value_bytes, connections, pipeline };
        command_for(&cell.work, self.protocol).map(|it| self.connect(shape(it))).transpose()
    }

    pub fn sample(&self, load: &mut Load, draws: &Draws, duration: Duration) -> Result<f64> {
        let items = self.lanes.iter().map(|lane| lane.filter(draws.items()));
        per_cpu_second(&self.pids, load, &mut Vec::from_iter(items), duration)
    }

    fn connect(&self, shape: Shape) -> Result<Load> {
        Load::spread(&Vec::from_iter(self.lanes.iter().map(|lane| lane.endpoint.clone())), shape)
    }
}

/// The keys of one round, which are the same for every contender.
pub enum Draws {
    Uniform { keys: u32, seed: u64 },
    Listed(Vec<Item>),
}

impl Draws {
    pub fn new(draw: Draw, keys: u32, seed: u64) -> Self {
        match draw {
            Draw::Uniform => Self::Uniform { keys, seed },
            Draw::Fresh => Self::Uniform { keys: u32::MAX, seed },
            Draw::Zipf => Self::Listed(item::zipf(keys, seed).take(ZIPF_DRAWS).collect()),
        }
    }

    fn items(&self) -> Box<dyn Iterator<Item = Item> + '_> {
        match self {
            &Self::Uniform { keys, seed } => Box::new(item::uniform(keys, seed)),
            Self::Listed(items) => Box::new(items.iter().copied().cycle()),
        }
    }
}
