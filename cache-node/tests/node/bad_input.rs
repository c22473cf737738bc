//! Malformed or oversized input gets its error at once, and costs nobody else anything.

use std::io::Write;

use crate::support::{Client, KIB, Local, MIB, Node, Reply, Server, request, wait_until};

const MEMORY: &[&str] = &["--memory", "64Mi"];
/// The limits that follow from that memory.
const VALUE_BYTES: usize = 4 * MIB;
const REPLY_TOO_LARGE: &str = "-ERR the reply would pass the limit of 8388608 bytes";

/// None of these is a whole request, so an error shows that the node did not wait for the rest.
const BROKEN: [(&str, &str); 14] = [
    ("*x", "invalid multibulk length"),
    ("*1\n", "invalid multibulk length"),
    ("*99999999999999999999\r\n", "invalid multibulk length"),
    ("*1111111111111111111111111111111111111111", "invalid multibulk length"),
    ("*65537\r\n", "invalid multibulk length: a request may have 65536 arguments"),
    ("*2\r\n+GET", "expected '$', got '+'"),
    ("*2\r\n*1\r\n", "expected '$', got '*'"),
    ("*2\r\n$x", "invalid bulk length"),
    ("*2\r\n$-1\r\n", "invalid bulk length"),
    ("*2\r\n$3\r\nGETxx", "expected CRLF after a bulk string"),
    (
        "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$4194305\r\n",
        "invalid bulk length: an argument may have 4194304 bytes",
    ),
    ("*2\r\n$9223372036854775807\r\n", "invalid bulk length: an argument may have 4194304 bytes"),
    ("SET a \"b\r\n", "unbalanced quotes in request"),
    ("SET a 'b'c\r\n", "unbalanced quotes in request"),
];

#[track_caller]
fn assert_closed_with(client: &mut Client, error: &str) {
    assert_eq!(client.rest(), format!("-ERR Protocol error: {error}\r\n"));
}

/// Runs `abuse` on a full cache.
#[track_caller]
fn assert_harmless(abuse: impl FnOnce(&Node)) {
    let server = Server::start(MEMORY);
    let mut bystander = server.client();
    bystander.set_all((0..6400).map(|key| format!("key:{key}")), &[b'.'; 10 * KIB]);
    assert!(server.metric("evicted_keys_total") > 0);
    let keys = bystander.call("DBSIZE");
    abuse(&server);
    assert_eq!(bystander.call("DBSIZE"), keys);
}

#[test]
fn a_broken_request_gets_its_error_after_the_replies_before_it() {
    assert_harmless(|node| {
        for (input, error) in BROKEN {
            for mut client in [node.client(), node.cluster_client()] {
                assert_eq!(client.exchange(format!("PING\r\n{input}").as_bytes()), "+PONG");
                assert_closed_with(&mut client, error);
            }
        }
    });
}

#[test]
fn the_error_reaches_a_client_that_is_still_sending_and_nothing_after_it_runs() {
    let rest = b"FLUSHALL\r\n".repeat(MIB);
    assert_harmless(|node| {
        for (input, error) in BROKEN {
            let mut client = node.client();
            client.send(input.as_bytes());
            // As most clients do, it reads only once it has written everything.
            client.send(&rest);
            assert_closed_with(&mut client, error);
        }
    });
}

#[test]
fn a_line_without_end_is_refused() {
    assert_harmless(|node| {
        let mut client = node.client();
        client.send(&vec![b'x'; 10 * MIB]);
        assert_closed_with(&mut client, "too big inline request");
    });
}

#[test]
fn a_request_that_is_too_large_in_all_is_refused_at_the_length_that_shows_it() {
    let server = Server::start(MEMORY);
    let (mut client, value) = (server.client(), vec![b'.'; VALUE_BYTES]);
    let request = request!["MSET", "a", value, "b", value];
    client.send(&request[..request.len() - VALUE_BYTES]);
    assert_closed_with(&mut client, "too big request: a request may have 8388608 bytes");
    assert_eq!(server.client().call("DBSIZE"), ":0");
}

#[test]
fn large_values_that_are_announced_and_never_sent_evict_nothing() {
    assert_harmless(|node| {
        let start = format!("PING\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n${VALUE_BYTES}\r\nabc");
        let mut clients: Vec<_> = (0..50).map(|_| node.client()).collect();
        for client in &mut clients {
            assert_eq!(client.exchange(start.as_bytes()), "+PONG");
        }
        assert_eq!(node.client().call("STRLEN key:6399"), ":10240");
    });
}

#[test]
fn a_reply_that_is_too_large_is_refused_and_the_connection_goes_on() {
    assert_harmless(|node| {
        let mut client = node.client();
        assert_eq!(client.call(&format!("MGET{}", " key:6399".repeat(1000))), REPLY_TOO_LARGE);
        assert_eq!(client.call("PING"), "+PONG");
    });
}

#[test]
fn a_reply_that_only_several_shards_together_make_too_large_is_refused() {
    let local = Local::three_shards(MEMORY);
    let mut client = local.nodes[0].client();
    let keys: Vec<_> = (0..24).map(|key| key.to_string()).collect();
    client.set_all(&keys, &vec![b'.'; 512 * KIB]);
    assert_eq!(client.call(&format!("MGET {}", keys.join(" "))), REPLY_TOO_LARGE);
    assert_eq!(client.call(&format!("MGET {}", keys[..12].join(" "))).items().len(), 12);
}

#[test]
fn a_value_cannot_be_appended_past_the_limit() {
    let server = Server::start(MEMORY);
    let mut client = server.client();
    assert_eq!(client.exchange(&request!["SET", "a", vec![b'.'; VALUE_BYTES - 1]]), "+OK");
    assert_eq!(client.call("APPEND a x"), ":4194304");
    assert_eq!(
        client.call("APPEND a x"),
        "-ERR string exceeds maximum allowed size (4194304 bytes)"
    );
    assert_eq!(client.call("STRLEN a"), ":4194304");
}

#[test]
fn a_key_a_pattern_or_a_name_that_is_too_long_is_refused_and_changes_nothing() {
    let server = Server::start(MEMORY);
    let (mut client, key) = (server.client(), "k".repeat(64 * KIB));
    for command in ["SET ? x", "SET ? x GET", "APPEND ? x", "INCR ?", "MSET a x ? x"] {
        assert_eq!(client.call(&command.replace('?', &key)), "-ERR a key may have 65535 bytes");
    }
    assert_eq!(client.call(&format!("GET {key}")), "$-1");
    assert_eq!(client.call("DBSIZE"), ":0");
    assert_eq!(client.call(&format!("SET {} x", &key[1..])), "+OK");
    assert_eq!(client.call("KEYS *").items(), [Reply::bulk(Some(&key.as_bytes()[1..]))]);

    for command in [format!("KEYS {key}"), format!("SCAN 0 MATCH {key}")] {
        assert_eq!(client.call(&command), "-ERR a pattern may have 1024 bytes");
    }
    let name = client.call(&format!("CLIENT SETNAME {key}"));
    assert_eq!(name, "-ERR a client's name may have 1024 bytes");
}

#[test]
fn forwarded_requests_before_a_broken_one_are_answered() {
    let local = Local::three_shards(MEMORY);
    let mut client = local.nodes[0].client();
    client.send(b"INCR a\r\nINCR b\r\nINCR c\r\n*x\r\nFLUSHALL\r\n");
    assert_eq!([(); 3].map(|()| client.read()), [":1"; 3]);
    assert_closed_with(&mut client, "invalid multibulk length");
    assert_eq!(local.nodes[0].client().call("DBSIZE"), ":3");
}

#[test]
fn an_http_request_runs_nothing_from_its_body() {
    let server = Server::start(&[]);
    for method in ["POST", "PUT"] {
        for mut client in [server.client(), server.cluster_client()] {
            let head = format!("{method} / HTTP/1.1\r\nHost: node\r\nContent-Length: 9\r\n\r\n");
            client.send((head + "SET a x\r\n").as_bytes());
            assert!(!client.rest().contains("+OK"));
        }
    }
    assert_eq!(server.client().call("DBSIZE"), ":0");
}

#[test]
fn clients_that_vanish_in_mid_reply_leave_nothing_behind() {
    let local = Local::three_shards(MEMORY);
    let (node, value) = (&local.nodes[0], vec![b'.'; 200 * KIB]);
    let mut bystander = node.client();
    bystander.set_all(["a", "b", "c"], &value);
    for _ in 0..20 {
        node.client().stream().write_all(&b"MGET a b c\r\n".repeat(100)).unwrap();
        assert_eq!(bystander.call("GET a"), Reply::bulk(Some(&value)));
    }
    wait_until("their connections are gone", || node.metric("connections") == 1);
}

#[test]
fn large_values_that_are_announced_and_never_sent_refuse_no_other_write() {
    let server = Server::start(MEMORY);
    let start = format!("PING\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n${VALUE_BYTES}\r\nabc");
    let mut clients: Vec<_> = (0..50).map(|_| server.client()).collect();
    for client in &mut clients {
        assert_eq!(client.exchange(start.as_bytes()), "+PONG");
    }
    assert_eq!(server.client().exchange(&request!["SET", "b", vec![b'.'; VALUE_BYTES]]), "+OK");
}
