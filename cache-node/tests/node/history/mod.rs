//! Many clients record what they see under random faults, and a checker reads it afterwards.

mod check;

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use check::{Fate, KeyHistory, Read, Write};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ringcache_control::{Phase, Slot, Standing, Topology};

use crate::support::{Client, Supervised, signal, wait_until};

const CLIENTS: usize = 16;
const KEYS: usize = 3 * CLIENTS;
/// The shortest. A failover that a busy machine causes is one more fault.
const TIMEOUT_MS: u64 = 500;

struct Record {
    /// The plain port of each node, and its process id.
    addresses: Mutex<Vec<(SocketAddr, u32)>>,
    keys: Vec<Mutex<KeyHistory>>,
    values_read: AtomicUsize,
    has_ended: AtomicBool,
}

/// Ends the clients, also when the test panics.
struct Ending<'a>(&'a Record);

#[test]
fn with_replicas_no_read_breaks_the_promise() {
    run(Supervised::start(2, 1, TIMEOUT_MS), 12);
}

#[test]
fn without_replicas_no_read_breaks_the_promise() {
    run(Supervised::start(3, 0, TIMEOUT_MS), 4);
}

fn run(mut cluster: Supervised, faults: usize) {
    let seed = rand::random::<u32>().into();
    println!("seed {seed}");
    let record = Record {
        addresses: Mutex::new(cluster.nodes.iter().map(|node| (node.redis, node.pid)).collect()),
        keys: (0..KEYS).map(|_| Mutex::default()).collect(),
        values_read: AtomicUsize::new(0),
        has_ended: AtomicBool::new(false),
    };
    std::thread::scope(|scope| {
        let (record, _ending) = (&record, Ending(&record));
        for client in 0..CLIENTS {
            scope.spawn(move || record.act_as(client, StdRng::seed_from_u64(seed + client as u64)));
        }
        let mut random = StdRng::seed_from_u64(seed);
        for round in 0..faults {
            record.await_reads();
            disturb(&mut cluster, record, round, &mut random);
            *record.addresses.lock().unwrap() =
                cluster.nodes.iter().map(|node| (node.redis, node.pid)).collect();
            cluster.await_whole();
        }
        record.await_reads();
    });

    let commits = cluster.commits();
    for (key, history) in record.keys.iter().enumerate() {
        let shard = commits[0].1.ring.owner(Slot::of_key(name(key).as_bytes())).index();
        let forbidden = history.lock().unwrap().forbidden_read(&promotions(&commits, shard));
        assert_eq!(forbidden, None, "key {key}");
    }
    println!("{} values read, {} topologies", record.values_read.load(Relaxed), commits.len());
}

/// The port of a node that has ended may by now be another test's, and speak any protocol.
fn connect((address, pid): (SocketAddr, u32)) -> Option<Client> {
    let mut client = Client::try_connect(address)?;
    let info = client.try_call("INFO server").ok().filter(|reply| reply.starts_with("$"))?;
    info.text().contains(&format!("process_id:{pid}\r")).then_some(client)
}

/// Every other fault strikes a primary for certain.
fn disturb(cluster: &mut Supervised, record: &Record, round: usize, random: &mut StdRng) {
    let nodes = (0..cluster.nodes.len()).filter(|&it| round % 2 == 1 || cluster.is_primary(it));
    let Some(&node) = nodes.collect::<Vec<_>>().choose(random) else { return };
    let (pid, boot) = (cluster.nodes[node].pid, cluster.nodes[node].member.boot);
    // Or until it is clear that nothing will happen, since a primary with no guard stays.
    let await_loss = |cluster: &Supervised| {
        wait_until("the node is no longer counted on", || {
            let (_, stored) = cluster.commits().pop().unwrap();
            let is_guard = |(_, standing): &(_, Standing)| *standing == Standing::Guard;
            let mut guards = stored.shards.iter().flat_map(|it| it.grantors()).filter(is_guard);
            match stored.led_by(boot) {
                Some(shard) => shard.grantors().all(|(_, standing)| standing != Standing::Guard),
                None => guards.all(|(guard, _)| guard.boot != boot),
            }
        });
    };
    match random.random_range(0..6) {
        0 => cluster.restart(node),
        1 => {
            cluster.kill(node);
            await_loss(cluster);
            cluster.restart(node);
        }
        2 => {
            signal("TERM", pid);
            cluster.nodes[node].server.process.outcome().unwrap();
            cluster.restart(node);
        }
        kind => {
            signal("STOP", pid);
            await_loss(cluster);
            // The thawed node is to have something to be wrong about, and nobody to tell it.
            record.await_reads();
            if kind == 3 {
                cluster.stop_control();
            }
            signal("CONT", pid);
            if kind == 3 {
                cluster.start_control();
            }
        }
    }
}

fn promotions(commits: &[(Instant, Topology)], shard: usize) -> Vec<Range<Instant>> {
    let states: Vec<_> =
        commits.iter().map(|(at, topology)| (*at, &topology.shards[shard])).collect();
    let promoted = (1..states.len()).filter(|&nth| {
        states[nth].1.since != states[nth - 1].1.since && states[nth].1.inherits.is_some()
    });
    let span = |nth: usize| {
        let settled = states[nth..].iter().find(|(_, shard)| shard.phase != Phase::TakingOver);
        states[nth].0..settled.map_or_else(Instant::now, |(at, _)| *at)
    };
    promoted.map(span).collect()
}

fn name(key: usize) -> String {
    format!("key:{key}")
}

impl Record {
    fn await_reads(&self) {
        let goal = self.values_read.load(Relaxed) + 300;
        wait_until("clients make progress", || self.values_read.load(Relaxed) > goal);
    }

    fn act_as(&self, client: usize, mut random: StdRng) {
        while !self.has_ended.load(Relaxed) {
            let addresses = self.addresses.lock().unwrap().clone();
            // Each is at home on one node, so that a frozen one does not catch all.
            if let Some(mut connection) = connect(addresses[client % addresses.len()]) {
                while !self.has_ended.load(Relaxed)
                    && self.step(client, &mut connection, &mut random).is_ok()
                {
                    // Leaves the other tests some of the machine.
                    std::thread::sleep(Duration::from_millis(4));
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn step(
        &self,
        client: usize,
        connection: &mut Client,
        random: &mut StdRng,
    ) -> std::io::Result<()> {
        let start = Instant::now();
        if random.random_bool(0.6) {
            let key = random.random_range(0..KEYS);
            let reply = connection.try_call(&format!("GET {}", name(key)))?;
            if reply.starts_with("$") && reply != "$-1" {
                let read =
                    Read { time: start..Instant::now(), value: reply.text().parse().unwrap() };
                self.keys[key].lock().unwrap().reads.push(read);
                self.values_read.fetch_add(1, Relaxed);
            }
            return Ok(());
        }
        let key = client + CLIENTS * random.random_range(0..KEYS / CLIENTS);
        let value = self.keys[key].lock().unwrap().writes.len();
        let request = match random.random_bool(0.1) {
            true => format!("DEL {}", name(key)),
            false => format!("SET {} {value}", name(key)),
        };
        let reply = connection.try_call(&request);
        let time = start..Instant::now();
        let fate = match &reply {
            Ok(reply) if reply.starts_with("-") => Fate::Unknown,
            Ok(_)
                if random.random_bool(0.3)
                    && connection.try_call("WAIT 1 20").is_ok_and(|it| it == ":1") =>
            {
                Fate::Replicated
            }
            Ok(_) => Fate::Acknowledged,
            Err(_) => Fate::Unknown,
        };
        self.keys[key].lock().unwrap().writes.push(Write { time, fate });
        reply.map(drop)
    }
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.has_ended.store(true, Relaxed);
    }
}
