//! The commands about all keys, over several shards.

use crate::support::{Client, Local, Node};

/// Sorted.
fn write_keys(client: &mut Client, count: usize) -> Vec<String> {
    let keys: Vec<_> = (0..count).map(|key| format!("key:{key:05}")).collect();
    client.set_all(&keys, b"x");
    keys
}

fn listed(client: &mut Client, pattern: &str) -> Vec<String> {
    let mut keys = client.call(&format!("KEYS {pattern}")).texts();
    keys.sort();
    keys
}

#[test]
fn the_plain_port_lists_every_shard() {
    let local = Local::three_shards(&["--workers", "2"]);
    let keys = write_keys(&mut local.nodes[0].client(), 3000);
    for (node, options) in local.nodes.iter().zip(["", "COUNT 77", "COUNT 100000"]) {
        let mut client = node.client();
        assert_eq!(client.call("DBSIZE"), ":3000");
        assert!(listed(&mut client, "*") == keys);
        assert_eq!(listed(&mut client, "key:0000?"), keys[..10]);
        assert!(client.scan(options) == keys, "{options}");
        assert_eq!(client.scan("MATCH key:0000? COUNT 500"), keys[..10]);
    }
}

#[test]
fn the_cluster_ports_list_each_key_once_between_them() {
    let local = Local::three_shards(&[]);
    let keys = write_keys(&mut local.nodes[0].client(), 3000);
    let mut all = Vec::new();
    for mut client in local.nodes.iter().map(Node::cluster_client) {
        let own = client.scan("COUNT 50");
        assert!(listed(&mut client, "*") == own);
        assert_eq!(client.call("DBSIZE").integer(), own.len() as i64);
        all.extend(own);
    }
    all.sort();
    assert!(all == keys);
}

#[test]
fn scan_finds_every_lasting_key_while_others_come_and_go() {
    let local = Local::three_shards(&[]);
    let mut writer = local.nodes[1].client();
    // One slot, so that its part of the index has to split under the cursor.
    let lasting: Vec<_> = (0..1000).map(|key| format!("{{tag}}lasting:{key}")).collect();
    writer.set_all(&lasting, b"x");
    let mut pages = 0;
    let found = local.nodes[0].client().scan_while("COUNT 50", || {
        pages += 1;
        if pages <= 30 {
            writer.set_all((0..200).map(|key| format!("{{tag}}{pages}:{key}")), b"x");
            assert_eq!(writer.call(&format!("DEL {{tag}}{pages}:0 {{tag}}{pages}:1")), ":2");
        }
    });
    assert!(pages > 10);
    assert_eq!(lasting.iter().find(|key| found.binary_search(key).is_err()), None);
}

#[test]
fn a_cursor_from_one_node_goes_on_at_another() {
    let local = Local::three_shards(&[]);
    let keys = write_keys(&mut local.nodes[0].client(), 1000);
    let (mut cursor, mut found) = ("0".to_owned(), Vec::new());
    for node in local.nodes.iter().cycle() {
        let page = node.client().call(&format!("SCAN {cursor} COUNT 50")).items();
        found.extend(page[1].texts());
        cursor = page[0].text();
        if cursor == "0" {
            break;
        }
    }
    found.sort();
    assert!(found == keys);
}

#[test]
fn flushall_empties_one_shard_on_the_cluster_port_and_all_on_the_plain_one() {
    let local = Local::three_shards(&[]);
    write_keys(&mut local.nodes[0].client(), 300);
    let is_empty = || Vec::from_iter(local.nodes.iter().map(|node| node.metric("keys") == 0));
    assert_eq!(local.nodes[1].cluster_client().call("FLUSHALL"), "+OK");
    assert_eq!(is_empty(), [false, true, false]);
    assert_eq!(local.nodes[1].client().call("FLUSHALL"), "+OK");
    assert_eq!(is_empty(), [true; 3]);
}
