//! A replica ends up with what its primary had.

use std::collections::HashSet;

use ringcache_control::admin::Holding;

use crate::support::{Cluster, KIB, MIB, Managed, Model, Valve, signal, wait_until};

const FULL_SYNCS: &str = "syncs_total{kind=\"full\"}";

struct Pair {
    primary: Managed,
    replica: Managed,
    /// On the stream, from the primary to the replica.
    valve: Valve,
}

impl Pair {
    /// The replica has not been told its role yet.
    fn apart(primary_args: &[&str], replica_args: &[&str]) -> Self {
        let cluster = Cluster::new();
        let mut primary = cluster.start("primary", primary_args);
        let replica = cluster.start("replica", replica_args);
        let valve = Valve::before(primary.member.peer);
        primary.member.peer = valve.address;
        primary.follow(&Cluster::topology(1, &primary, &[]));
        Self { primary, replica, valve }
    }

    fn in_sync(primary_args: &[&str], replica_args: &[&str]) -> Self {
        let pair = Self::apart(primary_args, replica_args);
        pair.join();
        pair.replica.catch_up_with(&pair.primary);
        pair
    }

    fn join(&self) {
        let topology = Cluster::topology(2, &self.primary, &[&self.replica]);
        [&self.primary, &self.replica].iter().for_each(|node| node.follow(&topology));
    }

    fn is_syncing(&self) -> bool {
        matches!(self.replica.status().holding, Holding::Partial { .. })
    }

    fn fail_over(&mut self) {
        self.replica.catch_up_with(&self.primary);
        self.primary.server.process.kill();
        self.replica.take_over_from(&self.primary);
    }
}

#[test]
fn a_full_sync_in_the_midst_of_changes_ends_in_an_equal_copy() {
    let mut pair = Pair::apart(&["--workers", "2"], &[]);
    let (mut model, mut client) = (Model::new(4, 6000), pair.primary.client());
    // Far more than sockets hold, so that the valve holds up the primary's walk too.
    model.fill(&mut client, 4 * KIB);
    model.large_share = 0.001;
    pair.valve.allow(64 * KIB);
    pair.join();
    wait_until("the sync has begun", || pair.is_syncing());
    assert!(!pair.replica.is_ready());

    let mut rounds = 0;
    wait_until("the sync has ended", || {
        pair.valve.allow(512 * KIB);
        model.run(&mut client, 100);
        rounds += 1;
        !pair.is_syncing()
    });
    // It is ready only once the control loop has made it a guard.
    assert!(rounds > 10 && !pair.replica.is_ready());
    pair.replica.follow(&Cluster::guarded(3, &pair.primary, &[&pair.replica]));
    assert!(pair.replica.is_ready());
    pair.valve.open();
    pair.fail_over();
    model.assert_held_by(&mut pair.replica.client());
}

#[test]
fn every_kind_of_change_reaches_the_replica() {
    let mut pair = Pair::in_sync(&[], &["--workers", "2"]);
    let mut client = pair.primary.client();
    client.set_all((0..100).map(|key| format!("flushed:{key}")), b"x");
    assert_eq!(client.call("FLUSHALL"), "+OK");
    let mut model = Model::new(5, 300);
    model.large_share = 0.01;
    model.run(&mut client, 5000);
    assert_eq!(client.call("SET brief x PX 1"), "+OK");
    wait_until("the key has expired", || client.call("GET brief") == "$-1");

    pair.fail_over();
    model.assert_held_by(&mut pair.replica.client());
}

#[test]
fn a_broken_link_resumes_without_a_full_sync() {
    let mut pair = Pair::in_sync(&[], &[]);
    let (mut model, mut client) = (Model::new(6, 300), pair.primary.client());
    for _ in 0..3 {
        pair.valve.allow(20 * KIB);
        model.run(&mut client, 2000);
        pair.valve.cut();
        pair.valve.open();
        pair.replica.catch_up_with(&pair.primary);
    }
    assert_eq!(pair.primary.metric(FULL_SYNCS), 1);
    pair.fail_over();
    model.assert_held_by(&mut pair.replica.client());
}

#[test]
fn evictions_reach_the_replica() {
    // The replica has room for everything, so it drops only what it is told to.
    let mut pair = Pair::in_sync(&["--memory", "32Mi"], &[]);
    let mut client = pair.primary.client();
    for round in 0..20 {
        client.set_all((0..200).map(|key| format!("{round}:{key}")), &[b'.'; 10 * KIB]);
        pair.replica.catch_up_with(&pair.primary);
    }
    let kept: HashSet<_> = client.scan("COUNT 1000").into_iter().collect();
    assert!((1000..3000).contains(&kept.len()), "{}", kept.len());
    wait_until("both hold as many keys", || {
        pair.replica.metric("keys") == pair.primary.metric("keys")
    });
    assert_eq!(pair.primary.metric(FULL_SYNCS), 1);

    pair.fail_over();
    assert!(pair.replica.client().scan("COUNT 1000").iter().all(|key| kept.contains(key)));
}

#[test]
fn a_stopped_replica_holds_up_no_write_and_syncs_again() {
    let mut pair = Pair::in_sync(&["--memory", "64Mi"], &["--memory", "64Mi"]);
    let (mut model, mut client) = (Model::new(7, 300), pair.primary.client());
    model.run(&mut client, 1000);
    pair.replica.catch_up_with(&pair.primary);

    signal("STOP", pair.replica.pid);
    // More than the primary could keep for it.
    client.set_all(["ballast"; 80], &vec![b'.'; MIB]);
    assert_eq!(client.call("DEL ballast"), ":1");
    model.run(&mut client, 1000);
    signal("CONT", pair.replica.pid);

    pair.replica.catch_up_with(&pair.primary);
    assert!(pair.primary.metric(FULL_SYNCS) > 1);
    pair.fail_over();
    model.assert_held_by(&mut pair.replica.client());
}

#[test]
fn a_primary_that_is_asked_to_end_with_no_control_loop_loses_no_acknowledged_write() {
    let mut pair = Pair::in_sync(&[], &[]);
    let mut client = pair.primary.client();
    // The replica is behind when the signal comes, and the writes go on through it.
    pair.valve.allow(0);
    let writer = std::thread::spawn(move || {
        let replies = std::iter::from_fn(|| client.try_call("INCR count").ok());
        // With nobody to take over, the last is held and then refused.
        replies.take_while(|reply| reply.starts_with(":")).last().unwrap().integer()
    });
    wait_until("writes are under way", || pair.primary.metric("keys") == 1);
    signal("TERM", pair.primary.pid);
    wait_until("the primary is leaving", || !pair.primary.is_ready());
    pair.valve.open();
    pair.primary.server.process.outcome().unwrap();
    pair.valve.cut();

    pair.replica.take_over_from(&pair.primary);
    let (acknowledged, held) = (writer.join().unwrap(), pair.replica.client().call("GET count"));
    assert!(held.text().parse::<i64>().unwrap() >= acknowledged, "{held:?} of {acknowledged}");
}

#[test]
fn a_deposed_primary_gives_up_its_own_writes_and_follows_the_new_one() {
    let pair = Pair::in_sync(&[], &[]);
    let (old, new) = (&pair.primary, &pair.replica);
    let mut model = Model::new(8, 100);
    model.run(&mut old.client(), 500);
    new.catch_up_with(old);
    pair.valve.allow(0);
    assert_eq!(old.client().call("SET stray x"), "+OK");
    new.take_over_from(old);
    pair.valve.cut();
    pair.valve.open();

    let mut topology = Cluster::topology(4, new, &[old]);
    topology.shards[0].inherits = Some(old.member.boot);
    [new, old].iter().for_each(|node| node.follow(&topology));
    model.run(&mut old.client(), 500);
    old.catch_up_with(new);
    old.take_over_from(new);
    model.assert_held_by(&mut old.client());
}

#[test]
fn a_replica_with_less_memory_evicts_a_value_that_it_cannot_hold_and_keeps_the_rest() {
    let cluster = Cluster::new();
    let (primary, replica) =
        (cluster.start("primary", &[]), cluster.start("replica", &["--memory", "32Mi"]));
    let topology = Cluster::topology(1, &primary, &[&replica]);
    primary.follow(&topology);
    let (mut client, large) = (primary.client(), vec![b'.'; 12 * MIB]);
    client.set_all(["small", "grows"], b"x");
    client.set_all(["large"], &large);
    replica.follow(&topology);
    replica.catch_up_with(&primary);
    client.set_all(["grows"], &large);
    client.set_all(["later"], b"x");
    replica.catch_up_with(&primary);
    assert_eq!([replica.metric("keys"), primary.metric("syncs_total{kind=\"full\"}")], [2, 1]);
}
