//! Pods and processes on virtual time, for the planner to look after.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use super::{candidate, status};
use crate::admin::Holding;
use crate::observation::{Observation, Observations};
use crate::{BootId, Epoch, Inputs, Spec, Topology};

const TICK_MS: u64 = 100;

pub struct World {
    pub inputs: Inputs,
    pub processes: Vec<Process>,
    pub observations: Observations,
    last_id: u16,
}

pub struct Process {
    pub name: String,
    pub boot: BootId,
    pub address: SocketAddr,
    pub holding: Holding,
    pub fault: Option<Fault>,
    epoch: Option<Epoch>,
    follows: Option<BootId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Frozen,
    CutFromControl,
    CutFromPeers,
}

impl World {
    pub fn new(spec: Spec) -> Self {
        let inputs = Inputs { spec, candidates: Vec::new() };
        let mut world =
            Self { inputs, processes: Vec::new(), observations: Observations::new(), last_id: 0 };
        world.heal();
        world
    }

    /// Ends every fault, and brings back every pod and process.
    pub fn heal(&mut self) {
        self.inputs.candidates.retain(|pod| !pod.departing);
        let pods = &self.inputs.candidates;
        self.processes.retain(|process| pods.iter().any(|pod| pod.admin == process.address));
        self.processes.iter_mut().for_each(|process| process.fault = None);
        for shard in 0..self.inputs.spec.shards {
            for ordinal in 0..=self.inputs.spec.replicas {
                self.start(shard, ordinal);
            }
        }
    }

    /// Makes the pod, at a new address, and the process in it, where they are missing.
    pub fn start(&mut self, shard: u16, ordinal: u16) {
        self.last_id += 1;
        let name = format!("{shard}-{ordinal}");
        let pods = &mut self.inputs.candidates;
        let address = match pods.iter().find(|pod| pod.name == name) {
            Some(pod) => pod.admin,
            None => pods.push_mut(candidate(&name, shard, self.last_id)).admin,
        };
        if self.processes.iter().all(|process| process.address != address) {
            self.processes.push(Process {
                name,
                boot: BootId(self.last_id.into()),
                address,
                holding: Holding::Nothing,
                fault: None,
                epoch: None,
                follows: None,
            });
        }
    }

    pub fn process(&self, boot: BootId) -> Option<&Process> {
        self.processes.iter().find(|process| process.boot == boot)
    }

    /// One round of pushes, replication and probes.
    pub fn tick(&mut self, topology: Option<&Topology>) {
        for process in self.processes.iter_mut().filter(|process| process.answers()) {
            topology.into_iter().for_each(|topology| process.adopt(topology));
        }
        for index in 0..self.processes.len() {
            let source = self.processes[index].follows.and_then(|boot| self.process(boot));
            let stream = source.filter(|source| source.reaches_peers()).map(|s| s.holding);
            self.processes[index].replicate(stream);
        }

        let members = topology.into_iter().flat_map(Topology::members).map(|member| member.admin);
        let pods = self.inputs.candidates.iter().map(|pod| pod.admin);
        let targets: HashSet<_> = members.chain(pods).collect();
        self.observations = targets.into_iter().map(|at| (at, self.probe(at))).collect();
    }

    fn probe(&self, address: SocketAddr) -> Observation {
        let process = self.processes.iter().find(|p| p.address == address && p.answers());
        match (process, self.observations.get(&address)) {
            (Some(Process { name, boot, epoch, holding, .. }), _) => Observation::Answered {
                status: status(name, *boot, *epoch, *holding),
                age: Duration::ZERO,
            },
            (None, Some(Observation::Unanswered(time))) => {
                Observation::Unanswered(*time + Duration::from_millis(TICK_MS))
            }
            (None, _) => Observation::Unanswered(Duration::ZERO),
        }
    }
}

impl Process {
    fn answers(&self) -> bool {
        matches!(self.fault, None | Some(Fault::CutFromPeers))
    }

    fn reaches_peers(&self) -> bool {
        matches!(self.fault, None | Some(Fault::CutFromControl))
    }

    fn adopt(&mut self, topology: &Topology) {
        self.epoch = Some(topology.epoch);
        let shard = topology.shards.iter().find(|s| s.members().any(|m| m.boot == self.boot));
        let primary = shard.map(|shard| shard.primary.boot);
        self.follows = primary.filter(|&primary| primary != self.boot);
        match (primary == Some(self.boot), self.holding) {
            (true, Holding::Original { .. }) => {}
            (true, _) => self.holding = Holding::Original { offset: 0 },
            (false, Holding::Original { .. }) => self.holding = Holding::Nothing,
            (false, _) => {}
        }
    }

    /// `stream` is what its primary holds, if that can be reached.
    fn replicate(&mut self, stream: Option<Holding>) {
        let link = self.follows.zip(stream).filter(|_| self.reaches_peers());
        match (&mut self.holding, link) {
            (Holding::Original { offset }, _) => *offset += 1,
            (holding, Some((primary, Holding::Original { offset }))) => {
                *holding = match *holding {
                    Holding::Partial { source }
                    | Holding::Whole { source, connected: true, .. }
                        if source == primary =>
                    {
                        Holding::Whole { source, offset, silent_ms: 0, connected: true }
                    }
                    _ => Holding::Partial { source: primary },
                }
            }
            (Holding::Whole { silent_ms, connected, .. }, _) => {
                (*silent_ms, *connected) = (*silent_ms + TICK_MS, false);
            }
            _ => {}
        }
    }
}
