//! `WAIT` where there are replicas. The tables have its arguments.

use ringcache_control::{Epoch, Ring, Shard, Slot};

use crate::support::{Cluster, Valve};

#[test]
fn it_covers_the_shards_that_the_connection_wrote_to() {
    let cluster = Cluster::new();
    let [mut primary, replica, lone] =
        ["primary", "replica", "lone"].map(|it| cluster.start(it, &[]));
    let valve = Valve::before(primary.member.peer);
    primary.member.peer = valve.address;
    let mut topology = Cluster::guarded(1, &primary, &[&replica]);
    topology.ring = Ring::balanced(2);
    topology.shards.push(Shard::new(lone.member.clone(), []));
    [&primary, &replica, &lone].iter().for_each(|node| node.follow(&topology));
    let [guarded, unguarded] = [0, 1].map(|shard| {
        let mut keys = (0..).map(|nth| format!("key:{nth}"));
        keys.find(|key| topology.ring.owner(Slot::of_key(key.as_bytes())).index() == shard).unwrap()
    });

    let mut forwarded = lone.client();
    forwarded
        .send(format!("SET {guarded} a\r\nGET {unguarded}\r\nWAIT 1 0\r\nPING\r\n").as_bytes());
    assert_eq!([(); 4].map(|()| forwarded.read()), ["+OK", "$-1", ":1", "+PONG"]);
    assert_eq!(replica.metric("keys"), 1);
    assert_eq!(forwarded.call(&format!("SET {unguarded} a")), "+OK");
    assert_eq!(forwarded.call("WAIT 1 50"), ":0");

    for mut client in [primary.client(), primary.cluster_client()] {
        valve.allow(0);
        assert_eq!(client.call(&format!("SET {guarded} b")), "+OK");
        assert_eq!(client.call("WAIT 1 50"), ":0");
        client.send(b"PING\r\nWAIT 1 0\r\n");
        assert_eq!(client.read(), "+PONG");
        valve.open();
        assert_eq!(client.read(), ":1");
    }
}

#[test]
fn a_new_primary_does_not_confirm_a_write_that_the_old_one_took() {
    let cluster = Cluster::new();
    let [old, new, replica] = ["old", "new", "replica"].map(|it| cluster.start(it, &[]));
    let nodes = [&old, &new, &replica];
    nodes.iter().for_each(|node| node.follow(&Cluster::topology(1, &old, &[])));
    let mut client = replica.client();
    assert_eq!(client.call("SET key lost"), "+OK");

    let mut topology = Cluster::guarded(2, &new, &[&replica]);
    topology.shards[0].since = Epoch(2);
    nodes.iter().for_each(|node| node.follow(&topology));
    assert_eq!(client.call("SET other kept"), "+OK");
    assert_eq!(client.call("WAIT 1 0"), ":0");
    assert_eq!(client.call("SET key kept"), "+OK");
    assert_eq!(client.call("WAIT 1 0"), ":1");
}
