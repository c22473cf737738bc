//! The real planner, leases and duties, with two operators, on virtual time.
//!
//! The promises are checked at every step, and convergence at the end. A failure prints its seed:
//! `SEEDS=17..18 cargo test -p ringcache-control --test simulation random` runs that one again,
//! and shows its topologies.

mod changes;
mod clients;
mod faults;
mod kubernetes;
mod operator;
mod process;
mod scenarios;
mod streams;
mod world;

use std::ops::Range;

use rand::RngExt;
use ringcache_control::{Event, Spec};
use world::World;

const SEEDS: Range<u64> = 0..3000;

fn run(seed: u64, skip_lease_check: bool) -> World {
    let shapes = [(1, 0), (2, 0), (3, 0), (1, 1), (2, 1), (1, 2), (1, 1), (3, 0), (1, 2)];
    let (shards, replicas) = shapes[seed as usize % shapes.len()];
    let mut world = World::formed(seed, Spec::new(shards, replicas));
    world.clients.skip_lease_check = skip_lease_check;
    if world.rng.random_ratio(1, 3) {
        world.hide_primary_behind_its_guard();
    }
    let (end, longest_calm) = (world.now + 15_000, world.rng.random_range(400..5000));
    while world.now < end {
        let calm = world.rng.random_range(0..longest_calm);
        world.run_for(calm);
        world.disturb();
    }
    world.run_for(1000);
    world.heal();
    world.come_to_rest();
    world
}

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else { return usual };
    let (start, end) = range.split_once("..").expect("SEEDS is written like 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_faults_break_no_promise_and_the_cluster_comes_to_rest() {
    let (mut promoted, mut emptied, mut lent) = (0, 0, 0);
    for seed in seeds(SEEDS) {
        let world = run(seed, false);
        world.assert_sound(seed);
        for event in world.events {
            promoted += u64::from(matches!(event, Event::Promoted { .. }));
            emptied += u64::from(matches!(event, Event::StartedEmpty { .. }));
            lent += u64::from(matches!(event, Event::Lent { .. }));
        }
    }
    println!("{promoted} promotions, {emptied} empty starts, {lent} ranges lent");
    // Otherwise the checks would pass for want of anything to check.
    assert!(promoted.min(emptied).min(lent) >= seeds(SEEDS).count() as u64 / 50);
}

#[test]
fn without_the_lease_check_there_are_two_primaries() {
    let mut violations = SEEDS.filter_map(|seed| run(seed, true).violation);
    assert!(violations.any(|violation| violation.contains("two primaries")));
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    for seed in 0..20 {
        let [one, other] = [(); 2].map(|()| run(seed, false));
        assert_eq!((one.now, one.events, one.stored), (other.now, other.events, other.stored));
    }
}
