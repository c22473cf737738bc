//! Reads from replicas.

use ringcache_control::{Location, Reads, Topology};

use crate::support::{Client, Cluster, Local, Managed, Sidecar, Valve, throughout, wait_until};

/// A primary that has `a`, and replicas that are in sync.
fn shard<const N: usize>(cluster: &Cluster, edit: impl FnOnce(&mut Topology)) -> [Managed; N] {
    let nodes = std::array::from_fn(|nth| cluster.start(&format!("node-{nth}"), &[]));
    let (primary, replicas) = nodes.split_first().unwrap();
    let mut topology = Cluster::guarded(1, primary, &Vec::from_iter(replicas));
    topology.failover_timeout = 10_000.try_into().unwrap();
    edit(&mut topology);
    nodes.iter().for_each(|node| node.follow(&topology));
    assert_eq!(primary.client().call("SET a 1"), "+OK");
    replicas.iter().for_each(|replica| replica.catch_up_with(primary));
    nodes
}

#[test]
fn readonly_lets_a_replica_answer_reads_and_nothing_else_does_by_default() {
    let cluster = Cluster::new();
    let [_primary, replica] = shard(&cluster, |_| {});
    let mut client = replica.cluster_client();
    assert!(client.call("GET a").starts_with("-MOVED"));
    let mut plain = replica.client();
    assert_eq!([plain.call("READONLY"), plain.call("GET a")], ["+OK", "$1|1"]);
    assert_eq!(replica.calls("get"), 0);

    assert_eq!(
        [client.call("READONLY"), client.call("GET a"), client.call("TTL a")],
        ["+OK", "$1|1", ":-1"]
    );
    assert!(client.call("SET a 2").starts_with("-MOVED"));
    client.call("READWRITE");
    assert!(client.call("GET a").starts_with("-MOVED"));
}

#[test]
fn a_replica_that_is_syncing_or_cut_off_serves_none_and_forwarders_go_to_the_primary() {
    let cluster = Cluster::new();
    let [primary, replica] = ["a", "b"].map(|name| cluster.start(name, &[]));
    let valve = Valve::before(primary.member.peer);
    let mut topology =
        Topology { reads: Reads::Spread, ..Cluster::guarded(1, &primary, &[&replica]) };
    topology.shards[0].primary.peer = valve.address;
    valve.allow(0);
    [&primary, &replica].iter().for_each(|node| node.follow(&topology));
    assert_eq!(primary.client().call("SET a 1"), "+OK");
    let sidecar = Sidecar::start(primary.redis, &[]);
    let (mut direct, mut forwarded) = (replica.cluster_client(), sidecar.client());
    direct.call("READONLY");
    let mut serves_none = |direct: &mut Client, value: &str| {
        let before = replica.calls("get");
        assert!(direct.call("GET a").starts_with("-MOVED"));
        (0..50).for_each(|_| assert_eq!(forwarded.call("GET a"), value));
        assert_eq!(replica.calls("get"), before);
    };
    serves_none(&mut direct, "$1|1");

    valve.open();
    wait_until("the replica serves", || direct.call("GET a") == "$1|1");
    valve.allow(0);
    assert_eq!(primary.client().call("SET a 2"), "+OK");
    wait_until("the replica has stopped", || direct.call("GET a").starts_with("-MOVED"));
    serves_none(&mut direct, "$1|2");
}

#[test]
fn spread_reads_reach_every_copy_and_a_node_with_a_copy_uses_its_own() {
    let cluster = Cluster::new();
    let nodes: [_; 3] = shard(&cluster, |topology| topology.reads = Reads::Spread);
    let calls = || nodes.each_ref().map(|node| node.calls("get"));
    nodes.iter().for_each(|node| assert_eq!(node.client().call("GET a"), "$1|1"));
    assert_eq!(calls(), [1; 3]);

    let sidecar = Sidecar::start(nodes[0].redis, &[]);
    let mut client = sidecar.client();
    client.call("WATCH a");
    (0..30).for_each(|_| assert_eq!(client.call("GET a"), "$1|1"));
    assert_eq!(calls(), [31, 1, 1]);
    client.call("UNWATCH");
    (0..900).for_each(|_| assert_eq!(client.call("GET a"), "$1|1"));
    assert!(calls().iter().all(|&count| count > 200), "{:?}", calls());
}

#[test]
fn the_nearest_copy_is_that_in_the_sidecars_zone() {
    let cluster = Cluster::new();
    let nodes: [_; 3] = shard(&cluster, |topology| {
        topology.reads = Reads::Nearest;
        topology.locations.extend((0..3).map(|nth| {
            let (machine, zone) = (Some(format!("machine-{nth}")), Some(format!("zone-{nth}")));
            (format!("node-{nth}"), Location { machine, zone })
        }));
    });
    for location in ["--zone=zone-1", "--machine=machine-2"] {
        let sidecar = Sidecar::start(nodes[0].redis, &[location]);
        let mut client = sidecar.client();
        (0..20).for_each(|_| assert_eq!(client.call("GET a"), "$1|1"));
    }
    assert_eq!(nodes.each_ref().map(|node| node.calls("get")), [0, 20, 20]);
}

#[test]
fn a_replica_hides_a_key_that_has_expired_and_keeps_it_for_a_late_extension() {
    let cluster = Cluster::new();
    let [primary, replica] = ["a", "b"].map(|name| cluster.start(name, &[]));
    let (valve, mut topology) =
        (Valve::before(primary.member.peer), Cluster::guarded(1, &primary, &[&replica]));
    (topology.shards[0].primary.peer, topology.failover_timeout) =
        (valve.address, 30_000.try_into().unwrap());
    [&primary, &replica].iter().for_each(|node| node.follow(&topology));
    let (mut writer, mut reader) = (primary.client(), replica.cluster_client());
    reader.call("READONLY");
    writer.call("SET a 1 PX 3000");
    replica.catch_up_with(&primary);
    valve.allow(0);
    assert_eq!(writer.call("PERSIST a"), ":1");
    wait_until("it has expired on the replica", || reader.call("GET a") == "$-1");
    valve.open();
    replica.catch_up_with(&primary);
    assert_eq!(reader.call("GET a"), "$1|1");
}

#[test]
fn no_key_is_missed_while_slots_move() {
    let mut local = Local::calm("2", "1", &["--spread-reads"]);
    let keys = || (0..200).map(|n| format!("GET {n}"));
    let mut writer = local.nodes[0].client();
    writer.set_all((0..200).map(|n| n.to_string()), b"1");
    assert_eq!(writer.call("WAIT 1 0"), ":1");
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    let tasks = [sidecar.client(), local.nodes[1].client()].map(|mut client| {
        move || {
            assert!(
                client
                    .pipeline(keys().map(|it| Client::encode_line(&it)))
                    .iter()
                    .all(|it| *it == "$1|1")
            )
        }
    });
    throughout(tasks, || ["--shards 3", "--shards 1"].into_iter().for_each(|it| local.scale(it)));
    assert!(local.calls("get").iter().all(|&count| count > 0));
}

#[test]
fn a_replica_tells_a_tracking_client_of_changes_and_of_losing_its_primary() {
    let cluster = Cluster::new();
    let [mut primary, replica] = shard(&cluster, |_| {});
    let mut client = replica.cluster_client();
    client.pipeline(["HELLO 3", "READONLY", "CLIENT TRACKING on"].map(Client::encode_line));
    assert_eq!(client.call("GET a"), "$1|1");
    primary.client().call("SET a 2");
    assert_eq!(client.read(), ">2|$10|invalidate|*1|$1|a");
    assert_eq!(client.call("GET a"), "$1|2");
    primary.server.process.kill();
    assert_eq!(client.read(), ">2|$10|invalidate|_");
}
