//! What the planner knows, and what that says about each process.

use std::time::Duration;

use crate::admin::{Holding, NodeStatus};
use crate::observation::{Observation, Observations};
use crate::{Candidate, ClusterId, Epoch, Evidence, FailoverTimeout, Inputs};
use crate::{Member, Phase, Shard, ShardId, Topology};

pub struct Situation<'a> {
    pub cluster: &'a ClusterId,
    pub inputs: &'a Inputs,
    /// The stored one.
    pub topology: Option<&'a Topology>,
    pub observations: &'a Observations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health<'a> {
    Answering(&'a NodeStatus),
    /// It will be known within [`FailoverTimeout::silence`].
    Unsure,
    /// It does not answer, but may be running, and may come back with its keys.
    Silent(Duration),
    Gone(Evidence),
}

/// What is to become of a process, from the best for a primary to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outlook {
    Stays,
    /// Its shard is to have fewer pods.
    Surplus,
    Outdated,
    Departs,
}

impl Situation<'_> {
    /// The one that the nodes go by.
    pub(super) fn timeout(&self) -> FailoverTimeout {
        self.topology.map_or(self.inputs.spec.failover_timeout, |stored| stored.failover_timeout)
    }

    /// Of the topology that is being planned.
    pub(super) fn next_epoch(&self) -> Epoch {
        Epoch(self.topology.map_or(0, |stored| stored.epoch.0).saturating_add(1))
    }

    /// A node follows a later topology than the one given, so any plan would be out of date.
    pub(super) fn a_node_is_ahead(&self) -> bool {
        let epoch = self.topology.map(|topology| topology.epoch);
        self.observations.values().filter_map(Observation::status).any(|node| node.epoch > epoch)
    }

    /// The node has acted on the stored topology.
    pub(super) fn is_current(&self, status: &NodeStatus) -> bool {
        status.epoch == self.topology.map(|topology| topology.epoch)
    }

    pub(super) fn health(&self, member: &Member) -> Health<'_> {
        let seen = self.observations.get(&member.admin);
        match seen.and_then(Observation::status).filter(|status| status.boot == member.boot) {
            Some(status) if status.leases.released => return Health::Gone(Evidence::Released),
            Some(status) if seen.is_some_and(|seen| self.is_fresh(seen)) => {
                return Health::Answering(status);
            }
            _ => {}
        }
        let mut statuses = self.observations.values().filter_map(Observation::status);
        if statuses.any(|status| status.leases.predecessors.contains(&member.boot)) {
            return Health::Gone(Evidence::Succeeded);
        }
        if self.inputs.exited.contains(&member.boot) {
            return Health::Gone(Evidence::Exited);
        }
        match self.unanswered(member) {
            Some(unanswered) if self.is_abandoned(member) => {
                Health::Gone(Evidence::Abandoned { unanswered })
            }
            Some(unanswered) if unanswered >= self.timeout().silence() => {
                Health::Silent(unanswered)
            }
            _ => Health::Unsure,
        }
    }

    /// Its primary answers, and every earlier one has stopped.
    pub(super) fn is_serving(&self, shard: &Shard) -> bool {
        shard.phase == Phase::Serving && self.answer_of(&shard.primary).is_some()
    }

    pub(super) fn answer_of(&self, member: &Member) -> Option<&NodeStatus> {
        match self.health(member) {
            Health::Answering(status) => Some(status),
            _ => None,
        }
    }

    /// For how long the process is known not to have answered.
    pub(super) fn unanswered(&self, member: &Member) -> Option<Duration> {
        let unanswered = match self.observations.get(&member.admin)? {
            Observation::Unanswered(time) => *time,
            Observation::Answered { status, .. } if status.boot == member.boot => return None,
            Observation::Answered { status, .. } => Duration::from_millis(status.leases.uptime_ms),
        };
        let in_its_pod = self.candidate(&member.name).and_then(|pod| self.process_at(pod));
        // If it answers there, it has only moved to another address.
        in_its_pod.is_none_or(|process| process.boot != member.boot).then_some(unanswered)
    }

    /// Its pod is no more, and it has long been silent. That proves nothing, but no proof can come.
    fn is_abandoned(&self, member: &Member) -> bool {
        let has_pod = self.pod_of(member).is_some_and(|pod| {
            let answer = self.observations.get(&pod.admin).and_then(Observation::status);
            answer.is_none_or(|status| status.name != member.name || status.stands_for(member.boot))
        });
        !has_pod && self.unanswered(member) >= Some(self.timeout().patience())
    }

    /// The answer of the process, or of the successor that grants in its place.
    pub(super) fn grantor_for(&self, member: &Member) -> Option<&NodeStatus> {
        let pod = self.candidate(&member.name).map(|pod| pod.admin);
        let seen =
            [member.admin].into_iter().chain(pod).filter_map(|at| self.observations.get(&at));
        let mut answers = seen.filter(|seen| self.is_fresh(seen)).filter_map(Observation::status);
        answers.find(|status| status.stands_for(member.boot))
    }

    /// No primary that the stored topology has deposed holds a lease from it, or ever will.
    pub(super) fn has_withdrawn_grants(&self, guard: &Member) -> bool {
        match self.grantor_for(guard) {
            Some(status) => self.is_current(status) && !status.leases.owes,
            // Its exit is not enough, since a successor may be granting out of our sight.
            None => self.is_abandoned(guard),
        }
    }

    fn is_fresh(&self, seen: &Observation) -> bool {
        matches!(seen, Observation::Answered { age, .. } if *age <= self.timeout().answer_lifetime())
    }

    /// Its pod is neither terminating, deleted nor replaced.
    pub(super) fn is_staying(&self, member: &Member) -> bool {
        self.pod_of(member).is_some() && self.outlook(member) != Outlook::Departs
    }

    /// A missing pod says nothing here: this loop's list may be behind that of the one that saw it.
    pub(super) fn outlook(&self, member: &Member) -> Outlook {
        let status = self.observations.get(&member.admin).and_then(Observation::status);
        match self.pod_of(member) {
            _ if status.is_some_and(|it| it.boot == member.boot && it.change.leaving) => {
                Outlook::Departs
            }
            Some(pod) if pod.departing => Outlook::Departs,
            Some(pod) if pod.outdated => Outlook::Outdated,
            Some(pod) if pod.ordinal > self.inputs.spec.replicas => Outlook::Surplus,
            _ => Outlook::Stays,
        }
    }

    pub(super) fn pod_of(&self, member: &Member) -> Option<&Candidate> {
        self.candidate(&member.name).filter(|pod| pod.admin == member.admin)
    }

    /// The answer of a primary that has taken over, and acts on the stored topology.
    pub(super) fn settled_primary(&self, shard: &Shard) -> Option<&NodeStatus> {
        let status = self.answer_of(&shard.primary).filter(|status| self.is_current(status));
        status.filter(|_| shard.phase == Phase::Serving)
    }

    /// Clients can be sent to it.
    pub(super) fn is_warm(&self, status: &NodeStatus) -> bool {
        Duration::from_millis(status.leases.uptime_ms) >= self.inputs.spec.warm_up
    }

    /// The guards that are following the primary now, each with its offset.
    pub(super) fn followers<'s>(
        &self,
        shard: &'s Shard,
    ) -> impl Iterator<Item = (&'s Member, u64)> {
        shard.replicas.iter().filter(|it| it.in_sync()).filter_map(|replica| {
            match self.answer_of(&replica.member)?.holding {
                Holding::Whole { source, offset, silent_ms, connected: true }
                    if source == shard.primary.boot
                        && Duration::from_millis(silent_ms) < self.timeout().silence() =>
                {
                    Some((&replica.member, offset))
                }
                _ => None,
            }
        })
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
        let seen = self.observations.get(&candidate.admin).filter(|seen| self.is_fresh(seen))?;
        let NodeStatus { name, boot, leases, change, .. } = seen.status()?;
        let has_ended = leases.released || change.leaving || self.inputs.exited.contains(boot);
        // Addresses are reused, so the list of candidates can be wrong about who is there.
        (*name == candidate.name && !has_ended).then(|| Member {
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
    pub(super) fn sharing_machine<'m>(
        &self,
        member: &Member,
        others: impl IntoIterator<Item = &'m Member>,
    ) -> usize {
        let Some(machine) = self.machine_of(member) else { return 0 };
        others.into_iter().filter(|other| self.machine_of(other) == Some(machine)).count()
    }
}
