//! Seeded runs of random faults: safety at every step, then convergence.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::cluster;
use super::world::{Fault, World};
use crate::admin::Holding;
use crate::planner::{Plan, Situation, plan};
use crate::{Event, Member, Spec, Topology, View};

#[test]
fn random_faults_cost_no_copy_and_the_cluster_comes_to_rest() {
    let events: Vec<_> = (0..400).flat_map(run).collect();
    // Otherwise the checks below would pass for want of anything to check.
    assert!(events.iter().filter(|event| matches!(event, Event::Promoted { .. })).count() > 100);
    assert!(
        events.iter().filter(|event| matches!(event, Event::StartedEmpty { .. })).count() > 100
    );
}

fn run(seed: u64) -> Vec<Event> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut world =
        World::new(Spec { shards: rng.random_range(1..=3), replicas: rng.random_range(0..=2) });
    let (mut topology, mut events) = (None, Vec::new());
    for tick in 0..340 {
        if tick == 300 {
            world.heal();
        } else if tick < 300 && rng.random_bool(0.2) {
            disturb(&mut world, &mut rng);
        }
        world.tick(topology.as_ref());
        let Some(plan) = checked_plan(seed, &world, topology.as_ref()) else { continue };
        // Some writes fail.
        if tick >= 300 || rng.random_bool(0.8) {
            topology = Some(plan.topology);
            events.extend(plan.events);
        }
    }

    let view = View::new(&world.inputs, topology.as_ref(), &world.observations, true);
    assert!(view.complete, "seed {seed}: {view:#?}");
    assert_eq!(
        topology.iter().flat_map(Topology::members).count(),
        view.nodes.len(),
        "seed {seed}"
    );
    assert_eq!(checked_plan(seed, &world, topology.as_ref()), None, "seed {seed}: planning again");
    events
}

fn disturb(world: &mut World, rng: &mut StdRng) {
    let Spec { shards, replicas } = world.inputs.spec;
    let process = rng.random_range(..world.processes.len().max(1));
    let pod = rng.random_range(..world.inputs.candidates.len().max(1));
    let (processes, pods) = (&mut world.processes, &mut world.inputs.candidates);
    match rng.random_range(0..12) {
        0 | 1 if process < processes.len() => _ = processes.remove(process),
        2 | 3 if process < processes.len() => {
            let faults = [Fault::Frozen, Fault::CutFromControl, Fault::CutFromPeers];
            processes[process].fault = faults.choose(rng).copied();
        }
        4 | 5 if process < processes.len() => processes[process].fault = None,
        // As after a forced deletion, the process runs on.
        6 if pod < pods.len() => _ = pods.remove(pod),
        7 if pod < pods.len() => pods[pod].departing = true,
        8 if rng.random_bool(0.3) => world.heal(),
        _ => world.start(rng.random_range(..shards), rng.random_range(..=replicas)),
    }
}

/// Plans, and holds the plan against what the processes really have.
fn checked_plan(seed: u64, world: &World, topology: Option<&Topology>) -> Option<Plan> {
    let World { inputs, observations, .. } = world;
    let planned = plan(&Situation { cluster: &cluster(), inputs, topology, observations });
    let planned = planned.unwrap_or_else(|violation| panic!("seed {seed}: {violation}"))?;

    let holding = |member: &Member| world.process(member.boot).map(|process| process.holding);
    let stays = |member: &Member| {
        inputs.candidates.iter().any(|pod| pod.admin == member.admin && !pod.departing)
    };
    let shards = topology.iter().flat_map(|topology| &topology.shards);
    for (before, after) in shards.zip(&planned.topology.shards) {
        if before.primary.boot == after.primary.boot {
            continue;
        }
        assert!(stays(&after.primary), "seed {seed}: promoted a departing pod");
        match (after.inherits, holding(&after.primary)) {
            (Some(inherits), Some(Holding::Whole { source, connected, .. })) => {
                assert_eq!(source, inherits, "seed {seed}");
                assert!(!connected, "seed {seed}: deposed a primary that its heir still hears");
            }
            (Some(_), other) => panic!("seed {seed}: promoted {other:?}"),
            (None, heir) => {
                assert!(!matches!(heir, Some(Holding::Original { .. })), "seed {seed}: old values");
                let in_sync = before.replicas.iter().filter(|replica| replica.in_sync);
                let mut copies = in_sync.map(|replica| &replica.member).chain([&before.primary]);
                let whole =
                    |holding| matches!(holding, Holding::Whole { .. } | Holding::Original { .. });
                let wiped = copies.find(|copy| stays(copy) && holding(copy).is_some_and(whole));
                assert_eq!(wiped, None, "seed {seed}: started empty over a copy");
            }
        }
    }
    Some(planned)
}
