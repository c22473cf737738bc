//! Large collections are copied, moved, counted and evicted like any key.

use crate::support::{
    Client, Local, MIB, Server, assert_peak_of_a_release_within, request, throughout, wait_until,
};

const KEYS: [&str; 4] = ["hash", "set", "sorted", "list"];

fn add(client: &mut Client, members: std::ops::Range<usize>) {
    let numbers = Vec::from_iter(members);
    let requests = numbers.chunks(500).flat_map(|chunk| {
        let words = |write: fn(&usize) -> String| String::from_iter(chunk.iter().map(write));
        let (pairs, members) = (words(|n| format!(" {n} m{n}")), words(|n| format!(" m{n}")));
        [
            ("HSET hash", &pairs),
            ("SADD set", &members),
            ("ZADD sorted", &pairs),
            ("RPUSH list", &members),
        ]
        .map(|(head, words)| Client::encode_line(&format!("{head}{words}")))
    });
    client.pipeline(requests).iter().for_each(|reply| _ = reply.integer());
}

#[test]
fn they_survive_syncs_switchovers_and_moves_while_they_change() {
    let mut local = Local::calm("2", "1", &[]);
    let (mut client, mut window) = (local.nodes[0].client(), 0..30_000);
    assert_eq!(client.call("SELECT 3"), "+OK");
    add(&mut client, window.clone());
    let slide = || {
        add(&mut client, window.end..window.end + 1);
        let n = window.start;
        let removals = [
            format!("HDEL hash {n}"),
            format!("SREM set m{n}"),
            format!("ZREM sorted m{n}"),
            format!("LREM list 1 m{n}"),
        ];
        removals.iter().for_each(|removal| assert_eq!(client.call(removal), ":1"));
        assert_eq!(client.call("RENAME set other"), "+OK");
        assert_eq!(client.call("RENAME other set"), "+OK");
        window = window.start + 1..window.end + 1;
    };
    throughout([slide], || {
        local.scale("--shards 4");
        local.replace(2);
        local.replace(3);
        local.scale("--shards 1 --rate 0");
    });
    local.replace(0);

    let (mut client, members) =
        (local.nodes[1].client(), Vec::from_iter(window.clone().map(|n| format!("m{n}"))));
    assert_eq!(client.pipeline(["SELECT 3", "DBSIZE"].map(Client::encode_line))[1], ":4");
    assert!(client.call("LRANGE list 0 -1").texts() == members);
    assert!(client.call("ZRANGE sorted 0 -1").texts() == members);
    assert_eq!(client.call("ZINTERCARD 2 set sorted").integer() as usize, members.len());
    assert_eq!(client.call("HLEN hash").integer() as usize, members.len());
    assert_eq!(client.call(&format!("HGET hash {}", window.start)).text(), members[0]);
}

#[test]
fn a_scan_finds_every_member_that_stays_while_others_come() {
    let server = Server::start(&[]);
    let (mut client, mut added) = (server.client(), 2000);
    add(&mut client, 0..added);
    for (command, step) in [("SSCAN set", 1), ("ZSCAN sorted", 2)] {
        let (mut cursor, mut found) = (None, std::collections::HashSet::new());
        while cursor.as_deref() != Some("0") {
            let page = client
                .call(&format!("{command} {} COUNT 100", cursor.as_deref().unwrap_or("0")))
                .items();
            found.extend(page[1].texts().into_iter().step_by(step));
            cursor = Some(page[0].text());
            add(&mut client, added..added + 30);
            added += 30;
        }
        assert!((0..2000).all(|n| found.contains(&format!("m{n}"))), "{command}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak resident size from /proc")]
fn they_are_evicted_whole_and_their_memory_goes_to_strings() {
    let server = Server::start(&["--memory", "48Mi"]);
    let (mut client, value) = (server.client(), ".".repeat(300));
    // Side by side, so that what one leaves behind lies between the others' leaves.
    for (group, round) in (0..6).flat_map(|group| (0..40).map(move |round| (group, round))) {
        let push =
            |nth| Client::encode_line(&format!("RPUSH list{group}:{nth} {value} {value} {value}"));
        let mut lengths =
            client.pipeline((0..300).map(push)).into_iter().map(|reply| reply.integer());
        assert!(lengths.all(|len| len % 3 == 0 && len <= 3 * round + 3));
    }
    assert_eq!(client.call("EXISTS list0:0"), ":0");
    for round in 0..100 {
        client.set_all((0..100).map(|nth| format!("{round}:{nth}")), &[b'.'; 10_000]);
        client.pipeline(
            (0..300).step_by(2).map(|nth| Client::encode_line(&format!("LLEN list5:{nth}"))),
        );
    }
    assert_peak_of_a_release_within(&server, 48 * MIB);
    assert!(server.metric("memory_used_bytes{use=\"items\"}") > 20 * MIB);

    add(&mut client, 0..200);
    KEYS.iter().for_each(|key| assert_eq!(client.call(&format!("PEXPIRE {key} 1")), ":1"));
    wait_until("they are reclaimed", || server.metric("expired_keys_total") == KEYS.len());
}

#[test]
fn one_stops_growing_at_half_of_memory_and_can_still_shrink() {
    let server = Server::start(&["--memory", "64Mi"]);
    let mut client = server.client();
    client.call("SET other kept");
    let replies = client.pipeline(vec![request!["RPUSH", "list", [0; 100_000]]; 700]);
    assert_eq!(replies[699], "-OOM a collection may have 33554432 bytes");
    assert_eq!(client.call("GET other"), "$4|kept");
    assert_eq!([client.call("LTRIM list 0 0"), client.call("RPUSH list x")], ["+OK", ":2"]);
}
