//! The plain port, where any node stands for the whole cluster.

use crate::support::{Client, Local, MIB, Model, Node, Reply, request};

#[test]
fn a_random_pipeline_of_large_and_small_values_is_answered_in_order() {
    let local = Local::three_shards(&[]);
    let mut model = Model::new(1, 200);
    for (node, large_share) in local.nodes.iter().zip([0.0, 0.01, 0.2]) {
        model.large_share = large_share;
        model.run(&mut node.client(), 3000);
    }
    model.assert_held_by(&mut local.nodes[0].client());
}

#[test]
fn clients_that_share_two_workers_and_their_links_get_their_own_replies() {
    let local = Local::three_shards(&["--workers", "2"]);
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let mut client = local.nodes[seed as usize % 2].client();
            scope.spawn(move || {
                let mut model = Model::new(seed, 50);
                (model.prefix, model.large_share) = (format!("client{seed}"), 0.01);
                for count in [1, 10, 100, 2000] {
                    model.run(&mut client, count);
                }
            });
        }
    });
}

#[test]
fn increments_through_every_node_at_once_all_count() {
    let local = Local::three_shards(&["--workers", "2"]);
    std::thread::scope(|scope| {
        for mut client in local.nodes.iter().chain(&local.nodes).map(Node::client) {
            scope.spawn(move || {
                let replies = client.pipeline(vec![request!["INCR", "count"]; 2000]);
                assert!(replies.iter().map(Reply::integer).is_sorted_by(|a, b| a < b));
            });
        }
    });
    assert_eq!(local.nodes[0].client().call("GET count"), "$5|12000");
}

#[test]
fn a_command_of_thousands_of_keys_spans_the_shards() {
    let local = Local::three_shards(&[]);
    let mut client = local.nodes[0].client();
    let keys: Vec<_> = (0..5000).map(|key| format!("key:{key}")).collect();
    let pairs: Vec<_> = keys.iter().map(|key| format!("{key} {key}")).collect();
    assert_eq!(client.call(&format!("MSET {}", pairs.join(" "))), "+OK");
    assert!(local.nodes.iter().all(|node| node.metric("keys") > 1000));

    assert!(client.call(&format!("MGET {}", keys.join(" "))).texts() == keys);
    assert_eq!(client.call(&format!("DEL {}", keys[..2000].join(" "))), ":2000");
    assert_eq!(client.call(&format!("EXISTS {}", keys.join(" "))), ":3000");
    assert_eq!(client.call(&format!("UNLINK {}", keys.join(" "))), ":3000");
}

#[test]
fn a_value_of_the_largest_size_passes_through_every_node() {
    let local = Local::three_shards(&["--memory", "64Mi"]);
    for (node, byte) in local.nodes.iter().zip(b'a'..) {
        let (mut client, value) = (node.client(), vec![byte; 4 * MIB]);
        assert_eq!(client.exchange(&request!["SET", "key", value]), "+OK");
        assert_eq!(client.call("GET key"), Reply::bulk(Some(&value)));
    }
}

#[test]
fn keys_and_values_may_hold_any_bytes() {
    let local = Local::three_shards(&[]);
    let bytes: Vec<u8> = (0..=255).chain(*b"\r\n$-1\r\n").collect();
    let value = Reply::bulk(Some(&bytes));
    for mut client in local.nodes.iter().map(Node::client) {
        assert_eq!(client.exchange(&request!["MSET", bytes, bytes]), "+OK");
        assert_eq!(client.exchange(&request!["GET", bytes]), value);
        assert_eq!(client.call("KEYS *").items(), std::slice::from_ref(&value));
    }
}

#[test]
fn a_change_of_protocol_takes_effect_at_its_place_in_a_pipeline() {
    let local = Local::three_shards(&[]);
    let commands = ["MGET a b c", "HELLO 3", "MGET a b c", "HELLO 2", "MGET a b c"];
    let replies = local.nodes[0].client().pipeline(commands.map(Client::encode_line));
    assert_eq!(replies[0], "*3|$-1|$-1|$-1");
    assert_eq!(replies[2], "*3|_|_|_");
    assert_eq!(replies[4], replies[0]);
}
