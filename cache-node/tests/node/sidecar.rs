//! The sidecar: what it rides out, and what it may do.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::{
    Client, Cluster, Local, MIB, Server, Sidecar, Supervised, Valve, request, signal, throughout,
    wait_until,
};

const PASSWORD: [(&str, &str); 1] = [("RINGCACHE_PASSWORD", "secret")];

#[test]
fn connections_stay_open_and_see_no_error_through_scaling_and_the_replacement_of_every_node() {
    let mut local = Local::calm("2", "1", &[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    let (mut redis, mut memcached, mut round) =
        (sidecar.client(), Client::connect(sidecar.memcached), 0);
    let task = || {
        round += 1;
        let key = round % 50;
        assert_eq!(redis.call(&format!("INCR n{key}")).integer(), (round - 1) / 50 + 1);
        memcached.expect(
            &format!("set m{key} 0 0 2|hi|get m{key}|"),
            &format!("STORED|VALUE m{key} 0 2|hi|END|"),
        );
        assert_eq!(redis.call("MSET cash 1 loan 2 bank 3"), "+OK");
        assert_eq!(redis.call("RENAME cash loan"), "+OK");
    };
    throughout([task], || {
        local.scale("--shards 3");
        local.scale("--shards 2");
        (0..local.nodes.len()).for_each(|node| local.replace(node));
    });
}

#[test]
fn it_finds_the_new_primary_when_the_node_that_it_follows_freezes() {
    let cluster = Supervised::start(1, 1, Supervised::CALM_MS);
    let sidecar = Sidecar::start(cluster.nodes[0].redis, &[]);
    let mut client = sidecar.client();
    assert_eq!([client.call("SET a 1"), client.call("WAIT 1 0")], ["+OK", ":1"]);
    signal("STOP", cluster.nodes[0].pid);
    wait_until("the replica has taken over", || {
        assert_eq!(client.call("GET a"), "$1|1");
        cluster.is_primary(1)
    });
    assert_eq!(client.call("INCR a"), ":2");
}

#[test]
fn it_follows_a_cluster_that_is_formed_anew_at_the_same_address() {
    let first = Server::start(&[]);
    let valve = Valve::before(first.redis);
    let sidecar = Sidecar::start(valve.address, &[]);
    let mut client = sidecar.client();
    assert_eq!(client.call("SET a 1"), "+OK");
    let second = Server::start(&[]);
    second.client().call("SET a 2");
    valve.lead_to(second.redis);
    drop(first);
    assert_eq!(client.call("GET a"), "$1|2");
}

#[test]
fn it_needs_the_password_and_its_clients_do_not() {
    let local = Local::start_with(&["--shards", "2", "--replicas", "0"], &PASSWORD);
    let refusal =
        |environment| Sidecar::spawn(local.nodes[0].redis, &[], environment).outcome().unwrap_err();
    assert!(refusal(&[]).contains("it needs a password"));
    assert!(refusal(&[("RINGCACHE_PASSWORD", "guess")]).contains("the password is wrong"));
    let sidecar = Sidecar::listening(Sidecar::spawn(local.nodes[0].redis, &[], &PASSWORD));
    assert!(sidecar.is_ready());
    let mut client = sidecar.client();
    assert_eq!([client.call("SET a 1"), client.call("AUTH secret")], ["+OK", "+OK"]);
    Client::connect(sidecar.memcached).expect("get a|", "VALUE a 0 1|1|END|");
}

/// Says the messages as a sidecar would, and gives the answer to the last.
fn knock(client: &Client, messages: &[Value]) -> Value {
    let (mut stream, mut answer) = (client.stream(), Value::Null);
    stream.write_all(&[1]).unwrap();
    for message in messages.iter().map(Value::to_string) {
        stream
            .write_all(&[&(message.len() as u32).to_le_bytes(), message.as_bytes()].concat())
            .unwrap();
        let mut len = [0; 4];
        stream.read_exact(&mut len).unwrap();
        answer = serde_json::from_reader(stream.take(u32::from_le_bytes(len).into())).unwrap();
    }
    answer
}

#[test]
fn the_password_does_not_get_the_stream_and_is_not_asked_for_by_another_process() {
    let cluster = Cluster::new();
    let file = cluster.locks.path().join("password");
    std::fs::write(&file, "secret").unwrap();
    let [primary, replica] =
        ["a", "b"].map(|name| cluster.start(name, &["--password-file", file.to_str().unwrap()]));
    primary.follow(&Cluster::topology(1, &primary, &[&replica]));
    let hello = |to, purpose| json!({"versions": {"start": 1, "end": 1}, "from": replica.member.boot, "to": to, "purpose": purpose});
    let say = |messages: &[Value]| knock(&primary.cluster_client(), messages);
    let (own, password) = (primary.member.boot, json!("secret"));

    assert_eq!(say(&[hello(own, json!("topology")), password.clone()]), "proceed");
    assert_eq!(say(&[hello(own, json!("topology")), json!("guess")]), "password");
    for purpose in [json!({"replicate": {}}), json!({"import": {"id": 1}})] {
        assert_eq!(
            say(&[hello(own, purpose), password.clone()])["refused"],
            "only a node of the cluster is sent its stream"
        );
    }
    assert_eq!(
        say(&[hello(replica.member.boot, json!("topology"))])["refused"],
        "another process has this address now"
    );
}

#[test]
fn messages_pass_between_sidecars_and_nodes() {
    let local = Local::three_shards(&[]);
    let [one, other] = [0, 1].map(|node| Sidecar::start(local.nodes[node].redis, &[]));
    let mut subscribers = [one.client(), other.client(), local.nodes[2].client()];
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.call("SUBSCRIBE news"), "*3|$9|subscribe|$4|news|:1");
    }
    let script = "EVAL redis.call('rename',KEYS[1],KEYS[2])·return·redis.call('publish','news','hi') 2 cash loan";
    for mut publisher in [one.client(), local.nodes[0].client()] {
        publisher.call("SET cash 1");
        for command in
            ["PUBLISH news hi", script, "EVAL return·redis.call('publish','news','hi') 0"]
        {
            assert_eq!(publisher.call(command), ":3", "{command}");
            subscribers
                .iter_mut()
                .for_each(|it| assert_eq!(it.read(), "*3|$7|message|$4|news|$2|hi"));
        }
    }
}

#[test]
fn a_reply_that_is_too_long_for_its_memory_fails_alone() {
    let node = Server::start(&[]);
    node.client().set_all(["large"], &vec![b'x'; 5 * MIB]);
    let sidecar = Sidecar::start(node.redis, &["--memory=32Mi"]);
    let replies = sidecar.client().pipeline([
        request!["INCR", "n"],
        request!["GET", "large"],
        request!["INCR", "n"],
    ]);
    assert!(
        replies[1].starts_with("-ERR the reply would pass the forwarder's limit"),
        "{replies:?}"
    );
    assert_eq!([replies[0].integer(), replies[2].integer()], [1, 2]);
}

#[test]
fn it_waits_for_a_cluster_that_has_no_topology_yet() {
    let cluster = Cluster::new();
    let node = cluster.start("a", &[]);
    let process = Sidecar::spawn(node.redis, &[], &[]);
    process.lines().find(|line| line.contains("no topology yet")).unwrap();
    node.follow(&Cluster::topology(1, &node, &[]));
    let sidecar = Sidecar::listening(process);
    wait_until("it is ready", || sidecar.is_ready());
    assert_eq!(sidecar.client().call("INCR n"), ":1");
}

#[test]
fn a_request_that_is_too_long_for_the_nodes_fails_alone() {
    let node = Server::start(&["--memory=32Mi"]);
    let (sidecar, large) = (Sidecar::start(node.redis, &[]), vec![b'x'; 10 * MIB]);
    let requests = [
        request!["INCR", "n"],
        request!["SET", "a", large],
        request!["HGET", "a", large],
        request!["INCR", "n"],
    ];
    let replies = sidecar.client().pipeline(requests);
    assert!(replies[1..3].iter().all(|it| it.starts_with("-ERR Protocol error")), "{replies:?}");
    assert_eq!([replies[0].integer(), replies[3].integer()], [1, 2]);
}

#[test]
fn a_job_that_waits_for_a_frozen_shard_holds_up_no_other() {
    let mut cluster = Supervised::start(3, 1, 30_000);
    cluster.stop_control();
    let sidecar = Sidecar::start(cluster.nodes[0].redis, &[]);
    let key_of = |shard: usize, nth| {
        let mut owner = cluster.nodes[2 * shard].cluster_client();
        // A job goes to the owner of its least key.
        (0..)
            .map(|n| format!("{shard}-{n}"))
            .filter(|key| owner.call(&format!("EXISTS {key}")) == ":0")
            .nth(nth)
            .unwrap()
    };
    let copy = |from, to| request!["COPY", from, to];
    let (stuck, free) = (copy(key_of(0, 0), key_of(2, 0)), copy(key_of(0, 1), key_of(1, 0)));
    signal("STOP", cluster.nodes[4].pid);
    let mut waiting = sidecar.client();
    waiting.send(&stuck);
    wait_until("the job has begun", || cluster.nodes[0].calls("node_lock") > 0);
    assert_eq!(sidecar.client().exchange(&free), ":0");
    signal("CONT", cluster.nodes[4].pid);
    assert_eq!(waiting.read(), ":0");
}
