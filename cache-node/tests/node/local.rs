//! `cache-node local`, as its user sees it.

use std::net::TcpListener;

use crate::support::{Local, Process, signal, wait_until};

#[test]
fn three_replicated_shards_start_and_every_node_serves_every_key() {
    let local = Local::start(&[]);
    assert_eq!(local.roles, ["primary", "replica"].repeat(3));
    let hint = format!("redis-cli -h 127.0.0.1 -p {}", local.nodes[0].redis.port());
    assert!(local.process.lines().any(|line| line.contains(&hint)));

    assert_eq!(local.nodes[0].client().call("SET greeting hello"), "+OK");
    for node in &local.nodes {
        assert_eq!(node.client().call("GET greeting"), "$5|hello", "{node:?}");
    }
}

#[test]
fn ctrl_c_ends_every_node() {
    let mut local = Local::start(&["--shards", "1"]);
    signal("STOP", local.nodes[1].pid);
    signal("INT", local.process.pid());
    assert!(local.process.outcome().is_ok());
}

#[test]
fn killing_the_supervisor_ends_every_node() {
    let mut local = Local::start(&["--shards", "1"]);
    local.process.kill();
    assert!(local.process.outcome().is_err());
}

#[test]
fn a_killed_primary_loses_no_key_and_comes_back_as_a_replica() {
    let mut local = Local::start(&["--shards", "2"]);
    let (names, before) = (local.names.clone(), local.nodes.clone());
    let mut client = before[2].client();
    for key in 0..1000 {
        assert_eq!(client.call(&format!("SET key:{key} {key}")), "+OK");
    }
    // Replication is asynchronous.
    wait_until("the replica has caught up", || {
        before[1].metric("keys") == before[0].metric("keys")
    });

    signal("KILL", before[0].pid);
    local.await_table();
    let after = &local.nodes[0];
    assert_eq!(local.roles[..2], ["replica", "primary"]);
    assert_ne!(after.pid, before[0].pid);
    assert_eq!(
        (local.names, after.redis, after.cluster),
        (names, before[0].redis, before[0].cluster)
    );
    for key in 0..1000 {
        assert_eq!(client.call(&format!("GET key:{key}")).text(), key.to_string());
    }
}

#[test]
fn without_replicas_a_killed_node_comes_back_empty() {
    let mut local = Local::start(&["--shards", "1", "--replicas", "0"]);
    let node = local.nodes[0].clone();
    assert_eq!(node.client().call("SET greeting hello"), "+OK");
    signal("KILL", node.pid);
    local.await_table();
    assert_eq!(local.roles, ["primary"]);
    assert_eq!(node.client().call("GET greeting"), "$-1");
}

#[test]
fn a_taken_port_is_named_with_what_to_do() {
    // The metrics port is 2711 higher, and has to exist.
    let listeners = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let port_of = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let taken = listeners.take(1000).find(|listener| port_of(listener) < 62_000).unwrap();
    let port = port_of(&taken);

    let mut local = Process::spawn(&["local", "--port-offset", &(port - 6379).to_string()], &[]);
    let output = local.outcome().unwrap_err();
    assert!(output.contains(&format!("port {port} is taken")) && output.contains("--port-offset"));
}
