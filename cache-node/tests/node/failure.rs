//! Faults under the real control loop.

use ringcache_control::admin::Holding;
use ringcache_control::{Epoch, Phase, Slot};

use crate::support::{Client, KIB, Model, Supervised, Valve, signal, wait_until};

const CALM_MS: u64 = Supervised::CALM_MS;
const PROMOTIONS: &str = "failovers_total{keys=\"kept\"}";

/// Fills the cache through `node`, and returns once every replica has it all.
fn filled(cluster: &Supervised, node: usize) -> Model {
    let (mut model, mut client) = (Model::new(1, 300), cluster.nodes[node].client());
    model.fill(&mut client, 4 * KIB);
    let replicas = cluster.shard(0).replicas.len() as i64;
    assert_eq!(client.call(&format!("WAIT {replicas} 0")).integer(), replicas);
    model
}

fn assert_no_failover(cluster: &Supervised) {
    assert_eq!(cluster.shard(0).since, Epoch::default());
    assert_eq!(cluster.shard(0).phase, Phase::Serving);
}

/// Lets this much of a node's own time pass, for faults that have to last.
fn outlast(cluster: &Supervised, node: usize, millis: u64) {
    let uptime = || cluster.nodes[node].status().leases.uptime_ms;
    let end = uptime() + millis;
    wait_until("the fault has lasted", || uptime() > end);
}

#[test]
fn a_thawed_primary_takes_no_write_serves_no_old_value_and_rejoins_as_a_replica() {
    let mut cluster = Supervised::start(1, 1, CALM_MS);
    let (old, new) = (&cluster.nodes[0], &cluster.nodes[1]);
    let (mut plain, mut direct) = (old.client(), old.cluster_client());
    assert_eq!(plain.call("SET key old"), "+OK");
    assert_eq!(direct.call("GET key"), "$3|old");
    assert_eq!(plain.call("WAIT 1 0"), ":1");

    signal("STOP", old.pid);
    // Held by the replica until it has taken over.
    assert_eq!(new.client().call("GET key"), "$3|old");
    assert_eq!(new.client().call("SET key new"), "+OK");
    assert_eq!(new.metric(PROMOTIONS), 1);
    // These wait in its sockets, and are the first that it sees. No control loop warns it.
    cluster.stop_control();
    plain.send(b"GET key\r\n");
    direct.send(b"SET key stale\r\n");
    signal("CONT", cluster.nodes[0].pid);
    assert_eq!(plain.read(), "$3|new");
    assert!(direct.read().starts_with("-MOVED"));

    cluster.start_control();
    cluster.await_whole();
    assert!(cluster.is_primary(1));
    assert_eq!(plain.call("GET key"), "$3|new");
}

#[test]
fn a_primary_that_restarts_with_no_control_loop_does_not_wipe_its_replica() {
    let mut cluster = Supervised::start(1, 1, CALM_MS);
    let model = filled(&cluster, 0);
    cluster.stop_control();
    cluster.restart(0);
    outlast(&cluster, 0, CALM_MS);
    assert!(!cluster.nodes[0].is_ready());
    assert_eq!(cluster.nodes[1].metric("keys"), 300);

    cluster.start_control();
    cluster.await_whole();
    assert!(cluster.is_primary(1));
    model.assert_held_by(&mut cluster.nodes[0].client());
}

#[test]
fn a_control_loop_that_reaches_no_node_changes_nothing() {
    let mut cluster = Supervised::start(1, 1, CALM_MS);
    let model = filled(&cluster, 0);
    cluster.stop_control();
    let commits = cluster.commits().len();
    cluster.start_blind_control();
    wait_until("every probe has failed", || cluster.view().informed);
    outlast(&cluster, 0, 2 * CALM_MS);
    assert_eq!(cluster.commits().len(), commits);
    model.assert_held_by(&mut cluster.nodes[1].client());
}

#[test]
fn a_frozen_replica_is_dropped_and_is_a_guard_again_once_it_has_caught_up() {
    let cluster = Supervised::start(1, 1, CALM_MS);
    let (mut model, mut client) = (Model::new(2, 100), cluster.nodes[0].client());
    signal("STOP", cluster.nodes[1].pid);
    wait_until("the replica is dropped", || {
        model.run(&mut client, 20);
        !cluster.shard(0).replicas[0].in_sync()
    });
    model.run(&mut client, 20);
    signal("CONT", cluster.nodes[1].pid);
    cluster.await_whole();
    assert_no_failover(&cluster);
}

#[test]
fn a_half_synced_copy_is_never_promoted_over_a_whole_one_and_the_sync_resumes() {
    let mut cluster = Supervised::unformed(1, 2, CALM_MS, &[]);
    let valve = Valve::before(cluster.nodes[0].member.peer);
    cluster.edit_candidate(0, |pod| pod.peer = valve.address);
    cluster.start_control();
    cluster.await_whole();
    let model = filled(&cluster, 0);

    // Node 1 would be the first choice of two equal copies. It dies in mid-sync, and starts anew.
    for _ in 0..2 {
        cluster.kill(1);
        valve.allow(200 * KIB);
        cluster.restart(1);
        let is_syncing = || matches!(cluster.nodes[1].status().holding, Holding::Partial { .. });
        wait_until("the sync has begun", is_syncing);
    }
    cluster.restart(0);
    drop(valve);
    cluster.await_whole();
    assert!(cluster.is_primary(2));
    model.assert_held_by(&mut cluster.nodes[1].client());
    assert_eq!(cluster.nodes[1].metric("keys"), 300);
}

#[test]
fn a_primary_at_its_connection_limit_is_not_replaced() {
    let mut cluster = Supervised::unformed(1, 1, CALM_MS, &["--memory", "32Mi"]);
    cluster.start_control();
    cluster.await_whole();
    let mut first = cluster.nodes[0].client();
    let limit: u64 = first.fields("INFO clients")["maxclients"].parse().unwrap();
    rlimit::increase_nofile_limit(4 * limit).unwrap();
    let admitted = || {
        let mut client = cluster.nodes[0].client();
        client.try_call("PING").is_ok_and(|reply| reply == "+PONG").then_some(client)
    };
    let crowd: Vec<Client> = std::iter::from_fn(admitted).collect();
    assert_eq!(crowd.len() as u64, limit - 1);

    outlast(&cluster, 0, 2 * CALM_MS);
    assert_no_failover(&cluster);
    assert_eq!(first.call("SET key value"), "+OK");
    assert_eq!(cluster.nodes[1].client().call("GET key"), "$5|value");
}

#[test]
fn behind_proxies_on_loopback_nodes_know_each_other_and_fail_over() {
    let mut cluster = Supervised::unformed(1, 2, CALM_MS, &[]);
    let mut proxies = Vec::new();
    for node in 0..3 {
        cluster.edit_candidate(node, |pod| {
            for address in [&mut pod.admin, &mut pod.peer] {
                *address = proxies.push_mut(Valve::before(*address)).address;
            }
        });
    }
    cluster.start_control();
    cluster.await_whole();
    let model = filled(&cluster, 1);
    cluster.restart(0);
    cluster.await_whole();
    model.assert_held_by(&mut cluster.nodes[0].client());
}

#[test]
fn a_node_of_another_cluster_at_a_dead_primarys_address_is_neither_followed_nor_steered() {
    let mut cluster = Supervised::unformed(1, 1, CALM_MS, &[]);
    let member = &cluster.nodes[0].member;
    let [admin, peer] = [member.admin, member.peer].map(Valve::before);
    cluster.edit_candidate(0, |pod| (pod.admin, pod.peer) = (admin.address, peer.address));
    cluster.start_control();
    cluster.await_whole();
    let model = filled(&cluster, 0);
    // It has the same name and cluster id, so that only its certificate tells it apart.
    let other = Supervised::start(1, 0, CALM_MS);
    let stranger = &other.nodes[0];
    let topology = stranger.topology().unwrap();

    admin.lead_to(stranger.member.admin);
    peer.lead_to(stranger.member.peer);
    cluster.kill(0);
    // The handshake fails, which comes before any greeting or request.
    let mut log = cluster.nodes[1].server.process.lines();
    assert!(log.any(|line| line.contains("invalid peer certificate")));
    wait_until("the replica has taken over", || cluster.is_primary(1));
    model.assert_held_by(&mut cluster.nodes[1].client());
    assert_eq!(stranger.topology().unwrap(), topology);
    assert_eq!([stranger.metric("keys"), stranger.metric("syncs_total{kind=\"full\"}")], [0, 0]);
}

#[test]
fn a_primary_that_is_asked_to_end_is_replaced_on_its_own_word() {
    // With this timeout, waiting for its lease would pass through `TakingOver`.
    let mut cluster = Supervised::start(1, 1, 3000);
    let (mut model, mut client) = (Model::new(3, 100), cluster.nodes[1].client());
    model.run(&mut client, 500);
    signal("TERM", cluster.nodes[0].pid);
    cluster.nodes[0].server.process.outcome().unwrap();
    model.assert_held_by(&mut client);
    assert!(cluster.commits().iter().all(|(_, it)| it.shards[0].phase != Phase::TakingOver));
}

#[test]
fn without_replicas_a_range_passes_on_empty_and_returns_with_no_old_value() {
    let cluster = Supervised::start(3, 0, 700);
    let ring = &cluster.commits()[0].1.ring;
    let keys = (0..200).map(|nth| format!("key:{nth}"));
    let (lost, kept): (Vec<_>, Vec<_>) =
        keys.partition(|key| ring.owner(Slot::of_key(key.as_bytes())).index() == 0);
    let mut client = cluster.nodes[1].client();
    let mget = |client: &mut Client, keys: &[String]| {
        client.call(&format!("MGET {}", keys.join(" "))).items()
    };
    client.set_all(lost.iter().chain(&kept), b"first");

    // The second time shows whether the neighbours kept anything from the first.
    for _ in 0..2 {
        signal("STOP", cluster.nodes[0].pid);
        wait_until("the range has passed on", || cluster.shard(0).phase == Phase::Lent);
        assert!(mget(&mut client, &lost).iter().all(|value| *value == "$-1"));
        client.set_all(&lost, b"lent");
        assert_eq!(client.call("DBSIZE"), ":200");

        signal("CONT", cluster.nodes[0].pid);
        cluster.await_whole();
        assert!(mget(&mut client, &lost).iter().all(|value| *value == "$-1"));
        assert_eq!(client.call("DBSIZE").integer(), kept.len() as i64);
        client.set_all(&lost, b"returned");
    }
    assert!(mget(&mut client, &kept).iter().all(|value| *value == "$5|first"));
}
