//! A node: the real leases and duties, around a few keys and a sketch of replication.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IteratorRandom;
use ringcache_control::admin::{Holding, NodeStatus};
use ringcache_control::duty::Duty;
use ringcache_control::lease::Leases;
use ringcache_control::{BootId, Epoch, Topology};

use crate::clients::{KEYS, Values, slot_of};
use crate::world::{Host, Millis, PodId, World, cluster, pod_at};

pub struct Process {
    pub pod: PodId,
    pub leases: Leases,
    pub duty: Duty,
    /// Its workers' topology, which is behind that of its leases for a moment.
    pub acted_on: Option<Arc<Topology>>,
    pub serves: [bool; KEYS],
    pub values: Values,
    pub offset: u64,
    pub copy: Option<Copied>,
    pub frozen_until: Millis,
    started: Millis,
    /// Of its clock, in percent.
    speed: u64,
}

#[derive(Clone, Copy)]
pub struct Copied {
    source: BootId,
    /// `None` during the full sync.
    pub offset: Option<u64>,
    heard: Millis,
    connected: bool,
}

impl Process {
    pub fn clock(&self, now: Millis) -> Duration {
        Duration::from_micros((now - self.started) * self.speed * 10)
    }
}

impl World {
    /// As the kubelet does, unless the pod is going or has a process.
    pub fn start(&mut self, id: PodId) {
        let (boot, pod) = (BootId(self.next_id()), &mut self.pods[id]);
        if pod.process.is_some() || !pod.is_listed || pod.candidate.departing {
            return;
        }
        let leases = Leases::new(boot, pod.lock_file.take());
        (pod.process, pod.lock_file) = (Some(boot), Some(leases.legacy(Duration::ZERO)));
        let process = Process {
            pod: id,
            leases,
            duty: Duty::Idle,
            acted_on: None,
            serves: [false; KEYS],
            values: [None; KEYS],
            offset: 0,
            copy: None,
            frozen_until: 0,
            started: self.now,
            speed: self.rng.random_range(96..=104),
        };
        self.processes.insert(boot, process);
        self.act(boot);
        let wait = self.rng.random_range(0..100);
        self.later(boot, wait, move |world| world.tick(boot));
    }

    pub fn process(&mut self, boot: BootId) -> &mut Process {
        self.processes.get_mut(&boot).expect("it is running")
    }

    pub fn status(&self, boot: BootId) -> NodeStatus {
        let process = &self.processes[&boot];
        let holding = match (process.duty, process.copy) {
            (Duty::Serve { .. }, _) => Holding::Original { offset: process.offset },
            (_, None) => Holding::Nothing,
            (_, Some(Copied { source, offset: None, .. })) => Holding::Partial { source },
            (_, Some(Copied { source, offset: Some(offset), heard, connected })) => {
                Holding::Whole { source, offset, silent_ms: self.now - heard, connected }
            }
        };
        NodeStatus {
            cluster: cluster(),
            name: self.pods[process.pod].candidate.name.clone(),
            boot,
            epoch: process.acted_on.as_ref().map(|topology| topology.epoch),
            holding,
            leases: process.leases.status(process.clock(self.now)),
        }
    }

    pub fn offer(&mut self, boot: BootId, topology: Arc<Topology>) {
        if self.epoch_of(boot) < Some(topology.epoch) {
            let process = self.processes.get_mut(&boot).expect("it is running");
            let now = process.clock(self.now);
            process.leases.adopt(topology, now);
            self.pods[process.pod].lock_file = Some(process.leases.legacy(now));
            let wait = self.rng.random_range(self.delay.clone());
            self.later(boot, wait, move |world| world.act(boot));
            self.renew(boot);
        }
    }

    fn epoch_of(&self, boot: BootId) -> Option<Epoch> {
        self.processes[&boot].leases.topology().map(|topology| topology.epoch)
    }

    fn later(&mut self, boot: BootId, wait: Millis, action: impl FnOnce(&mut Self) + 'static) {
        self.after(wait, move |world| world.within(boot, action));
    }

    fn act(&mut self, boot: BootId) {
        let now = self.processes[&boot].clock(self.now);
        let process = self.process(boot);
        let Some(change) = process.duty.next(&process.leases, now) else { return };
        if change.drops_keys {
            (process.values, process.copy) = ([None; KEYS], None);
            process.offset += 1;
        }
        match (change.duty, &mut process.copy) {
            (Duty::Serve { .. }, copy) => *copy = None,
            (duty, Some(copy)) if duty != process.duty => copy.connected = false,
            _ => {}
        }
        let ring = change.topology.ring_in_force();
        for key in 0..KEYS {
            let owner = ring.owner(slot_of(key));
            let serves = matches!(change.duty, Duty::Serve { shard, .. } if shard == owner);
            if std::mem::replace(&mut process.serves[key], serves) && !serves {
                process.values[key] = None;
            }
        }
        (process.duty, process.acted_on) = (change.duty, Some(change.topology));
        if let Some(at) = change.again_at {
            self.later(boot, (at - now).as_millis() as u64 + 1, move |world| world.act(boot));
        }
    }

    fn tick(&mut self, boot: BootId) {
        self.renew(boot);
        self.replicate(boot);
        let topology = self.processes[&boot].leases.topology().cloned();
        if let Some(topology) = topology.as_ref().filter(|_| self.rng.random_ratio(1, 8)) {
            let peer = topology.members().choose(&mut self.rng).expect("there is a primary");
            self.even_out(boot, pod_at(peer.admin));
        }
        let interval = topology.map(|it| it.failover_timeout).unwrap_or_default().interval();
        self.later(boot, interval.as_millis() as u64, move |world| world.tick(boot));
    }

    fn renew(&mut self, boot: BootId) {
        let process = &self.processes[&boot];
        let (from, asked) = (Host::Pod(process.pod), process.clock(self.now));
        let grantors = process.leases.grantors().map(|it| (it.boot, pod_at(it.admin)));
        for (guard, pod) in grantors.collect::<Vec<_>>() {
            let ask = self.process(boot).leases.ask(guard, asked);
            let grant = move |world: &mut Self, there| {
                let now = world.processes[&there].clock(world.now);
                world.process(there).leases.grant(ask, now)
            };
            self.call(from, pod, grant, move |world, grant| {
                let Some(grant) = grant else { return };
                world.within(boot, move |world| {
                    world.process(boot).leases.receive(ask, asked, grant);
                    // A topology that is not passed on must cost nothing but time.
                    if grant.epoch != world.epoch_of(boot) && world.rng.random_bool(0.5) {
                        world.even_out(boot, pod);
                    }
                });
            });
        }
    }

    fn even_out(&mut self, boot: BootId, peer: PodId) {
        let process = &self.processes[&boot];
        let Some(ours) = process.leases.topology().cloned() else { return };
        let swap = move |world: &mut Self, there| {
            world.offer(there, ours);
            world.processes[&there].leases.topology().cloned()
        };
        self.call(Host::Pod(process.pod), peer, swap, move |world, theirs| {
            if let Some(theirs) = theirs.flatten() {
                world.within(boot, move |world| world.offer(boot, theirs));
            }
        });
    }

    fn replicate(&mut self, boot: BootId) {
        let Process { pod, duty, acted_on, .. } = &self.processes[&boot];
        let (duty @ Duty::Follow { shard, source }, Some(topology)) = (*duty, acted_on) else {
            return;
        };
        let read = move |world: &mut Self, there| {
            let primary = &world.processes[&there];
            let is_source = there == source && matches!(primary.duty, Duty::Serve { .. });
            is_source.then_some((primary.values, primary.offset))
        };
        let to = pod_at(topology.shards[shard.index()].primary.peer);
        self.call(Host::Pod(*pod), to, read, move |world, stream| {
            world.within(boot, move |world| {
                if world.processes[&boot].duty == duty {
                    world.apply(boot, source, stream.flatten());
                }
            });
        });
    }

    fn apply(&mut self, boot: BootId, source: BootId, stream: Option<(Values, u64)>) {
        let (heard, sync_ends) = (self.now, self.rng.random_bool(0.4));
        let process = self.process(boot);
        let Some((mut values, offset)) = stream else {
            return process.copy.iter_mut().for_each(|copy| copy.connected = false);
        };
        let offset = match process.copy.filter(|copy| copy.source == source).map(|it| it.offset) {
            Some(Some(reached)) if reached > offset => return,
            Some(reached) if reached.is_some() || sync_ends => Some(offset),
            _ => {
                values[KEYS / 2..].fill(None);
                None
            }
        };
        process.values = values;
        process.copy = Some(Copied { source, offset, heard, connected: true });
    }
}
