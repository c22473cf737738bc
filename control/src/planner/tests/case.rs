//! A situation to plan for, built up step by step.

use std::time::Duration;

use super::{candidate, cluster, status};
use crate::admin::{Grantor, Holding, NodeStatus};
use crate::observation::{Observation, Observations};
use crate::planner::{Plan, Situation, plan};
use crate::{BootId, Candidate, Inputs, Member, Phase, Spec, Standing, Topology};

/// The boot id of `p`, the first primary.
pub const P: BootId = BootId(1);

pub struct Case {
    pub inputs: Inputs,
    pub topology: Option<Topology>,
    observations: Observations,
    last_id: u16,
}

pub fn whole(offset: u64, silent_ms: u64, connected: bool) -> Holding {
    Holding::Whole { source: P, offset, silent_ms, connected }
}

impl Case {
    /// New processes, as (name, shard, machine), and no topology.
    pub fn unformed(shards: u16, pods: &[(&str, u16, &str)]) -> Self {
        let inputs = Inputs::new(Spec::new(shards, 2), Vec::new());
        let mut case =
            Self { inputs, topology: None, observations: Observations::new(), last_id: 0 };
        for &(name, shard, machine) in pods {
            case.add(name, shard).pod(name).machine = Some(machine.into());
        }
        case
    }

    /// One shard, with primary `p` and replicas `r` and `s` in sync.
    pub fn healthy() -> Self {
        let mut case = Self::unformed(1, &[("p", 0, "a"), ("r", 0, "b"), ("s", 0, "c")]);
        case.settle().holds("p", Holding::Original { offset: 9 });
        case.holds("r", whole(9, 0, true)).holds("s", whole(9, 0, true)).settle();
        case
    }

    pub fn add(&mut self, name: &str, shard: u16) -> &mut Self {
        self.last_id += 1;
        self.inputs.candidates.push(candidate(name, shard, self.last_id));
        self.answer(name, BootId(self.last_id.into()), Holding::Nothing)
    }

    pub fn pod(&mut self, name: &str) -> &mut Candidate {
        self.inputs.candidates.iter_mut().find(|pod| pod.name == name).unwrap()
    }

    pub fn observe(&mut self, name: &str, observation: Observation) -> &mut Self {
        let address = self.pod(name).admin;
        self.observations.insert(address, observation);
        self
    }

    pub fn answer(&mut self, name: &str, boot: BootId, holding: Holding) -> &mut Self {
        let status = status(name, boot, None, holding);
        self.observe(name, Observation::Answered { status, age: Duration::ZERO })
    }

    pub fn member(&self, name: &str) -> Member {
        self.topology.as_ref().unwrap().members().find(|m| m.name == name).unwrap().clone()
    }

    pub fn holds(&mut self, name: &str, holding: Holding) -> &mut Self {
        self.answer(name, self.member(name).boot, holding)
    }

    /// Both replicas have been without the primary for this long.
    pub fn unheard(&mut self, ms: u64) -> &mut Self {
        self.holds("r", whole(9, ms, false)).holds("s", whole(9, ms, false))
    }

    pub fn silent(&mut self, name: &str, ms: u64) -> &mut Self {
        self.observe(name, Observation::Unanswered(Duration::from_millis(ms)))
    }

    pub fn restart(&mut self, name: &str) -> &mut Self {
        let boot = self.member(name).boot;
        self.restart_without_lock(name).edit(name, |status| status.leases.predecessors.push(boot))
    }

    pub fn restart_without_lock(&mut self, name: &str) -> &mut Self {
        self.last_id += 1;
        self.answer(name, BootId(self.last_id.into()), Holding::Nothing)
    }

    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut NodeStatus)) -> &mut Self {
        let address = self.pod(name).admin;
        match self.observations.get_mut(&address) {
            Some(Observation::Answered { status, .. }) => edit(status),
            _ => panic!("{name} does not answer"),
        }
        self
    }

    /// The primary `p` has asked this replica in vain for so long.
    pub fn awaits(&mut self, name: &str, awaited_ms: u64) -> &mut Self {
        let grantor = Grantor { boot: self.member(name).boot, leased: true, awaited_ms };
        self.edit("p", |status| status.leases.grantors.push(grantor))
    }

    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.inputs.candidates.retain(|pod| pod.name != name);
        self
    }

    pub fn terminate(&mut self, name: &str) -> &mut Self {
        self.pod(name).departing = true;
        self
    }

    pub fn situation<T>(&self, read: impl FnOnce(&Situation) -> T) -> T {
        let Self { inputs, topology, observations, .. } = self;
        let mut observations = observations.clone();
        for (seen, topology) in observations.values_mut().zip(topology.iter().cycle()) {
            if let Observation::Answered { status, .. } = seen {
                fill_in(status, topology);
            }
        }
        let observations = &observations;
        read(&Situation { cluster: &cluster(), inputs, topology: topology.as_ref(), observations })
    }

    pub fn plan(&self) -> Option<Plan> {
        self.situation(plan).unwrap()
    }

    pub fn settle(&mut self) -> &mut Self {
        // No change takes more steps than this.
        for _ in 0..3 {
            self.topology = self.plan().map(|plan| plan.topology).or(self.topology.take());
        }
        assert_eq!(self.plan(), None, "planning again changed something");
        self
    }

    /// The first shard after planning: `r<1 s+ p` is primary `r`, which inherits from boot id 1,
    /// with replica `s` a guard and replica `p` not. `?` marks one that is needed and no guard yet.
    pub fn outcome(&mut self) -> String {
        let shard = &self.settle().topology.as_ref().unwrap().shards[0];
        let mut text = shard.primary.name.clone();
        text.extend(shard.inherits.map(|boot| format!("<{boot}")));
        for replica in &shard.replicas {
            let mark = match replica.standing {
                Standing::Asked => "",
                Standing::Needed { .. } => "?",
                Standing::Guard => "+",
            };
            text += &format!(" {}{mark}", replica.member.name);
        }
        if shard.phase != Phase::Serving {
            text += &format!(" {:?}", shard.phase);
        }
        text
    }
}

/// Unless a case says otherwise, a node follows the topology, and its leases go as its stream does.
fn fill_in(status: &mut NodeStatus, topology: &Topology) {
    let shard = &topology.shards[0];
    status.epoch.get_or_insert(topology.epoch);
    let granting =
        |(member, _): (&Member, _)| Grantor { boot: member.boot, leased: true, awaited_ms: 0 };
    status.leases.grantors.extend(shard.grantors().map(granting));
    if let Holding::Whole { silent_ms, .. } = status.holding {
        status.leases.unheard_ms.push((shard.primary.boot, silent_ms));
    }
}
