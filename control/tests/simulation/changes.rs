//! Planned changes: alone, where they may cost nothing, and among faults.

use rand::RngExt;
use rand::seq::IndexedRandom;
use ringcache_control::{Event, Partitioning, Slot, Spec};

use crate::kubernetes::GRACE;
use crate::seeds;
use crate::world::{Host, World, pod_at};

fn formed(seed: u64) -> World {
    let (shards, replicas) = (1 + (seed % 3) as u16, (seed / 3 % 3) as u16);
    let boundaries = ["G", "M"].map(String::from);
    let partitioning = match seed % 7 {
        0 => Partitioning::range(&boundaries[..usize::from(shards) - 1]).unwrap(),
        _ => Partitioning::ConsistentHash,
    };
    World::formed(seed, Spec { partitioning, ..Spec::new(shards, replicas) })
}

impl World {
    fn change(&mut self) {
        match self.rng.random_range(0..20) {
            0..8 if self.spec.partitioning.is_range() => {
                let boundaries = ["0", "G", "M", "Sm"].into_iter().filter(|_| self.rng.random());
                let boundaries: Vec<_> = boundaries.map(String::from).collect();
                self.spec.shards = boundaries.len() as u16 + 1;
                self.spec.partitioning = Partitioning::range(&boundaries).unwrap();
            }
            0..8 => self.spec.shards = self.rng.random_range(1..=4),
            8..11 => self.spec.replicas = self.rng.random_range(0..=2),
            11..14 => self.revision += 1,
            14 if !self.spec.partitioning.is_range() && self.rng.random_bool(0.2) => {
                let hashed = [Partitioning::ConsistentHash, Partitioning::Modulo];
                self.spec.partitioning = hashed.choose(&mut self.rng).unwrap().clone();
            }
            _ => {
                let pod = self.any_pod();
                self.delete(pod, GRACE);
            }
        }
    }

    fn shares(&self) -> Vec<usize> {
        self.stored.as_ref().unwrap().ring.shares(0)
    }

    fn count(&self, is_counted: fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|event| is_counted(event)).count()
    }
}

#[test]
fn changes_alone_lose_no_key_and_undo_no_write() {
    for seed in seeds(0..300) {
        let mut world = formed(seed);
        for _ in 0..6 {
            world.change();
            let calm = world.rng.random_range(0..3000);
            world.run_for(calm);
        }
        world.come_to_rest();
        if world.clients.has_excuses() {
            world.violate("there was a failover".into());
        }
        world.assert_sound(seed);
    }
}

#[test]
fn changes_among_faults_break_no_promise_and_end() {
    let (mut moves, mut switches) = (0, 0);
    for seed in seeds(0..700) {
        let mut world = formed(seed);
        let longest_calm = world.rng.random_range(300..2500);
        for _ in 0..16 {
            if world.rng.random_bool(0.4) {
                world.change()
            } else {
                world.disturb()
            }
            let calm = world.rng.random_range(0..longest_calm);
            world.run_for(calm);
        }
        world.heal();
        world.come_to_rest();
        world.assert_sound(seed);
        moves += world.count(|it| matches!(it, Event::Moved { .. }));
        switches += world.count(|it| matches!(it, Event::Switched { .. }));
    }
    println!("{moves} moves, {switches} switchovers");
    assert!(moves.min(switches) >= seeds(0..700).count() / 2);
}

/// A handover is over in a moment, and random faults would seldom find one.
#[test]
fn faults_in_the_midst_of_a_handover_break_no_promise() {
    for seed in seeds(0..700) {
        let mut world = World::formed(seed, Spec::new(2, (seed % 3) as u16));
        world.spec.shards = if seed % 2 == 0 { 1 } else { 3 };
        let handover = loop {
            world.run_for(5);
            let stored = world.stored.clone().unwrap();
            if let Some(it) = stored.moves.iter().find(|it| it.is_committed()) {
                break [it.from, it.to].map(|id| pod_at(stored.shards[id.index()].primary.admin));
            }
            assert!(world.now < 60_000, "seed {seed}: no handover");
        };
        if world.rng.random_bool(0.3) {
            world.isolate(&[Host::Operator(0), Host::Operator(1)]);
        }
        for pod in handover {
            let (wait, time) = (world.rng.random_range(0..150), world.rng.random_range(0..9000));
            world.run_for(wait);
            match world.rng.random_range(0..5) {
                0 => world.restart(pod, time),
                1 => world.freeze(pod, time),
                2 => world.isolate(&[Host::Pod(pod)]),
                3 => world.disturb(),
                _ => {}
            }
        }
        let calm = world.rng.random_range(0..9000);
        world.run_for(calm);
        world.heal();
        world.come_to_rest();
        world.assert_sound(seed);
    }
}

#[test]
fn an_image_that_never_starts_takes_down_one_pod_and_a_revert_mends_it() {
    for seed in 0..27 {
        let mut world = formed(seed);
        (world.revision, world.broken) = (1, vec![1]);
        world.run_for(30_000);
        let down = world.pods.iter().filter(|pod| pod.is_listed && pod.process.is_none());
        assert_eq!(down.count(), 1, "seed {seed}");
        assert!(world.clients.are_served(world.now), "seed {seed}");

        world.revision = 0;
        world.come_to_rest();
        world.assert_sound(seed);
        assert!(!world.clients.has_excuses(), "seed {seed}");
    }
}

#[test]
fn a_pod_that_is_ending_moves_its_slots_at_the_default_pace_at_least() {
    let mut world = World::formed(0, Spec { move_bytes_per_second: Some(1), ..Spec::new(2, 0) });
    world.delete(0, GRACE);
    let pace = loop {
        world.run_for(5);
        if let Some(it) = world.stored.as_ref().unwrap().moves.first() {
            break it.bytes_per_second;
        }
        assert!(world.now < GRACE, "no move");
    };
    assert_eq!(pace, Some(Spec::MOVE_BYTES_PER_SECOND));
}

#[test]
fn primaries_are_spread_again_after_each_machine_is_drained() {
    for seed in 0..10 {
        let mut world = World::formed(seed, Spec::new(3, 1));
        for machine in ["0", "1", "2"].map(|name| Some(name.to_owned())) {
            let there =
                (0..world.pods.len()).filter(|&it| world.pods[it].candidate.machine == machine);
            there.collect::<Vec<_>>().into_iter().for_each(|pod| world.delete(pod, GRACE));
            world.come_to_rest();
        }
        world.run_for(40_000);
        world.assert_sound(seed);
        let shards = world.stored.as_ref().unwrap().shards.iter();
        let machines = shards.map(|it| &world.pods[pod_at(it.primary.admin)].candidate.machine);
        assert_eq!(machines.collect::<std::collections::HashSet<_>>().len(), 3, "seed {seed}");
    }
}

#[test]
fn from_1_to_128_shards_and_back_each_size_is_balanced_and_only_what_must_moves() {
    let mut world = World::formed(0, Spec::new(1, 0));
    for (shards, due) in [(128, Slot::COUNT - 128), (1, Slot::COUNT - 128)] {
        (world.spec.shards, world.spec.allows_eviction) = (shards, true);
        world.come_to_rest();
        world.assert_sound(0);
        assert_eq!(world.shares(), vec![Slot::COUNT / usize::from(shards); shards.into()]);
        let moved = world
            .events
            .drain(..)
            .map(|it| if let Event::Moved { slots, .. } = it { slots } else { 0 });
        assert_eq!(moved.sum::<usize>(), due);
    }
    assert!(!world.clients.has_excuses());
    println!("the longest plan took {:?}", world.longest_plan);
}
