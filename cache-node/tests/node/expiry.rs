//! Keys end on time.

use std::time::SystemTime;

use crate::support::{KIB, MIB, Server, request, wait_until};

/// The node reads the same clock.
fn now_ms() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

#[test]
fn a_key_is_there_until_its_millisecond_and_never_after() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for _ in 0..20 {
        let expiry = now_ms() + 15;
        assert_eq!(client.call(&format!("SET key x PXAT {expiry}")), "+OK");
        loop {
            let (asked, reply, answered) = (now_ms(), client.call("GET key"), now_ms());
            if reply == "$-1" {
                assert!(answered >= expiry, "gone {} ms early", expiry - answered);
                break;
            }
            assert!(asked <= expiry, "still there {} ms late", asked - expiry);
        }
    }
}

#[test]
fn every_command_takes_an_expired_key_for_a_missing_one() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let cases = [
        ("EXISTS key", ":0"),
        ("TYPE key", "+none"),
        ("TTL key", ":-2"),
        ("STRLEN key", ":0"),
        ("MGET key", "*1|$-1"),
        ("GETEX key PERSIST", "$-1"),
        ("GETDEL key", "$-1"),
        ("PERSIST key", ":0"),
        ("EXPIRE key 100", ":0"),
        ("DEL key", ":0"),
        ("KEYS *", "*0"),
        ("SCAN 0", "*2|$1|0|*0"),
        ("SET key x XX", "$-1"),
        ("SETNX key x", ":1"),
        ("INCR key", ":1"),
        ("APPEND key x", ":1"),
        ("SET key x KEEPTTL GET", "$-1"),
    ];
    for (command, reply) in cases {
        assert_eq!(client.call("SET key 41 PX 1"), "+OK");
        let expiry = now_ms() + 1;
        wait_until("the key's time has passed", || now_ms() > expiry);
        assert_eq!(client.call(command), reply, "{command}");
        assert!(client.call("TTL key").integer() < 0, "{command} kept the old expiry");
    }
}

#[test]
fn expired_keys_give_back_their_memory_without_being_read() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(client.call("SET lasting x EX 10000"), "+OK");
    let set = |key| request!["SET", format!("key:{key}"), [b'.'; 2 * KIB], "PX", "300"];
    assert!(client.pipeline((0..10_000).map(set)).iter().all(|reply| *reply == "+OK"));

    wait_until("they have all expired", || server.metric("expired_keys_total") == 10_000);
    wait_until("their memory is free", || server.metric("memory_used_bytes{use=\"items\"}") < MIB);
    assert_eq!(client.call("DBSIZE"), ":1");
    assert_eq!(client.call("GET lasting"), "$1|x");
}
