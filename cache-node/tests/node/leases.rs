//! What nodes do by themselves, with no control loop.

use ringcache_control::{AdminError, Epoch, Phase, Ring, Shard, Slot};

use crate::support::{Client, Cluster, KIB, Managed, Server, Valve, request, signal, wait_until};

struct Guarded {
    cluster: Cluster,
    primary: Managed,
    guard: Managed,
    /// Stands for the address of the guard's pod.
    pod: Valve,
}

impl Guarded {
    fn start() -> Self {
        let cluster = Cluster::new();
        let (primary, guard) = (cluster.start("primary", &[]), cluster.start("guard", &[]));
        let (pod, mut topology) =
            (Valve::before(guard.member.admin), Cluster::guarded(1, &primary, &[&guard]));
        topology.shards[0].replicas[0].member.admin = pod.address;
        // The guard gets it from the primary.
        primary.follow(&topology);
        assert_eq!(primary.client().call("SET key old"), "+OK");
        guard.catch_up_with(&primary);
        Self { cluster, primary, guard, pod }
    }

    fn await_lapse(&self) {
        wait_until("the lease has run out", || self.primary.metric("lease_held") == 0);
    }

    fn restart_guard(&mut self) {
        self.guard.server.process.kill();
        self.guard = self.cluster.start("guard", &[]);
        self.pod.lead_to(self.guard.member.admin);
    }
}

#[test]
fn a_primary_without_its_lease_holds_requests_until_it_has_one_again() {
    let shard = Guarded::start();
    signal("STOP", shard.guard.pid);
    shard.await_lapse();
    let (mut plain, mut direct) = (shard.primary.client(), shard.primary.cluster_client());
    assert_eq!(plain.call("PING"), "+PONG");
    plain.send(b"INCR count\r\n");
    direct.send(b"GET key\r\n");
    wait_until("the write is held", || shard.primary.metric("forwarded_commands_total") > 0);
    assert_eq!(shard.primary.metric("keys"), 1);

    signal("CONT", shard.guard.pid);
    assert_eq!(plain.read(), ":1");
    assert_eq!(direct.read(), "$3|old");
}

/// Gives a request that keeps the node's worker busy for a long time, and has a short reply.
fn slow_request(client: &mut Client) -> Vec<u8> {
    client.set_all([[b'a'; 20 * KIB]], b"");
    request!["KEYS", format!("*{}b", "a".repeat(200))]
}

#[test]
fn a_write_is_not_acknowledged_if_the_lease_runs_out_while_its_batch_runs() {
    let shard = Guarded::start();
    let mut client = shard.primary.cluster_client();
    let slow = slow_request(&mut client);
    // Ever longer batches, until one outlasts the lease.
    let outlasted = [8, 32, 128, 256].into_iter().any(|count| {
        let before = shard.primary.status().holding;
        client.send(
            &[request!["INCR", "count"], slow.repeat(count), request!["GET", "key"]].concat(),
        );
        wait_until("the batch has begun", || shard.primary.status().holding != before);
        signal("STOP", shard.guard.pid);
        let reply = client.read();
        signal("CONT", shard.guard.pid);
        (0..count).for_each(|_| _ = client.read());
        assert_eq!(client.read(), "$3|old");
        reply.starts_with("-ERR the key's owner lost its lease")
    });
    assert!(outlasted);
}

#[test]
fn a_long_value_that_has_gone_out_is_not_taken_back_when_the_lease_runs_out_after_it() {
    let shard = Guarded::start();
    let (mut client, long) = (shard.primary.cluster_client(), "v".repeat(40 * KIB));
    let slow = slow_request(&mut client);
    client.set_all(["long"], long.as_bytes());
    let outlasted = [8, 32, 128, 256].into_iter().any(|count| {
        client
            .send(&[request!["GET", "long"], slow.repeat(count), request!["GET", "key"]].concat());
        assert_eq!(client.read().text(), long);
        signal("STOP", shard.guard.pid);
        let reply = client.read();
        signal("CONT", shard.guard.pid);
        (1..count).for_each(|_| _ = client.read());
        assert_eq!(client.read(), "$3|old");
        reply.starts_with("-ERR the key's owner lost its lease")
    });
    assert!(outlasted);
}

#[test]
fn a_node_whose_worker_hangs_stops_answering_probes() {
    let node = Cluster::new().start("node", &[]);
    let mut topology = Cluster::topology(1, &node, &[]);
    topology.failover_timeout = 500.try_into().unwrap();
    node.follow(&topology);
    let mut client = node.client();
    let slow = slow_request(&mut client);
    client.set_all((0..100).map(|nth| format!("{nth}{}", "a".repeat(20 * KIB))), b"");
    client.send(&slow.repeat(200));
    wait_until(
        "the watchdog has noticed",
        || matches!(node.topology(), Err(AdminError::Refused { status, .. }) if status == 503),
    );
}

#[test]
fn a_guards_successor_grants_in_its_place() {
    let mut shard = Guarded::start();
    for _ in 0..2 {
        shard.guard.server.process.kill();
        shard.await_lapse();
        shard.restart_guard();
        assert_eq!(shard.primary.client().call("GET key"), "$3|old");
    }
}

#[test]
fn a_promoted_guards_successor_does_not_revive_the_old_primary() {
    let mut shard = Guarded::start();
    signal("STOP", shard.primary.pid);
    let mut promoted = Cluster::topology(2, &shard.guard, &[]);
    promoted.shards[0].inherits = Some(shard.primary.member.boot);
    promoted.shards[0].phase = Phase::TakingOver;
    shard.guard.follow(&promoted);
    assert_eq!(shard.guard.client().call("SET key new"), "+OK");

    shard.restart_guard();
    signal("CONT", shard.primary.pid);
    wait_until("it has learnt its fate", || shard.primary.status().epoch == Some(Epoch(2)));
    assert_eq!([shard.primary.metric("lease_held"), shard.primary.metric("keys")], [0, 0]);
}

#[test]
fn a_lock_file_has_one_holder_and_a_damaged_one_proves_nothing() {
    let cluster = Cluster::new();
    let (lock, boot) = (cluster.locks.path().join("node"), cluster.locks.path().join("boot"));
    let first = cluster.start("node", &["--boot-id-file", boot.to_str().unwrap()]);
    assert_eq!(std::fs::read_to_string(boot).unwrap(), first.member.boot.to_string());
    let identity = cluster.authority.issue_node().unwrap();
    let args = ["--cluster-id", "test", "--lock-file", lock.to_str().unwrap()];
    let refusal = Server::spawn(&args, &[("RINGCACHE_IDENTITY", &identity)]).outcome().unwrap_err();
    assert!(refusal.contains("another process holds"), "{refusal}");

    let boot = first.member.boot;
    drop(first);
    assert_eq!(cluster.start("node", &[]).status().leases.predecessors, [boot]);
    std::fs::write(lock, b"{\"boots\":[1").unwrap();
    assert_eq!(cluster.start("node", &[]).status().leases.predecessors, []);
}

#[test]
fn a_topology_spreads_between_shards_and_a_held_request_is_split_anew() {
    let cluster = Cluster::new();
    let [borrower, owner, guard] = ["borrower", "owner", "guard"].map(|it| cluster.start(it, &[]));
    signal("STOP", guard.pid);
    let mut topology = Cluster::guarded(1, &borrower, &[&guard]);
    topology.ring = Ring::balanced(2);
    topology.shards.push(Shard { phase: Phase::Lent, ..Shard::new(owner.member.clone(), []) });
    borrower.follow(&topology);
    let key_of = |shard| {
        let mut keys = (0..).map(|nth| format!("key:{nth}"));
        keys.find(|key| topology.ring.owner(Slot::of_key(key.as_bytes())).index() == shard).unwrap()
    };
    let (own, lent) = (key_of(0), key_of(1));

    // Both keys are the borrower's, so the request is held whole, for want of a lease.
    let mut client = borrower.client();
    client.send(format!("MSET {own} a {lent} b\r\nGET {lent}\r\n").as_bytes());
    wait_until("it is held", || borrower.metric("forwarded_commands_total") > 0);
    (topology.epoch, topology.shards[1].phase) = (Epoch(2), Phase::Serving);
    borrower.follow(&topology);
    // Only now, or it would get its lease back a moment before it gives up the slots.
    topology.epoch = Epoch(3);
    topology.shards[0].replicas.clear();
    borrower.follow(&topology);
    wait_until("the owner has it too", || owner.status().epoch == Some(Epoch(3)));
    assert_eq!([client.read(), client.read()], ["+OK", "$1|b"]);
    assert_eq!([borrower.metric("keys"), owner.metric("keys")], [1, 1]);
}
