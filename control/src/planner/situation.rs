//! What the planner knows, and what that says about each process.

use std::time::Duration;

use crate::admin::{Holding, NodeStatus};
use crate::observation::{Observation, Observations};
use crate::{Candidate, ClusterId, Evidence, Inputs, Member, ShardId, Topology, timing};

pub struct Situation<'a> {
    pub cluster: &'a ClusterId,
    pub inputs: &'a Inputs,
    /// The stored one.
    pub topology: Option<&'a Topology>,
    pub observations: &'a Observations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Answering(Holding),
    /// It will be known within [`timing::FAILURE`].
    Unsure,
    /// It does not answer, but its pod is there, so it may come back with its keys.
    Silent(Duration),
    Gone(Evidence),
}

impl Situation<'_> {
    /// A node follows a later topology than the one given, so any plan would be out of date.
    pub(super) fn a_node_is_ahead(&self) -> bool {
        let epoch = self.topology.map(|topology| topology.epoch);
        self.observations.values().filter_map(Observation::status).any(|node| node.epoch > epoch)
    }

    pub(super) fn health(&self, member: &Member) -> Health {
        match self.observations.get(&member.admin) {
            Some(Observation::Answered { status, .. }) if status.boot != member.boot => {
                Health::Gone(Evidence::Succeeded)
            }
            Some(Observation::Answered { status, age }) if *age <= timing::ANSWER_LIFETIME => {
                Health::Answering(status.holding)
            }
            Some(Observation::Answered { .. }) | None => Health::Unsure,
            // Only now does a successor count: a deleted pod's process can run on beside it.
            Some(&Observation::Unanswered(unanswered)) => {
                match self.candidate(&member.name).and_then(|pod| self.process_at(pod)) {
                    Some(process) if process.boot != member.boot => {
                        Health::Gone(Evidence::Succeeded)
                    }
                    Some(_moved) => Health::Unsure,
                    None if unanswered < timing::FAILURE => Health::Unsure,
                    None if self.is_staying(member) => Health::Silent(unanswered),
                    None => Health::Gone(Evidence::Departed { unanswered }),
                }
            }
        }
    }

    /// Its pod is neither terminating, deleted nor replaced.
    pub(super) fn is_staying(&self, member: &Member) -> bool {
        self.candidate(&member.name).is_some_and(|pod| pod.admin == member.admin && !pod.departing)
    }

    pub(super) fn candidate(&self, name: &str) -> Option<&Candidate> {
        self.inputs.candidates.iter().find(|candidate| candidate.name == name)
    }

    /// The candidates of a shard that may be given a role.
    pub(super) fn staying_in(&self, shard: ShardId) -> impl Iterator<Item = &Candidate> {
        self.inputs.candidates.iter().filter(move |pod| pod.shard == shard && !pod.departing)
    }

    /// The process that is answering for a candidate.
    pub(super) fn process_at(&self, candidate: &Candidate) -> Option<Member> {
        let Observation::Answered { status, age } = self.observations.get(&candidate.admin)? else {
            return None;
        };
        let NodeStatus { name, boot, .. } = status;
        // Addresses are reused, so the list of candidates can be wrong about who is there.
        (*name == candidate.name && *age <= timing::ANSWER_LIFETIME).then(|| Member {
            name: name.clone(),
            boot: *boot,
            admin: candidate.admin,
            peer: candidate.peer,
            client: candidate.client.clone(),
        })
    }

    pub(super) fn machine_of(&self, member: &Member) -> Option<&str> {
        self.candidate(&member.name)?.machine.as_deref()
    }

    /// How many of `others` are known to share a machine with `member`.
    pub(super) fn neighbours<'m>(
        &self,
        member: &Member,
        others: impl IntoIterator<Item = &'m Member>,
    ) -> usize {
        let Some(machine) = self.machine_of(member) else { return 0 };
        others.into_iter().filter(|other| self.machine_of(other) == Some(machine)).count()
    }
}
