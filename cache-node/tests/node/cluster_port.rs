//! The port that speaks Redis Cluster.

use std::net::SocketAddr;

use crate::support::{Client, Local, Node, Reply, Server, request};

const SLOTS: usize = 16384;

/// Each slot's primary, and then its replicas.
type SlotMap = Vec<Vec<SocketAddr>>;

fn assign(map: &mut SlotMap, first: i64, last: i64, nodes: &[SocketAddr]) {
    for slot in &mut map[first as usize..=last as usize] {
        assert!(slot.is_empty(), "a slot of {first}-{last} is listed twice");
        slot.extend(nodes);
    }
}

fn address(host: &Reply, port: &Reply) -> SocketAddr {
    format!("{}:{}", host.text(), port.integer()).parse().unwrap()
}

fn by_slots(client: &mut Client) -> SlotMap {
    let mut map = vec![Vec::new(); SLOTS];
    for range in client.call("CLUSTER SLOTS").items().iter().map(Reply::items) {
        let node = |fields: Vec<Reply>| {
            assert!(fields.len() <= 4 && fields[2].text().len() == 40, "{fields:?}");
            address(&fields[0], &fields[1])
        };
        let nodes: Vec<_> = range[2..].iter().map(Reply::items).map(node).collect();
        assign(&mut map, range[0].integer(), range[1].integer(), &nodes);
    }
    map
}

fn by_shards(client: &mut Client) -> SlotMap {
    let mut map = vec![Vec::new(); SLOTS];
    for shard in client.call("CLUSTER SHARDS").items() {
        let mut nodes = shard.field("nodes").items();
        nodes.sort_by_key(|node| node.field("role").text() != "master");
        let nodes: Vec<_> = nodes
            .iter()
            .map(|node| address(&node.field("endpoint"), &node.field("port")))
            .collect();
        for range in shard.field("slots").items().chunks(2) {
            assign(&mut map, range[0].integer(), range[1].integer(), &nodes);
        }
    }
    map
}

fn by_nodes(rows: &[Vec<&str>]) -> SlotMap {
    let mut map = vec![Vec::new(); SLOTS];
    for primary in rows.iter().filter(|row| row[2].ends_with("master")) {
        let replicas = rows.iter().filter(|row| row[2].ends_with("slave") && row[3] == primary[0]);
        let nodes: Vec<_> = [primary].into_iter().chain(replicas).map(|row| listed(row)).collect();
        for range in &primary[8..] {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            assign(&mut map, first.parse().unwrap(), last.parse().unwrap(), &nodes);
        }
    }
    map
}

fn listed(row: &[&str]) -> SocketAddr {
    row[1].split_once('@').unwrap().0.parse().unwrap()
}

fn check_nodes(node: &Node, expected: &SlotMap) {
    let mut client = node.cluster_client();
    let text = client.call("CLUSTER NODES").text();
    assert!(text.ends_with('\n') && !text.contains('\r'));
    let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(' ').collect()).collect();
    assert!(by_nodes(&rows) == *expected, "{text}");
    let myself = rows.iter().filter(|row| row[2].starts_with("myself,"));
    let myself: Vec<_> = myself.map(|row| (row[0].to_owned(), listed(row))).collect();
    assert_eq!(myself, [(client.call("CLUSTER MYID").text(), node.cluster)]);
}

#[test]
fn every_node_gives_the_same_whole_map_in_all_three_forms() {
    let local = Local::start(&[]);
    let map = by_slots(&mut local.nodes[0].cluster_client());
    for shard in local.nodes.chunks(2) {
        let owned = map.iter().filter(|nodes| **nodes == [shard[0].cluster, shard[1].cluster]);
        assert!((SLOTS / 3..=SLOTS / 3 + 1).contains(&owned.count()));
    }
    assert!(map.iter().all(|nodes| nodes.len() == 2));

    for node in &local.nodes {
        check_nodes(node, &map);
        let mut client = node.cluster_client();
        let info = client.fields("CLUSTER INFO");
        let fields = ["state", "slots_assigned", "known_nodes", "size"];
        assert_eq!(fields.map(|name| &info[&format!("cluster_{name}")]), ["ok", "16384", "6", "3"]);
        for hello in ["HELLO 2", "HELLO 3"] {
            client.call(hello);
            assert!(by_slots(&mut client) == map && by_shards(&mut client) == map, "{node:?}");
        }
    }
}

#[test]
fn a_node_that_runs_alone_owns_every_slot() {
    let server = Server::start(&[]);
    let map = vec![vec![server.cluster]; SLOTS];
    assert!(by_slots(&mut server.cluster_client()) == map);
    check_nodes(&server, &map);
}

#[test]
fn a_key_is_served_by_its_owner_and_redirected_by_the_others() {
    let local = Local::three_shards(&[]);
    let mut clients: Vec<_> = local.nodes.iter().map(Node::cluster_client).collect();
    let map = by_slots(&mut clients[0]);
    for key in 0..100 {
        let slot = clients[0].call(&format!("CLUSTER KEYSLOT {key}")).integer();
        let owner = map[slot as usize][0];
        for (node, client) in local.nodes.iter().zip(&mut clients) {
            let wanted =
                if node.cluster == owner { ":1" } else { &format!("-MOVED {slot} {owner}") };
            assert_eq!(client.call(&format!("INCR {key}")), wanted);
        }
        assert_eq!(local.nodes[0].client().call(&format!("GET {key}")), "$1|1");
    }
}

#[test]
fn a_replica_redirects_to_its_primary_and_says_what_it_is() {
    let local = Local::start(&["--shards", "1"]);
    let (mut replica, primary) = (local.nodes[1].cluster_client(), local.nodes[0].cluster);
    for command in ["GET foo", "SET foo x"] {
        assert_eq!(replica.call(command), &*format!("-MOVED 12182 {primary}"));
    }
    let info = replica.fields("INFO replication");
    assert_eq!([&info["role"], &info["master_port"]], ["slave", &primary.port().to_string()]);
    // A client of the plain port would send no writes to a replica.
    assert_eq!(local.nodes[1].client().fields("INFO")["role"], "master");
}

#[test]
fn several_keys_must_share_a_slot_even_on_one_node() {
    let server = Server::start(&[]);
    let mut client = server.cluster_client();
    for command in ["MSET a 1 b 2", "MGET a b", "DEL a b", "UNLINK a b", "EXISTS {a}1 {a}2 b"] {
        assert_eq!(client.call(command), "-CROSSSLOT Keys in request don't hash to the same slot");
    }
    assert_eq!(client.call("DBSIZE"), ":0");
    assert_eq!(client.call("MSET {user}:a 1 b:{user} 2"), "+OK");
    assert_eq!(client.call("MGET {user}:a user b:{user}"), "*3|$1|1|$-1|$1|2");
}

#[test]
fn a_slot_comes_from_the_first_hash_tag_that_is_not_empty() {
    let server = Server::start(&[]);
    let mut client = server.cluster_client();
    let mut slot = |key: &str| client.exchange(&request!["CLUSTER", "KEYSLOT", key]).integer();
    // The first is CRC16's published check value.
    assert_eq!(["123456789", "foo", ""].map(&mut slot), [0x31c3, 12182, 0]);
    for (key, tag) in
        [("x{foo}y", "foo"), ("{foo}{bar}", "foo"), ("}{foo}", "foo"), ("{{a}}", "{a")]
    {
        assert_eq!(slot(key), slot(tag), "{key}");
    }
    for key in ["{}{foo}", "{foo", "foo}"] {
        assert!(![12182, 0].contains(&slot(key)), "{key}");
    }
}

#[test]
fn what_cluster_clients_send_on_connecting_is_answered() {
    let server = Server::start(&[]);
    let mut client = server.cluster_client();
    for command in ["READONLY", "READWRITE", "ASKING", "SELECT 0", "CLIENT SETINFO LIB-NAME x"] {
        assert_eq!(client.call(command), "+OK", "{command}");
    }
    assert_eq!(client.call("SELECT 1"), "-ERR SELECT is not allowed in cluster mode");
    assert_eq!(client.call("CLUSTER x"), "-ERR unknown subcommand 'x'. Try CLUSTER HELP.");
    assert_eq!(
        client.call("CLUSTER KEYSLOT"),
        Reply::line("-ERR wrong number of arguments for 'cluster|keyslot' command")
    );
}
