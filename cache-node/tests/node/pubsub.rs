//! Messages and keyspace events, between any two nodes.

use crate::support::{KIB, Local, Server, request, wait_until};

#[test]
fn a_message_reaches_subscribers_on_every_node_once_and_in_order() {
    let local = Local::calm("2", "1", &[]);
    let mut subscribers: Vec<_> = local.nodes.iter().map(|node| node.client()).collect();
    subscribers
        .iter_mut()
        .for_each(|it| assert_eq!(it.call("SUBSCRIBE news"), "*3|$9|subscribe|$4|news|:1"));
    let mut watcher = local.nodes[3].cluster_client();
    watcher.call("HELLO 3");
    assert_eq!(watcher.call("PSUBSCRIBE n*"), ">3|$10|psubscribe|$2|n*|:1");

    for mut publisher in local.nodes.iter().map(|node| node.client()) {
        assert_eq!(publisher.call("PUBSUB NUMSUB news"), "*2|$4|news|:4");
        assert!(
            publisher
                .pipeline((0..100).map(|n| request!["PUBLISH", "news", n.to_string()]))
                .iter()
                .all(|it| *it == ":5")
        );
        for message in (0..100).map(|n| n.to_string()) {
            subscribers
                .iter_mut()
                .for_each(|it| assert_eq!(it.read().texts(), ["message", "news", &message]));
            assert_eq!(watcher.read().texts(), ["pmessage", "n*", "news", &message]);
        }
    }
    assert!(subscribers[0].call("GET a").starts_with("-ERR Can't execute 'get'"));
    assert_eq!(subscribers[0].call("UNSUBSCRIBE"), "*3|$11|unsubscribe|$4|news|:0");
    assert_eq!(subscribers[0].call("PUBLISH news last"), ":4");
    subscribers.truncate(1);
    wait_until("those that left are forgotten", || {
        subscribers[0].call("PUBLISH news gone") == ":1"
    });
}

#[test]
fn deletes_and_expiries_are_told_once_also_after_the_owners_change() {
    let mut local = Local::calm("2", "1", &[]);
    let (mut listener, mut client) = (local.nodes[1].client(), local.nodes[0].client());
    assert_eq!(listener.call("CONFIG SET notify-keyspace-events Egx"), "+OK");
    listener.call("PSUBSCRIBE __keyevent@2__:*");
    local.replace(2);
    local.scale("--shards 3");

    client.call("SELECT 2");
    let keys = ["a", "b", "c", "loan", "wage", "fund"];
    for (event, command) in [("del", "DEL"), ("expired", "PEXPIRE")] {
        client.set_all(keys, b"1");
        let told = keys.map(|key| {
            client.call(&format!("{command} {key} 1"));
            listener.read().texts()[2..].join(" ")
        });
        assert_eq!(told, keys.map(|key| format!("__keyevent@2__:{event} {key}")));
    }
    // The first run of this script is taken back, and must not be heard of.
    let script = "redis.call('PUBLISH', '__keyevent@2__:x', 'once') for _, key in ipairs(ARGV) do redis.call('GET', key) end";
    client.exchange(&request!["EVAL", script, "0", "a", "b", "c"]);
    assert_eq!(client.call("PUBLISH __keyevent@2__:x end"), ":1");
    assert_eq!([(); 2].map(|()| listener.read().texts()[3].clone()), ["once", "end"]);
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped_and_holds_nobody_up() {
    let server = Server::start(&["--memory", "64Mi"]);
    let (mut deaf, mut publisher) = (server.client(), server.client());
    deaf.call("SUBSCRIBE news");
    let publish = request!["PUBLISH", "news", [b'.'; 100 * KIB]];
    wait_until("it is dropped", || publisher.exchange(&publish) == ":0");
}
