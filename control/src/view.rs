//! The state of a cluster, for people and for status fields.

use std::time::Duration;

use crate::admin::{Holding, NodeStatus};
use crate::observation::{Observation, Observations};
use crate::planner::{Fleet, Situation};
use crate::{
    BootId, Candidate, ClusterId, Epoch, Inputs, Member, Phase, Shard, ShardId, Spec, Standing,
    Topology,
};

/// Holds no times or offsets, so it does not change while the cluster is at rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// Of the stored topology. `None` until one is loaded or formed.
    pub epoch: Option<Epoch>,
    /// Indexed by [`ShardId`]. Empty while there is no topology.
    pub shards: Vec<ShardView>,
    /// One for each candidate, in their order.
    pub nodes: Vec<NodeView>,
    pub fleet: Fleet,
    /// The one that all this was worked out for.
    pub spec: Option<Spec>,
    /// Every node that answers follows `epoch`, every shard is serving, and each has the guards
    /// that the spec calls for.
    pub whole: bool,
    /// Whole, and with no change left to make.
    pub complete: bool,
    /// The topology has been looked for, and every address probed, at least once. Until then the
    /// rest says only that this loop is new, and is no reason to change a label or a status.
    pub informed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardView {
    pub primary: String,
    /// The primary answers, and knows that it is the primary.
    pub serving: bool,
    /// Those that answer, hold a whole copy and are connected to the primary.
    pub replicas_in_sync: usize,
    pub slots: usize,
    /// Of the primary's items and index, if it answers.
    pub data_bytes: Unwatched<Option<u64>>,
    /// The primary's limit, if it answers.
    pub memory_bytes: Option<u64>,
}

/// A figure that changes with the load. Views that differ only in these are equal.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Unwatched<T>(pub T);

impl<T> PartialEq for Unwatched<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub name: String,
    pub shard: ShardId,
    /// Of the process that answers there, or else of the member that last did.
    pub role: Option<Role>,
    pub reachable: bool,
    /// Of the topology that it follows, if it answers and has one.
    pub epoch: Option<Epoch>,
    /// The [digest](crate::tls::Identity::digest) of its certificates, if it answers.
    pub identity: Option<u64>,
    /// The topology counts on no process of this pod to serve, to stop serving or to hold a copy.
    /// Only then may the pod be deleted by force: the planner gives up a deleted pod's process.
    pub fenced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica { in_sync: bool },
}

impl View {
    pub fn new(
        inputs: &Inputs,
        topology: Option<&Topology>,
        observations: &Observations,
        informed: bool,
    ) -> Self {
        let epoch = topology.map(|topology| topology.epoch);
        let shards = topology.map_or(&[][..], |topology| &topology.shards);
        let is_fenced = |pod: &Candidate| {
            topology.is_some() && !shards.iter().any(|it| counts_on(it, &pod.name))
        };
        let cluster = &ClusterId(String::new());
        let fleet = Fleet::new(&Situation { cluster, inputs, topology, observations }, is_fenced);
        let is_as_specified = fleet.slots_to_move == 0
            && shards.len() == usize::from(inputs.spec.shards)
            && inputs.candidates.iter().all(|pod| {
                !pod.outdated
                    && pod.ordinal <= inputs.spec.replicas
                    && pod.shard.0 < inputs.spec.shards
            });
        let nodes = inputs.candidates.iter().map(|candidate| {
            let status = observations.get(&candidate.admin).and_then(Observation::status);
            let status = status.filter(|status| status.name == candidate.name);
            let role = shards.get(candidate.shard.index()).and_then(|shard| {
                let last_there = shard.members().find(|member| member.admin == candidate.admin);
                let boot = status.map(|status| status.boot);
                role_in(shard, boot.or(last_there.map(|member| member.boot))?)
            });
            NodeView {
                name: candidate.name.clone(),
                shard: candidate.shard,
                role,
                reachable: status.is_some(),
                epoch: status.and_then(|status| status.epoch),
                identity: status.map(|status| status.identity),
                fenced: is_fenced(candidate),
            }
        });
        let nodes = nodes.collect();
        let guarded = |shard: &Shard| shard.grantors().any(|(_, it)| it == Standing::Guard);
        let all_guarded = shards.len() == 1 || shards.iter().all(guarded);
        let out_of_sync = inputs.spec.failover_timeout.out_of_sync();
        let shares = topology.map(|it| it.ring.shares(shards.len())).unwrap_or_default();
        let shards = shards.iter().zip(shares);
        let shards: Vec<_> = shards
            .map(|(shard, slots)| shard_view(shard, slots, observations, out_of_sync))
            .collect();
        let mut statuses = observations.values().filter_map(Observation::status);
        let converged = epoch.is_some() && statuses.all(|status| status.epoch == epoch);
        let wanted = usize::from(inputs.spec.replicas);
        let whole = converged
            && topology.iter().flat_map(|it| &it.shards).all(|it| it.phase != Phase::Switching)
            && all_guarded
            && shards.iter().all(|shard| shard.serving && shard.replicas_in_sync >= wanted);
        let (spec, complete) = (Some(inputs.spec.clone()), whole && is_as_specified);
        Self { epoch, shards, nodes, fleet, spec, whole, complete, informed }
    }
}

fn counts_on(shard: &Shard, name: &str) -> bool {
    let needed = shard.grantors().filter(|&(_, standing)| standing != Standing::Asked);
    let mut members = needed.map(|(member, _)| member).chain([&shard.primary]);
    !matches!(shard.phase, Phase::Vacant | Phase::Lent) && members.any(|it| it.name == name)
}

fn role_in(shard: &Shard, boot: BootId) -> Option<Role> {
    if shard.primary.boot == boot {
        return shard.phase.has_primary().then_some(Role::Primary);
    }
    let replica = shard.replicas.iter().find(|replica| replica.member.boot == boot)?;
    Some(Role::Replica { in_sync: replica.in_sync() })
}

fn shard_view(
    shard: &Shard,
    slots: usize,
    observations: &Observations,
    out_of_sync: Duration,
) -> ShardView {
    let status = |member: &Member| {
        let status: &NodeStatus = observations.get(&member.admin)?.status()?;
        (status.boot == member.boot && !status.leases.released).then_some(status)
    };
    let holding = |member: &Member| status(member).map(|status| status.holding);
    let follows = |holding| match holding {
        Holding::Whole { source, silent_ms, connected: true, .. } => {
            source == shard.primary.boot && Duration::from_millis(silent_ms) < out_of_sync
        }
        _ => false,
    };
    let in_sync = shard.replicas.iter().filter(|replica| replica.in_sync());
    ShardView {
        primary: shard.primary.name.clone(),
        slots,
        data_bytes: Unwatched(status(&shard.primary).map(|status| status.change.data_bytes)),
        memory_bytes: status(&shard.primary).map(|status| status.change.memory_bytes),
        serving: match holding(&shard.primary) {
            Some(Holding::Original { .. }) => shard.phase.has_primary(),
            // The old primary serves until the new one does.
            held => held.is_some() && shard.phase == Phase::Switching,
        },
        replicas_in_sync: in_sync
            .filter(|replica| holding(&replica.member).is_some_and(follows))
            .count(),
    }
}
