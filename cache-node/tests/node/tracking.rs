//! `CLIENT TRACKING`.

use crate::support::{Client, KIB, Local, Node, Server, Sidecar, Supervised, signal};

const EVERYTHING: &str = ">2|$10|invalidate|_";

fn tracking(node: &Node) -> Client {
    let mut client = node.client();
    client.call("HELLO 3");
    assert_eq!(client.call("CLIENT TRACKING on"), "+OK");
    client
}

#[track_caller]
fn expect_notice(client: &mut Client, key: &str) {
    assert_eq!(client.read(), &*format!(">2|$10|invalidate|*1|${}|{key}", key.len()));
}

#[test]
fn each_kind_of_change_is_told_once_wherever_the_key_and_the_client_are() {
    let local = Local::three_shards(&[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &["--near-cache=1Mi"]);
    let mut writer = local.nodes[0].client();
    for mut reader in local.nodes.iter().chain([&*sidecar]).map(tracking) {
        let changes = [
            ("GET cash", "SET cash 1"),
            ("MGET cash loan bank", "APPEND cash 2"),
            ("EVAL return·redis.call('get',KEYS[1]) 1 cash", "PEXPIRE cash 900000"),
            ("LCS cash loan", "MSET cash 3 wage 4 fund 5"),
            ("STRLEN cash", "DEL cash"),
            ("HGETALL cash", "HSET cash a b"),
        ];
        for (read, change) in changes {
            assert!(!reader.call(read).starts_with("-"), "{read}");
            writer.call(change);
            expect_notice(&mut reader, "cash");
        }
        writer.call("DEL cash");
        assert_eq!(reader.call("EXISTS cash"), ":0");
    }
}

#[test]
fn a_clients_own_write_is_told_with_its_reply() {
    let local = Local::three_shards(&[]);
    for mut client in local.nodes.iter().map(tracking) {
        client.call("GET cash");
        assert_eq!(client.call("SET cash 1"), "+OK");
        expect_notice(&mut client, "cash");
        client.call("GET cash");
        assert_eq!(client.call("CLIENT TRACKING off"), "+OK");
        assert_eq!([client.call("SET cash 2"), client.call("PING")], ["+OK", "+PONG"]);
    }
}

#[test]
fn expiry_eviction_and_flushes_are_told() {
    let node = Server::start(&["--memory", "32Mi"]);
    let (mut reader, mut writer) = (tracking(&node), node.client());
    let replies = reader.pipeline(["SET brief 1 PX 300", "GET brief"].map(Client::encode_line));
    assert_eq!(replies, ["+OK", "$1|1"]);
    expect_notice(&mut reader, "brief");

    writer.call("SET cold 1");
    reader.call("GET cold");
    writer.set_all((0..8000).map(|n| n.to_string()), &[0; 10 * KIB]);
    expect_notice(&mut reader, "cold");

    reader.call("GET any");
    writer.call("FLUSHALL");
    assert_eq!(reader.read(), EVERYTHING);
}

#[test]
fn all_copies_are_void_when_slots_move() {
    let mut local = Local::calm("1", "0", &[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    let mut readers = [tracking(&local.nodes[0]), tracking(&sidecar)];
    readers.iter_mut().for_each(|reader| assert_eq!(reader.call("GET cash"), "_"));
    local.scale("--shards 2");
    readers.iter_mut().for_each(|reader| assert_eq!(reader.read(), EVERYTHING));
}

#[test]
fn all_copies_are_void_when_an_owner_falls_silent_though_nothing_fails_over() {
    let mut cluster = Supervised::start(1, 0, Supervised::CALM_MS);
    cluster.stop_control();
    let sidecar = Sidecar::start(cluster.nodes[0].redis, &[]);
    let mut reader = tracking(&sidecar);
    reader.call("GET cash");
    signal("STOP", cluster.nodes[0].pid);
    assert_eq!(reader.read(), EVERYTHING);
}

#[test]
fn what_it_cannot_do_is_refused() {
    let node = Server::start(&[]);
    let mut client = node.client();
    assert!(client.call("CLIENT TRACKING on").starts_with("-ERR CLIENT TRACKING needs RESP3"));
    client.call("HELLO 3");
    assert!(client.call("CLIENT CACHING yes").starts_with("-ERR CLIENT CACHING needs"));
    assert!(client.call("CLIENT TRACKING on BCAST").starts_with("-ERR ringcache tracks"));
    assert_eq!(
        [client.call("CLIENT TRACKING on OPTIN"), client.call("CLIENT CACHING yes")],
        ["+OK"; 2]
    );
}
