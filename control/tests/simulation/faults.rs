//! What goes wrong.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use ringcache_control::{FailoverTimeout, Phase, View};

use crate::operator::Operator;
use crate::world::{Host, Millis, PodId, World, pod_at};

impl World {
    pub fn kill(&mut self, pod: PodId) {
        if let Some(boot) = self.pods[pod].process.take() {
            self.processes.remove(&boot);
            // The kubelet's report does not always get through.
            if self.rng.random_bool(0.3) {
                self.after(1000, move |world| world.exited.push(boot));
            }
        }
    }

    pub fn freeze(&mut self, pod: PodId, time: Millis) {
        if let Some(boot) = self.pods[pod].process {
            self.process(boot).frozen_until = self.now + time;
        }
    }

    /// Cuts these hosts off together.
    pub fn isolate(&mut self, side: &[Host]) {
        for other in self.hosts().chain([Host::Api]).filter(|host| !side.contains(host)) {
            self.cuts.extend(side.iter().flat_map(|&host| [(host, other), (other, host)]));
        }
    }

    /// Ends every fault that does not end by itself.
    pub fn heal(&mut self) {
        self.cuts.clear();
        self.delay = 0..5;
        self.leaders = [true, false];
    }

    /// One fault. It prefers a shard that is changing hands, since that is where the holes are.
    pub fn disturb(&mut self) {
        let shards = self.stored.iter().flat_map(|topology| topology.shards_by_id());
        let is_moving = |id| self.stored.as_ref().is_some_and(|it| it.move_of(id).is_some());
        let changing = shards.filter(|&(id, shard)| shard.phase != Phase::Serving || is_moving(id));
        let changing =
            changing.map(|(_, shard)| shard).collect::<Vec<_>>().choose(&mut self.rng).copied();
        let aimed = changing.and_then(|shard| {
            let grantors = shard.grantors().map(|(member, _)| member);
            grantors.chain([&shard.primary]).choose(&mut self.rng).map(|it| pod_at(it.admin))
        });
        let pod = aimed.filter(|_| self.rng.random_bool(0.7)).unwrap_or_else(|| self.any_pod());
        let operator = self.rng.random_range(..self.operators.len());
        let longest = *[300, 1200, 3000, 9000].choose(&mut self.rng).unwrap();
        let time = self.rng.random_range(0..longest);
        match self.rng.random_range(0..21) {
            0..3 => self.restart(pod, time),
            3 => self.restart(pod, 0),
            4 => {
                self.pods[pod].lock_file = None;
                self.restart(pod, time);
            }
            5 | 6 => self.freeze(pod, time),
            7 => self.isolate(&[Host::Pod(pod)]),
            8 => {
                let other = self.any_host();
                self.isolate(&[Host::Pod(pod), other]);
            }
            9 | 10 => {
                let (one, other) = (Host::Pod(pod), self.any_host());
                self.cuts.insert(if self.rng.random() { (one, other) } else { (other, one) });
            }
            11 => self.cut_from_operators(pod),
            12 => {
                let host = Host::Operator(operator);
                self.cuts.insert(if self.rng.random() {
                    (host, Host::Api)
                } else {
                    (Host::Api, host)
                });
            }
            13 if self.rng.random() => {
                self.operators[operator] = Operator::new(self.inputs(operator))
            }
            13 => self.operators[operator].frozen_until = self.now + time,
            14 => self.delay = 0..time.clamp(5, 600),
            15 if self.rng.random() => self.delete(pod, time),
            15 => self.release_unrelieved(pod, time),
            16 if self.rng.random() => self.delete_by_force(pod, time.min(2000)),
            16 => self.unplug_and_replace(pod),
            17 => {
                let millis = *[500, 1000, 2000].choose(&mut self.rng).unwrap();
                self.spec.failover_timeout = FailoverTimeout::try_from(millis).unwrap();
            }
            18 => self.cuts.retain(|_| self.rng.random()),
            19 => self.leaders = self.rng.random(),
            _ => self.heal(),
        }
    }

    /// Cuts a primary off so that it stays in touch with its guard's pod, and restarts that.
    pub fn hide_primary_behind_its_guard(&mut self) {
        let stored = self.stored.clone().expect("the cluster has formed");
        let shard = stored.shards.choose(&mut self.rng).unwrap();
        let Some((guard, _)) = shard.grantors().next() else { return };
        let (primary, guard) = (pod_at(shard.primary.admin), pod_at(guard.admin));
        self.isolate(&[Host::Pod(primary)]);
        let patience = if shard.replicas.is_empty() { 4200 } else { 0 };
        let wait = patience + self.rng.random_range(700..2000);
        self.after(wait, move |world| {
            if world.rng.random() {
                world.cut_from_operators(guard);
            }
            world.restart(guard, 0);
            world.cuts.remove(&(Host::Pod(primary), Host::Pod(guard)));
            world.cuts.remove(&(Host::Pod(guard), Host::Pod(primary)));
        });
    }

    pub fn restart(&mut self, pod: PodId, after: Millis) {
        self.kill(pod);
        self.after(after, move |world| world.start(pod));
    }

    pub fn cut_from_operators(&mut self, pod: PodId) {
        let operators = (0..self.operators.len()).map(Host::Operator);
        self.cuts.extend(operators.map(|operator| (operator, Host::Pod(pod))));
    }

    /// The kubelet ends the process within two seconds.
    pub fn delete_by_force(&mut self, pod: PodId, exit_after: Millis) {
        self.pods[pod].is_listed = false;
        self.after(exit_after, move |world| world.kill(pod));
    }

    /// As when its patience has run out.
    fn release_unrelieved(&mut self, pod: PodId, time: Millis) {
        self.delete(pod, time.min(1500));
        if let Some(boot) = self.pods[pod].process {
            self.within(boot, move |world| world.process(boot).leases.release());
        }
    }

    /// The operator deletes the pod once it is fenced, and its process runs on for a long time.
    fn unplug_and_replace(&mut self, pod: PodId) {
        self.isolate(&[Host::Pod(pod)]);
        self.after(4000, move |world| {
            let view =
                View::new(&world.inputs(0), world.stored.as_deref(), &Default::default(), true);
            let name = &world.pods[pod].candidate.name;
            let is_fenced = view.nodes.iter().any(|node| node.name == *name && node.fenced);
            if is_fenced && world.cuts.contains(&(Host::Pod(pod), Host::Api)) {
                world.delete_by_force(pod, 12_000);
            }
        });
    }

    pub fn any_pod(&mut self) -> PodId {
        let listed = (0..self.pods.len()).filter(|&pod| self.pods[pod].is_listed);
        listed.choose(&mut self.rng).unwrap_or(0)
    }

    fn any_host(&mut self) -> Host {
        self.hosts().choose(&mut self.rng).expect("there are operators")
    }
}
