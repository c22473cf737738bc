//! What a comparison with memcached cannot show: logging in, limits, and the shared keyspace.

use std::io::Read;

use crate::support::{Client, Local, MIB, Server, wait_until};

#[test]
fn it_shares_the_first_database_with_redis_from_any_node() {
    let local = Local::three_shards(&[]);
    let (mut redis, mut client) =
        (local.nodes[0].client(), Client::connect(local.nodes[1].memcached));
    client.expect("set a 5 100 2|hi|set b 0 0 1 noreply|7|incr b 1|", "STORED|8|");
    assert_eq!(redis.call("MGET a b"), "*2|$2|hi|$1|8");
    assert!((99..=100).contains(&redis.call("TTL a").integer()));
    ["APPEND a !", "SADD c member", "SELECT 1", "SET a other"]
        .iter()
        .for_each(|line| _ = redis.call(line));
    client.expect("get c a missing b|", "VALUE a 5 3|hi!|VALUE b 0 1|8|END|");
    client.expect("me c|", "EN|");
    let many = format!("get{}|", " b".repeat(1000));
    client.expect(&many, &("VALUE b 0 1|8|".repeat(1000) + "END|"));
    client.expect("flush_all 1|get b|", "OK|VALUE b 0 1|8|END|");
    let mut first = local.nodes[2].client();
    wait_until("the delayed flush", || first.call("DBSIZE") == ":0");
    assert_eq!(redis.call("GET a"), "$5|other");
}

#[test]
fn a_touch_misses_a_collection_and_leaves_its_expiry_alone() {
    let server = Server::start(&[]);
    let (mut redis, mut client) = (server.client(), Client::connect(server.memcached));
    assert_eq!(redis.call("SADD c member"), ":1");
    client.expect("touch c 100|touch c -1|gat 100 c|", "NOT_FOUND|NOT_FOUND|END|");
    assert_eq!(redis.call("TTL c"), ":-1");
}

#[test]
fn invalidating_a_collection_deletes_it() {
    let server = Server::start(&[]);
    let (mut redis, mut client) = (server.client(), Client::connect(server.memcached));
    assert_eq!(redis.call("HSET c field value"), ":1");
    client.expect("md c I T30|", "HD|");
    assert_eq!(redis.call("EXISTS c"), ":0");
}

#[test]
fn one_client_wins_a_refill_and_tokens_outlast_a_switchover() {
    let mut local = Local::calm("1", "1", &[]);
    let [mut first, mut second] = [0, 1].map(|node| Client::connect(local.nodes[node].memcached));
    first.expect("mg key v N30|", "VA 0 W||");
    second.expect("mg key v N30|", "VA 0 Z||");
    first.expect("ms key 3 T100|old|md key I T30 E77|", "HD|HD|");
    second.expect("mg key v c|", "VA 3 c77 X W|old|");
    local.replace(0);
    second.expect(
        "mg key v|cas key 0 0 3 77|new|cas key 0 0 1 77|x|mg key v|",
        "VA 3 Z X|old|STORED|EXISTS|VA 3|new|",
    );
}

#[test]
fn both_protocols_need_the_password() {
    let server = Server::listening(Server::spawn(&[], &[("RINGCACHE_PASSWORD", "open sesame")]));
    let mut text = Client::connect(server.memcached);
    text.expect("get a b|flush_all|", "CLIENT_ERROR unauthenticated|CLIENT_ERROR unauthenticated|");
    text.expect(
        "set a 0 0 9|any wrong|mg a|",
        "CLIENT_ERROR authentication failure|CLIENT_ERROR unauthenticated|",
    );
    text.expect("set a 0 0 15|any open sesame|get a|", "STORED|END|");

    let mut binary = Client::connect(server.memcached);
    let mut status = |opcode: u8, key: &str, value: &str| {
        let mut header = [0; 24];
        (header[0], header[1], header[3], header[11]) =
            (0x80, opcode, key.len() as u8, (key.len() + value.len()) as u8);
        binary.send(&[&header, key.as_bytes(), value.as_bytes()].concat());
        binary.stream().read_exact(&mut header).unwrap();
        binary.stream().read_exact(&mut vec![0; header[11].into()]).unwrap();
        header[7]
    };
    assert_eq!(
        [status(0, "a", ""), status(0x21, "PLAIN", "\0any\0wrong"), status(0, "a", "")],
        [0x20; 3]
    );
    assert_eq!([status(0x21, "PLAIN", "\0any\0open sesame"), status(0, "a", "")], [0, 1]);
}

#[test]
fn a_value_that_is_too_large_is_passed_over_and_takes_the_old_one_with_it() {
    let server = Server::start(&["--memory", "32Mi"]);
    let mut client = Client::connect(server.memcached);
    let large = format!("set a 0 0 1|x|set a 0 0 {}|{}|get a|", 3 * MIB, ".".repeat(3 * MIB));
    client.expect(&large, "STORED|SERVER_ERROR object too large for cache|END|");
    client.expect("set a 0 0 1|xyz|", "CLIENT_ERROR bad data chunk|ERROR|");
}

#[test]
fn a_web_page_cannot_send_commands_in_a_body() {
    let server = Server::start(&[]);
    let mut client = Client::connect(server.memcached);
    client.send(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nset a 0 0 1\r\nx\r\n");
    assert!(client.rest().starts_with("CLIENT_ERROR"));
    assert_eq!(server.client().call("DBSIZE"), ":0");
}
