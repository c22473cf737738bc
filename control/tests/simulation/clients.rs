//! Clients that reach every node, whatever is cut, and hold each reply against the promises.

use std::collections::BTreeSet;

use rand::RngExt;
use ringcache_control::duty::Duty;
use ringcache_control::{BootId, Epoch, Slot};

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
    former_servers: BTreeSet<(BootId, Epoch)>,
}

pub fn slot_of(key: usize) -> Slot {
    Slot::try_from((key * Slot::COUNT / KEYS + 100) as u16).unwrap()
}

impl Clients {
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
        let (Duty::Serve { shard, since }, Some(topology)) = (process.duty, &process.acted_on)
        else {
            unreachable!("it serves a key")
        };
        let (history, found) = (&mut self.clients.keys[key], process.values[key]);
        let (server, latest) = ((boot, since), history.latest);
        if history.server != Some(server) {
            self.clients.last_takeover = self.now;
        }
        let is_allowed = if history.server.replace(server) == Some(server) && found == latest {
            true
        } else if history.former_servers.insert(server)
            && topology.shards[shard.index()].inherits.is_some()
        {
            // A failover may undo writes.
            found.is_none_or(|value| value >= history.floor)
        } else {
            history.floor = self.now;
            found.is_none()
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
