//! A node: the real leases and duties, around a few keys.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IteratorRandom;
use ringcache_control::admin::{ChangeStatus, Holding, NodeStatus};
use ringcache_control::duty::{Duty, Intake, Keys, Received};
use ringcache_control::lease::Leases;
use ringcache_control::{BootId, Epoch, Phase, Topology};

use crate::clients::{KEYS, Values, slot_of};
use crate::streams::{Copied, Stream};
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
    /// Its stream as it ended, when it has handed over.
    pub sealed: Option<Stream>,
    pub intake: Option<Intake>,
    /// What it reports of planned changes.
    pub change: ChangeStatus,
    pub frozen_until: Millis,
    started: Millis,
    /// Of its clock, in percent.
    speed: u64,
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
        if pod.process.is_some()
            || !pod.is_listed
            || pod.candidate.departing
            || self.broken.contains(&pod.revision)
        {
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
            sealed: None,
            intake: None,
            change: ChangeStatus {
                memory_bytes: 256 << 20,
                data_bytes: 20 << 20,
                ..Default::default()
            },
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
            (_, Some(Copied { source, offset: Some(offset), heard, connected, .. })) => {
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
            change: process.change.clone(),
            identity: 0,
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

    pub fn act(&mut self, boot: BootId) {
        let process = self.processes.get_mut(&boot).expect("it is running");
        let now = process.clock(self.now);
        let end_of = process.copy.filter(|copy| copy.has_ended).map(|copy| copy.source);
        let received = Received { end_of, imported: process.change.imported };
        let Some(change) = process.duty.next(&process.leases, received, now) else { return };
        let (topology, duty, is_new) = (change.topology, change.duty, change.duty != process.duty);
        match change.keys {
            Keys::Keep => {}
            Keys::Drop => {
                (process.values, process.copy) = ([None; KEYS], None);
                process.change.imported = Epoch::default();
            }
            Keys::HandOver => {
                process.sealed = Some(Stream { has_ended: true, ..process.stream() });
                let (offset, heard) = (Some(process.offset), self.now);
                process.copy =
                    Some(Copied { source: boot, offset, heard, connected: false, has_ended: true });
            }
        }
        match (duty, &mut process.copy) {
            (Duty::Serve { shard: id, since }, copy) if is_new => {
                (*copy, process.sealed) = (None, None);
                process.offset += 1;
                // With no word from the old primary, a switchover is a failover.
                let shard = &topology.shards[id.index()];
                if shard.phase == Phase::Switching && end_of != shard.inherits {
                    self.clients.excuse_failover(&topology, id, since);
                }
            }
            (_, Some(copy)) if is_new => copy.connected = false,
            _ => {}
        }

        for (key, slot) in (0..KEYS).map(|key| (key, slot_of(key).number())) {
            let served = std::mem::replace(&mut process.serves[key], change.served.contains(slot));
            if !served && change.borrowed.contains(slot) {
                process.values[key] = None;
            }
        }
        let intake = duty.intake(&topology, process.change.imported);
        if is_new || intake != process.intake {
            (process.intake, process.change.import) = (intake, None);
        }
        (process.duty, process.acted_on) = (duty, Some(topology));
        if let Some(at) = change.again_at {
            self.later(boot, (at - now).as_millis() as u64 + 1, move |world| world.act(boot));
        }
    }

    fn tick(&mut self, boot: BootId) {
        self.renew(boot);
        self.replicate(boot);
        self.import(boot);
        self.sweep(boot);
        self.leave_if_relieved(boot);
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
}
