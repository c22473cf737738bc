//! Clients that reach every node, whatever is cut, and hold each reply against the promises.

use rand::RngExt;
use ringcache_control::duty::Duty;
use ringcache_control::{BootId, Epoch, Event, ShardId, Slot, Topology};

use crate::process::Process;
use crate::world::{Millis, World};

pub const KEYS: usize = 12;
const EVERY: Millis = 20;

/// Each write stores a higher number than the last.
pub type Values = [Option<u64>; KEYS];

#[derive(Default)]
pub struct Clients {
    /// Has nodes reply with no look at their leases, to show that the checks here can fail.
    pub skip_lease_check: bool,
    /// For which some key went unserved.
    pub longest_gap: Millis,
    /// When a key last changed hands.
    pub last_takeover: Millis,
    keys: [History; KEYS],
}

#[derive(Default)]
struct History {
    latest: Option<u64>,
    /// The key has started empty since any lower number was written.
    floor: u64,
    served_at: Millis,
    server: Option<(BootId, Epoch)>,
    /// Of the topology under which it was last served.
    epoch: Epoch,
    /// When a failover allowed its latest writes to be undone.
    undone: Vec<Epoch>,
    /// When it had to start empty.
    emptied: Vec<Epoch>,
}

pub fn slot_of(key: usize) -> Slot {
    Slot::try_from((key * Slot::COUNT / KEYS + 100) as u16).unwrap()
}

impl Clients {
    /// Notes what a new topology allows. A planned change allows nothing.
    pub fn excuse(&mut self, before: &Topology, after: &Topology, events: &[Event]) {
        let (was, is) = (before.ring_in_force(), after.ring_in_force());
        for event in events {
            if let Event::Promoted { shard, .. } | Event::Lost { shard, .. } = event {
                self.excuse_failover(before, *shard, after.epoch);
            }
        }
        for (slot, history) in (0..KEYS).map(slot_of).zip(&mut self.keys) {
            let owner = was.owner(slot).index();
            let is_lost = before.shards[owner].phase.has_primary()
                && !after.shards[owner].phase.has_primary();
            if is_lost || before.ring == after.ring && was.owner(slot) != is.owner(slot) {
                history.emptied.push(after.epoch);
            }
        }
    }

    pub fn excuse_failover(&mut self, topology: &Topology, shard: ShardId, epoch: Epoch) {
        let handed = topology.move_of(shard).filter(|it| it.is_committed());
        let ring = topology.ring_in_force();
        for (slot, history) in (0..KEYS).map(slot_of).zip(&mut self.keys) {
            if ring.owner(slot) == shard
                || handed.is_some_and(|it| it.slots.contains(slot.number()))
            {
                history.undone.push(epoch);
            }
        }
    }

    pub fn has_excuses(&self) -> bool {
        self.keys.iter().any(|key| !key.undone.is_empty() || !key.emptied.is_empty())
    }

    pub fn are_served(&self, now: Millis) -> bool {
        self.keys.iter().all(|key| now - key.served_at <= EVERY)
    }
}

impl World {
    pub fn use_keys(&mut self) {
        self.after(EVERY, Self::use_keys);
        let replies = |process: &Process| {
            let is_leased = process.clock(self.now) < process.leases.serves_until();
            process.frozen_until <= self.now && (is_leased || self.clients.skip_lease_check)
        };
        let replying = self.processes.iter().filter(|(_, process)| replies(process));
        let replying: Vec<_> = replying.map(|(&boot, process)| (boot, process.serves)).collect();
        for key in 0..KEYS {
            let gap = self.now - self.clients.keys[key].served_at;
            self.clients.longest_gap = self.clients.longest_gap.max(gap);
            let mut servers = replying.iter().filter(|(_, serves)| serves[key]).map(|it| it.0);
            match (servers.next(), servers.next()) {
                (Some(one), Some(other)) => {
                    self.violate(format!("two primaries, {one} and {other}, serve key {key}"));
                }
                (Some(server), None) => self.read_and_write(server, key),
                _ => {}
            }
        }
    }

    fn read_and_write(&mut self, boot: BootId, key: usize) {
        let process = self.processes.get_mut(&boot).expect("it replied");
        let (Duty::Serve { since, .. }, Some(topology)) = (process.duty, &process.acted_on) else {
            unreachable!("it serves a key")
        };
        let (history, found) = (&mut self.clients.keys[key], process.values[key]);
        let (server, latest) = ((boot, since), history.latest);
        let is_new = history.server.replace(server) != Some(server);
        if is_new {
            self.clients.last_takeover = self.now;
        }
        let last = std::mem::replace(&mut history.epoch, topology.epoch);
        let came_between =
            |epochs: &[Epoch]| epochs.iter().any(|&it| last < it && it <= topology.epoch);
        let is_allowed = if came_between(&history.emptied) {
            history.floor = self.now;
            found.is_none()
        } else if is_new && history.undone.iter().any(|&it| last < it) {
            found.is_none_or(|value| value >= history.floor)
        } else {
            found == latest
        };
        if self.rng.random_bool(0.2) {
            process.values[key] = self.rng.random_bool(0.8).then_some(self.now);
            process.offset += 1;
        }
        (history.latest, history.served_at) = (process.values[key], self.now);
        if !is_allowed {
            self.violate(format!("{boot} read {found:?} for key {key}, which is {latest:?}"));
        }
    }
}
