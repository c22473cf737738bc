//! What the matrix is made of.

use super::stage::Stage;
use crate::load::request::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Resp,
    Memcached,
    Http,
    /// Of the loop that only answers.
    Acknowledgement,
}

/// One piece of work, in each protocol that can ask for it. The node gets the first.
pub type Work = Vec<(Protocol, Command)>;

/// Cells that share their servers, which are filled once.
pub struct Group {
    pub name: String,
    pub stage: Stage,
    pub value_bytes: usize,
    /// Or the members of the one large collection.
    pub keys: u32,
    /// Is done once for each key.
    pub fill: Work,
    pub cells: Vec<Cell>,
}

#[derive(Clone)]
pub struct Cell {
    pub requests: &'static str,
    pub work: Work,
    pub pipeline: usize,
    pub connections: usize,
    pub draw: Draw,
    /// The ratio to the best peer that the node is to reach.
    pub target: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Draw {
    Uniform,
    Zipf,
    /// Keys that no server has.
    Fresh,
}

impl Cell {
    const PIPELINE: usize = 32;
    const CONNECTIONS: usize = 50;

    pub fn new(requests: &'static str, work: Work) -> Self {
        let (pipeline, connections) = (Self::PIPELINE, Self::CONNECTIONS);
        Self { requests, work, pipeline, connections, draw: Draw::Uniform, target: 1.0 }
    }

    /// It names only what is not as usual.
    pub fn name(&self) -> String {
        let Self { requests, pipeline, connections, draw, .. } = *self;
        let differences = [
            (pipeline == 1, "no pipeline".into()),
            (pipeline != 1 && pipeline != Self::PIPELINE, format!("pipeline {pipeline}")),
            (connections == 1, "1 connection".into()),
            (
                connections != 1 && connections != Self::CONNECTIONS,
                format!("{connections} connections"),
            ),
            (draw == Draw::Zipf, "Zipf".into()),
        ];
        let differences = differences.into_iter().filter(|(differs, _)| *differs);
        differences.fold(requests.into(), |name, (_, difference)| name + ", " + &difference)
    }
}

pub fn command_for(work: &Work, protocol: Protocol) -> Option<Command> {
    work.iter().find(|(its, _)| *its == protocol).map(|&(_, command)| command)
}

pub fn size_name(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}
