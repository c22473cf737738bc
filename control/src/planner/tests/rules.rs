//! One case for each of the planner's rules.

use std::time::Duration;

use super::{candidate, cluster, status};
use crate::admin::Holding;
use crate::observation::{Observation, Observations};
use crate::planner::check::check;
use crate::planner::{Plan, Situation, Violation, plan};
use crate::{BootId, Candidate, Epoch, Inputs, Member, ShardId, Spec, Topology};

/// The boot id of `p`, the first primary.
const P: BootId = BootId(1);

struct Case {
    inputs: Inputs,
    topology: Option<Topology>,
    observations: Observations,
    last_id: u16,
}

fn whole(offset: u64, silent_ms: u64, connected: bool) -> Holding {
    Holding::Whole { source: P, offset, silent_ms, connected }
}

impl Case {
    /// New processes, as (name, shard, machine), and no topology.
    fn unformed(shards: u16, pods: &[(&str, u16, &str)]) -> Self {
        let inputs = Inputs { spec: Spec { shards, replicas: 2 }, candidates: Vec::new() };
        let mut case =
            Self { inputs, topology: None, observations: Observations::new(), last_id: 0 };
        for &(name, shard, machine) in pods {
            case.add(name, shard).pod(name).machine = Some(machine.into());
        }
        case
    }

    /// One shard, with primary `p` and replicas `r` and `s` in sync.
    fn healthy() -> Self {
        let mut case = Self::unformed(1, &[("p", 0, "a"), ("r", 0, "b"), ("s", 0, "c")]);
        case.settle().holds("p", Holding::Original { offset: 9 });
        case.holds("r", whole(9, 0, true)).holds("s", whole(9, 0, true)).settle();
        case
    }

    fn add(&mut self, name: &str, shard: u16) -> &mut Self {
        self.last_id += 1;
        self.inputs.candidates.push(candidate(name, shard, self.last_id));
        self.answer(name, BootId(self.last_id.into()), Holding::Nothing)
    }

    fn pod(&mut self, name: &str) -> &mut Candidate {
        self.inputs.candidates.iter_mut().find(|pod| pod.name == name).unwrap()
    }

    fn observe(&mut self, name: &str, observation: Observation) -> &mut Self {
        let address = self.pod(name).admin;
        self.observations.insert(address, observation);
        self
    }

    fn answer(&mut self, name: &str, boot: BootId, holding: Holding) -> &mut Self {
        let status = status(name, boot, None, holding);
        self.observe(name, Observation::Answered { status, age: Duration::ZERO })
    }

    fn member(&self, name: &str) -> Member {
        self.topology.as_ref().unwrap().members().find(|m| m.name == name).unwrap().clone()
    }

    fn holds(&mut self, name: &str, holding: Holding) -> &mut Self {
        self.answer(name, self.member(name).boot, holding)
    }

    /// Both replicas have been without the primary for this long.
    fn unheard(&mut self, ms: u64) -> &mut Self {
        self.holds("r", whole(9, ms, false)).holds("s", whole(9, ms, false))
    }

    fn silent(&mut self, name: &str, ms: u64) -> &mut Self {
        self.observe(name, Observation::Unanswered(Duration::from_millis(ms)))
    }

    fn restart(&mut self, name: &str) -> &mut Self {
        self.last_id += 1;
        self.answer(name, BootId(self.last_id.into()), Holding::Nothing)
    }

    fn delete(&mut self, name: &str) -> &mut Self {
        self.inputs.candidates.retain(|pod| pod.name != name);
        self
    }

    fn terminate(&mut self, name: &str) -> &mut Self {
        self.pod(name).departing = true;
        self
    }

    fn situation<T>(&self, read: impl FnOnce(&Situation) -> T) -> T {
        let Self { inputs, topology, observations, .. } = self;
        read(&Situation { cluster: &cluster(), inputs, topology: topology.as_ref(), observations })
    }

    fn plan(&self) -> Option<Plan> {
        self.situation(plan).unwrap()
    }

    fn settle(&mut self) -> &mut Self {
        if let Some(plan) = self.plan() {
            self.topology = Some(plan.topology);
        }
        assert_eq!(self.plan(), None, "planning again changed something");
        self
    }

    /// The first shard after planning: `r<1 s+ p` is primary `r`, which inherits from boot id 1,
    /// with replica `s` in sync and replica `p` not.
    fn outcome(&mut self) -> String {
        let shard = &self.settle().topology.as_ref().unwrap().shards[0];
        let mut text = shard.primary.name.clone();
        text.extend(shard.inherits.map(|boot| format!("<{boot}")));
        for replica in &shard.replicas {
            text += &format!(" {}{}", replica.member.name, if replica.in_sync { "+" } else { "" });
        }
        text
    }
}

type Row = (&'static str, fn(&mut Case) -> &mut Case, &'static str);

fn assert_outcomes(rows: &[Row]) {
    for (what, change, expected) in rows {
        assert_eq!(change(&mut Case::healthy()).outcome(), *expected, "{what}");
    }
}

const UNCHANGED: &str = "p r+ s+";
const PARTIAL: Holding = Holding::Partial { source: P };

#[test]
fn a_primary_stays_without_enough_evidence() {
    assert_outcomes(&[
        ("at rest", |c| c, UNCHANGED),
        ("a short pause", |c| c.silent("p", 900).unheard(900), UNCHANGED),
        ("only the prober is cut off", |c| c.silent("p", 60_000), UNCHANGED),
        ("only the replicas are cut off", |c| c.unheard(2000), UNCHANGED),
        (
            "one replica hears it",
            |c| c.silent("p", 2000).holds("r", whole(9, 2000, false)),
            UNCHANGED,
        ),
        ("nobody answers", |c| c.silent("p", 9000).silent("r", 9000).silent("s", 9000), UNCHANGED),
        (
            "a replica may yet answer",
            |c| c.silent("p", 1000).unheard(1000).silent("s", 200),
            UNCHANGED,
        ),
        ("terminating, but answering", |c| c.terminate("p"), UNCHANGED),
        ("running on beside its successor", |c| c.delete("p").add("p", 0), "p r+ s+ p"),
        ("its stream is still arriving", |c| c.restart("p"), "p r+ s+ p"),
    ]);
}

#[test]
fn the_copy_furthest_ahead_replaces_a_failed_primary() {
    assert_outcomes(&[
        ("silent to all", |c| c.silent("p", 1000).unheard(1000), "r<1 s"),
        ("restarted", |c| c.unheard(10).restart("p"), "r<1 s p"),
        ("its pod replaced", |c| c.unheard(10).silent("p", 0).delete("p").add("p", 0), "r<1 s p"),
        ("its pod deleted", |c| c.unheard(1000).silent("p", 1000).delete("p"), "r<1 s"),
        ("dead long before the first probe", |c| c.unheard(60_000).silent("p", 1000), "r<1 s"),
        ("s is ahead", |c| c.unheard(10).holds("s", whole(10, 10, false)).restart("p"), "s<1 r p"),
        ("r is half synced", |c| c.unheard(10).holds("r", PARTIAL).restart("p"), "s<1 r p"),
        ("r is terminating", |c| c.unheard(10).terminate("r").restart("p"), "s<1 r p"),
        ("r is unreachable", |c| c.unheard(10).silent("r", 1000).restart("p"), "s<1 r p"),
        (
            "the heir dies before any resync",
            |c| c.unheard(1000).silent("p", 1000).settle().restart("r"),
            "s<1 r",
        ),
    ]);
}

#[test]
fn nothing_less_replaces_a_copy_that_may_come_back() {
    assert_outcomes(&[
        ("empty replicas", |c| c.silent("p", 9000).restart("r").restart("s"), "p r s"),
        ("half a copy", |c| c.restart("p").silent("r", 9000).holds("s", PARTIAL), "p r+ s p"),
        ("copies out of date", |c| c.unheard(5000).settle().silent("p", 1000), "p r s"),
        (
            "one out of date, one unreachable",
            |c| c.holds("s", whole(1, 5000, false)).settle().restart("p").silent("r", 9000),
            "p r+ s p",
        ),
        (
            "the only copy is terminating",
            |c| c.unheard(10).terminate("r").restart("s").restart("p"),
            "p r+ p s",
        ),
    ]);
}

#[test]
fn a_shard_starts_again_with_what_is_left() {
    assert_outcomes(&[
        ("all restarted", |c| c.restart("p").restart("r").restart("s"), "p r s"),
        (
            "the copies were deleted",
            |c| c.restart("s").silent("r", 1000).delete("r").restart("p"),
            "p s",
        ),
        ("a copy out of date", |c| c.unheard(5000).settle().restart("p"), "r<1 s p"),
    ]);
    let mut case = Case::healthy();
    case.restart("p").restart("r").restart("s").settle();
    assert_ne!(case.member("p").boot, P);
}

#[test]
fn replicas_follow_the_candidates() {
    assert_outcomes(&[
        ("a new pod", |c| c.add("t", 0), "p r+ s+ t"),
        (
            "a new pod, synced",
            |c| c.add("t", 0).settle().holds("t", whole(9, 0, true)),
            "p r+ s+ t+",
        ),
        ("a terminating pod", |c| c.add("t", 0).terminate("t"), UNCHANGED),
        ("a pod of no shard", |c| c.add("t", 1), UNCHANGED),
        ("restarted", |c| c.restart("r"), "p s+ r"),
        ("syncing again", |c| c.holds("r", PARTIAL), "p r s+"),
        ("unreachable", |c| c.silent("r", 60_000), UNCHANGED),
        ("deleted", |c| c.silent("r", 1000).delete("r"), "p s+"),
        ("held in Terminating", |c| c.silent("r", 1000).terminate("r"), "p s+"),
        (
            "a deposed primary returns",
            |c| {
                c.silent("p", 1000).unheard(1000).settle().answer(
                    "p",
                    P,
                    Holding::Original { offset: 99 },
                )
            },
            "r<1 s p",
        ),
    ]);
}

#[test]
fn a_member_follows_its_client_address() {
    let mut case = Case::healthy();
    case.pod("p").client.host = "elsewhere".into();
    assert_eq!(case.settle().member("p").client.host, "elsewhere");
}

#[test]
fn nothing_is_planned_while_a_node_follows_a_later_epoch() {
    let mut case = Case::healthy();
    let status = status("p", P, Some(Epoch(99)), Holding::Nothing);
    case.restart("r").observe("p", Observation::Answered { status, age: Duration::ZERO });
    assert_eq!(case.plan(), None);
    case.topology = None;
    assert_eq!(case.plan(), None);
}

#[test]
fn a_cluster_forms_once_every_shard_has_a_node() {
    let mut case = Case::unformed(2, &[("a", 0, "x"), ("b", 1, "x"), ("c", 1, "y")]);
    assert_eq!(case.silent("a", 5000).plan(), None);
    assert_eq!(case.restart("a").silent("c", 100).plan(), None);
    assert!(case.silent("c", 1000).plan().is_some());
}

#[test]
fn first_primaries_are_spread_over_machines() {
    let pods =
        [("a", 0, "x"), ("b", 0, "y"), ("c", 1, "y"), ("d", 1, "z"), ("e", 2, "x"), ("f", 2, "y")];
    let shards = Case::unformed(3, &pods).plan().unwrap().topology.shards;
    assert_eq!(shards.iter().map(|shard| &shard.primary.name).collect::<Vec<_>>(), ["a", "d", "f"]);
}

#[test]
fn the_checker_refuses_unsafe_plans() {
    let promote = |case: &mut Case, inherits| {
        let mut next = case.topology.clone().unwrap();
        next.epoch.0 += 1;
        let shard = &mut next.shards[0];
        (shard.primary, shard.inherits) = (shard.replicas.remove(0).member, inherits);
        shard.replicas[0].in_sync = false;
        case.situation(|situation| check(situation, &next))
    };
    let failed = || {
        let mut case = Case::healthy();
        case.silent("p", 1000);
        case
    };
    use Violation::*;
    assert_eq!(promote(&mut failed(), Some(P)), Ok(()));
    assert_eq!(promote(&mut Case::healthy(), Some(P)), Err(StillAnswering("p".into())));
    assert_eq!(promote(failed().terminate("r"), Some(P)), Err(Ineligible("r".into())));
    assert_eq!(promote(failed().holds("r", PARTIAL), Some(P)), Err(NotWhole("r".into())));
    assert_eq!(promote(&mut failed(), None), Err(WipesCopy(ShardId(0))));

    let case = Case::healthy();
    assert_eq!(case.situation(|s| check(s, s.topology.unwrap())), Err(NotASuccessor));
}
