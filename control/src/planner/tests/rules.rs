//! One case for each of the planner's rules.

use std::time::Duration;

use super::case::{Case, P, whole};
use super::status;
use crate::admin::Holding;
use crate::observation::Observation;
use crate::planner::Violation;
use crate::planner::check::check;
use crate::{Epoch, Phase, ShardId, Standing};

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
        ("a short pause", |c| c.silent("p", 600).unheard(600), UNCHANGED),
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
        ("running on beside its successor", |c| c.delete("p").add("p", 0), "p r+ s+ p"),
        ("its pod replaced", |c| c.unheard(10).silent("p", 0).delete("p").add("p", 0), "p r+ s+ p"),
        (
            "another process has its address",
            |c| c.unheard(10).restart_without_lock("p"),
            "p r+ s+ p",
        ),
        ("its pod deleted, but a guard hears it", |c| c.silent("p", 9000).delete("p"), UNCHANGED),
        ("its stream is still arriving", |c| c.restart("p"), "p r+ s+ p"),
    ]);
}

#[test]
fn the_copy_furthest_ahead_replaces_a_failed_primary() {
    assert_outcomes(&[
        ("silent to all", |c| c.silent("p", 1000).unheard(1000), "r<1 s+ TakingOver"),
        ("restarted", |c| c.unheard(10).restart("p"), "r<1 s+ p"),
        ("it released", |c| c.edit("p", |it| it.leases.released = true), "r<1 s+"),
        (
            "the kubelet saw it exit",
            |c| {
                c.inputs.exited.push(P);
                c.unheard(10).silent("p", 0)
            },
            "r<1 s+",
        ),
        ("its pod deleted", |c| c.unheard(1000).silent("p", 1000).delete("p"), "r<1 s+ TakingOver"),
        (
            "dead long before the first probe",
            |c| c.unheard(60_000).silent("p", 1000),
            "r<1 s+ TakingOver",
        ),
        ("s is ahead", |c| c.unheard(10).holds("s", whole(10, 10, false)).restart("p"), "s<1 r+ p"),
        ("r is half synced", |c| c.unheard(10).holds("r", PARTIAL).restart("p"), "s<1 r p"),
        ("r is terminating", |c| c.unheard(10).terminate("r").restart("p"), "s<1 p"),
        (
            "the only copy is terminating",
            |c| c.unheard(10).terminate("r").restart("s").restart("p"),
            "r<1 p s",
        ),
        ("r is unreachable", |c| c.unheard(10).silent("r", 1000).restart("p"), "s<1 r p"),
        (
            "the heir dies before any resync",
            |c| c.unheard(1000).silent("p", 1000).settle().restart("r"),
            "s<1 r TakingOver",
        ),
    ]);
}

#[test]
fn a_primary_that_is_to_go_hands_over_to_a_guard_that_is_fit() {
    fn outdated<'a>(case: &'a mut Case, names: &[&str]) -> &'a mut Case {
        names.iter().for_each(|name| case.pod(name).outdated = true);
        case
    }
    assert_outcomes(&[
        ("terminating", |c| c.terminate("p"), "r<1 s+ p+ Switching"),
        ("told to end", |c| c.edit("p", |it| it.change.leaving = true), "r<1 s+ p+ Switching"),
        ("r is terminating too", |c| c.terminate("p").terminate("r"), "s<1 p+ Switching"),
        ("all are terminating", |c| c.terminate("p").terminate("r").terminate("s"), "p"),
        ("no replica is connected", |c| c.terminate("p").unheard(10), UNCHANGED),
        ("outdated", |c| outdated(c, &["p"]), "r<1 s+ p+ Switching"),
        ("a replica is outdated too", |c| outdated(c, &["p", "s"]), UNCHANGED),
        (
            "r is far behind",
            |c| {
                let behind = c.member("r").boot;
                c.terminate("p").edit("p", |it| it.change.lagging.push(behind))
            },
            "s<1 r+ p+ Switching",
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
        ("a copy out of date", |c| c.unheard(5000).settle().restart("p"), "p r s"),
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
            "r<1 s+ p TakingOver",
        ),
    ]);
}

#[test]
fn a_guard_is_dropped_before_its_lease_ends_and_returns_once_it_has_caught_up() {
    fn dropped(case: &mut Case) -> &mut Case {
        case.awaits("r", 400).settle().holds("p", Holding::Original { offset: 50 })
    }
    assert_outcomes(&[
        ("slow to grant", |c| c.awaits("r", 300), UNCHANGED),
        ("silent", |c| c.awaits("r", 400), "p r s+"),
        ("back, and behind", dropped, "p r? s+"),
        ("back, and caught up", |c| dropped(c).holds("r", whole(50, 0, true)), UNCHANGED),
        (
            "the primary has not seen that it is needed",
            |c| {
                let epoch = dropped(c).topology.as_ref().unwrap().epoch;
                c.edit("p", |it| it.epoch = Some(epoch)).holds("r", whole(50, 0, true))
            },
            "p r? s+",
        ),
        (
            "dropped, though furthest ahead",
            |c| {
                c.awaits("r", 400)
                    .settle()
                    .unheard(10)
                    .holds("r", whole(99, 10, false))
                    .restart("p")
            },
            "s<1 r p",
        ),
    ]);
}

#[test]
fn a_shard_starts_empty_only_once_the_primary_before_a_failed_heir_is_fenced() {
    let mut case = Case::healthy();
    case.silent("p", 1000).unheard(1000).settle().restart("s").restart("r");
    assert_eq!(case.edit("r", |it| it.leases.owes = true).outcome(), "r<1 r s TakingOver");
    assert_eq!(case.edit("r", |it| it.leases.owes = false).outcome(), "r s");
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
    assert_eq!(case.restart_without_lock("a").silent("c", 100).plan(), None);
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
    let promote = |case: &mut Case, inherits, phase| {
        let mut next = case.topology.clone().unwrap();
        next.epoch.0 += 1;
        let shard = &mut next.shards[0];
        (shard.primary, shard.inherits) = (shard.replicas.remove(0).member, inherits);
        (shard.since, shard.phase) = (next.epoch, phase);
        case.situation(|situation| check(situation, &next))
    };
    let wait = |case: &mut Case| promote(case, Some(P), Phase::TakingOver);
    let failed = || {
        let mut case = Case::healthy();
        case.silent("p", 1000);
        case
    };
    use Violation::*;
    assert_eq!(wait(&mut failed()), Ok(()));
    assert_eq!(wait(&mut Case::healthy()), Err(StillAnswering("p".into())));
    assert_eq!(wait(failed().delete("r")), Err(Ineligible("r".into())));
    assert_eq!(wait(failed().holds("r", PARTIAL)), Err(NotWhole("r".into())));
    assert_eq!(promote(&mut failed(), None, Phase::Serving), Err(WipesCopy(ShardId(0))));
    assert_eq!(promote(&mut failed(), Some(P), Phase::Serving), Err(Unfenced(ShardId(0))));

    let mut case = Case::healthy();
    assert_eq!(wait(case.awaits("r", 400).settle().silent("p", 1000)), Err(NotAGuard("r".into())));
    let mut next = case.topology.clone().unwrap();
    (next.epoch.0, next.shards[0].replicas[0].standing) = (next.epoch.0 + 1, Standing::Guard);
    assert_eq!(case.situation(|s| check(s, &next)), Err(NotNeeded("r".into())));

    let case = Case::healthy();
    assert_eq!(case.situation(|s| check(s, s.topology.unwrap())), Err(NotASuccessor));
}
