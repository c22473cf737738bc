//! Single faults, and for how long they stop writes on virtual time.

use rand::RngExt;
use ringcache_control::{Event, FailoverTimeout, Phase, Spec};

use crate::world::{Host, Millis, PodId, World, pod_at};

type Fault = fn(&mut World, PodId);

const FAILURES: [(&str, Fault); 4] = [
    ("killed", World::kill),
    ("frozen", |world, pod| world.freeze(pod, 60_000)),
    ("unplugged", |world, pod| world.isolate(&[Host::Pod(pod)])),
    ("unplugged with an operator", |world, pod| {
        world.isolate(&[Host::Pod(pod), Host::Operator(0)]);
    }),
];

/// Of shard 0: the primary first, then the replicas.
fn member(world: &World, position: usize) -> PodId {
    pod_at(world.stored.as_ref().unwrap().shards[0].members().nth(position).unwrap().admin)
}

/// Starts the fault at many moments of the nodes' and the operators' cycles.
fn after(spec: Spec, time: Millis, fault: impl Fn(&mut World)) -> impl Iterator<Item = World> {
    (0..40).map(move |seed| {
        let mut world = World::formed(seed, spec.clone());
        let calm = world.rng.random_range(1000..1500);
        world.run_for(calm);
        world.clients.longest_gap = 0;
        fault(&mut world);
        world.run_for(time);
        world.assert_sound(seed);
        world
    })
}

fn failovers(world: &World) -> usize {
    let is_failover = |it: &&Event| matches!(it, Event::Promoted { .. } | Event::Lost { .. });
    world.events.iter().filter(is_failover).count()
}

#[test]
fn writes_resume_within_1300_ms_of_a_primary_failing() {
    for (name, fault) in FAILURES {
        for replicas in [1, 2] {
            let worlds =
                after(Spec::new(2, replicas), 3000, |world| fault(world, member(world, 0)));
            let resumed = |world: World| {
                assert!(failovers(&world) == 1 && world.clients.are_served(world.now));
                world.clients.last_takeover - (world.now - 3000)
            };
            let longest = worlds.map(resumed).max().unwrap();
            println!("{name}, {replicas} replicas: {longest} ms");
            assert!(longest <= 1300);
        }
    }
}

#[test]
fn the_timeout_scales_a_failover() {
    let slow =
        Spec { failover_timeout: FailoverTimeout::try_from(4000).unwrap(), ..Spec::new(1, 1) };
    for world in after(slow, 8000, |world| world.freeze(member(world, 0), 60_000)) {
        assert!((3000..=5200).contains(&world.clients.longest_gap));
    }
}

#[test]
fn a_primary_that_is_known_gone_is_replaced_with_no_wait_for_its_lease() {
    for world in after(Spec::new(1, 1), 3000, |world| world.restart(member(world, 0), 0)) {
        assert!(world.clients.longest_gap < 700, "{} ms", world.clients.longest_gap);
    }
}

#[test]
fn a_replica_failing_pauses_no_write() {
    for (name, fault) in FAILURES {
        for world in after(Spec::new(2, 1), 3000, |world| fault(world, member(world, 1))) {
            assert!(world.clients.longest_gap <= 100, "{name}: {} ms", world.clients.longest_gap);
        }
    }
}

#[test]
fn a_pause_of_500_ms_causes_no_failover() {
    for world in after(Spec::new(2, 1), 3000, |world| world.freeze(member(world, 0), 500)) {
        assert_eq!(failovers(&world), 0);
    }
}

#[test]
fn with_no_operator_shards_serve_on_through_restarts_of_a_replica() {
    let fault = |world: &mut World| {
        world.isolate(&[Host::Operator(0), Host::Operator(1)]);
        let replica = member(world, 1);
        (0..12).for_each(|nth| world.after(nth * 500, move |world| world.restart(replica, 200)));
    };
    for mut world in after(Spec::new(2, 1), 9000, fault) {
        assert!(world.clients.longest_gap <= 100, "{} ms", world.clients.longest_gap);
        world.heal();
        world.come_to_rest();
        assert_eq!((failovers(&world), world.violation), (0, None));
    }
}

#[test]
fn a_primary_that_only_the_operators_miss_stays() {
    for world in after(Spec::new(2, 1), 9000, |world| world.cut_from_operators(member(world, 0))) {
        assert_eq!(failovers(&world), 0);
    }
}

#[test]
fn with_no_replicas_a_range_passes_to_the_neighbours_and_returns() {
    let unplug = |world: &mut World| world.isolate(&[Host::Pod(member(world, 0))]);
    for mut world in after(Spec::new(3, 0), 7000, unplug) {
        assert_eq!(world.stored.as_ref().unwrap().shards[0].phase, Phase::Lent);
        assert!(world.clients.are_served(world.now));
        world.heal();
        world.come_to_rest();
        assert_eq!((failovers(&world), world.violation), (1, None));
    }
}

#[test]
fn a_cluster_whose_pods_are_all_deleted_by_force_forms_again() {
    let fault = |world: &mut World| (0..4).for_each(|pod| world.delete_by_force(pod, 100));
    for world in after(Spec::new(2, 1), 9000, fault) {
        assert!(world.view(0).complete);
    }
}
