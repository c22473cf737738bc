//! A node stays within `--memory`, and uses most of it for keys.

use std::io::Write;

use crate::support::{Client, KIB, Local, MIB, Server, Sidecar, request, wait_until};
use crate::support::{assert_peak_of_a_release_within, assert_peak_within};

const KEY_BYTES: usize = 20;

/// Writes new keys, numbered from `next`, until they and their values make `bytes`.
fn write(client: &mut Client, next: &mut usize, value_bytes: usize, bytes: usize) {
    // Few large requests, because this runs unoptimised.
    let pairs = (64 * KIB / (KEY_BYTES + value_bytes)).max(1);
    let requests = bytes.div_ceil(pairs * (KEY_BYTES + value_bytes));
    let value = format!("${value_bytes}\r\n{}\r\n", ".".repeat(value_bytes));
    for _ in 0..requests {
        let mut request = format!("*{}\r\n$4\r\nMSET\r\n", 1 + 2 * pairs);
        for _ in 0..pairs {
            request += &format!("${KEY_BYTES}\r\n{next:0KEY_BYTES$}\r\n");
            request += &value;
            *next += 1;
        }
        client.send(request.as_bytes());
    }
    (0..requests).for_each(|_| assert_eq!(client.read(), "+OK"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak resident size from /proc")]
fn twenty_times_the_limit_in_swinging_sizes_stays_within_it_and_leaves_it_well_used() {
    const LIMIT: usize = 128 * MIB;
    let server = Server::start(&["--memory", "128Mi"]);
    let (mut client, mut next) = (server.client(), 0);
    // Value sizes and MiB. Small values take the time, so the large ones make up the volume.
    let swing = [(10, 4), (300_000, 400), (1000, 100), (100_000, 350), (10, 1), (20_000, 400)];
    let phases = [&swing[..], &swing, &[(100, 128)]].concat();
    assert!(phases.iter().map(|(_, mib)| mib * MIB).sum::<usize>() >= 20 * LIMIT);
    for (value_bytes, mib) in phases {
        write(&mut client, &mut next, value_bytes, mib * MIB);
        assert_peak_within(&server, LIMIT);
        let newest = client.call(&format!("STRLEN {:0KEY_BYTES$}", next - 1));
        assert_eq!(newest.integer(), value_bytes as i64);
    }

    let [items, index] =
        ["items", "index"].map(|it| server.metric(&format!("memory_used_bytes{{use=\"{it}\"}}")));
    assert!(items + index >= LIMIT / 4 * 3, "{items} in items and {index} in the index");
    // So that figure is not dead bytes, nor what is left of the large values.
    let held = client.call("DBSIZE").integer() as usize * (KEY_BYTES + 100);
    assert!(held >= items / 10 * 9, "{held} of {items} bytes are keys and values");
}

#[test]
fn keys_that_are_read_outlive_those_that_are_not() {
    let server = Server::start(&["--memory", "32Mi"]);
    let (mut client, mut next) = (server.client(), 0);
    client.set_all(["read", "unread"], b"x");
    for _ in 0..64 {
        write(&mut client, &mut next, 2000, MIB);
        assert_eq!(client.call("GET read"), "$1|x");
    }
    assert_eq!(client.call("GET unread"), "$-1");
}

#[test]
fn a_key_that_was_read_outlasts_a_scan_only_with_s3fifo() {
    for (policy, name, kept) in [("LRU", "allkeys-lru", ":0"), ("s3-fifo", "allkeys-lfu", ":1")] {
        let local = Local::calm("1", "0", &["--memory", "32Mi", "--eviction-policy", policy]);
        let mut client = local.nodes[0].client();
        assert_eq!(client.fields("INFO memory")["maxmemory_policy"], name);
        client.set_all(["read"], b"x");
        assert_eq!(client.call("GET read"), "$1|x");
        write(&mut client, &mut 0, 2000, 64 * MIB);
        assert_eq!(client.call("EXISTS read"), kept);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak resident size from /proc")]
fn clients_that_never_read_their_replies_stay_within_the_limit() {
    let server = Server::start(&["--memory", "128Mi"]);
    let mut client = server.client();
    write(&mut client, &mut 0, 10_000, 128 * MIB);
    client.set_all(["wanted"], &[b'.'; 10_000]);
    let mut idlers: Vec<_> = (0..200).map(|_| server.client()).collect();
    idlers.iter_mut().for_each(|idler| idler.send(&b"GET wanted\r\n".repeat(1000)));
    // Each has had its turn once it has a byte to read, or has been dropped.
    idlers.iter().for_each(|idler| drop(idler.stream().peek(&mut [0])));
    assert_eq!(client.call("SET small x"), "+OK");
    assert_peak_within(&server, 128 * MIB);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak resident size from /proc")]
fn long_pipelines_that_are_never_read_stay_within_the_limit() {
    let server = Server::start(&["--memory", "128Mi"]);
    let mut client = server.client();
    write(&mut client, &mut 0, 10_000, 128 * MIB);
    client.set_all(["wanted"], &[b'.'; 10_000]);
    let idlers: Vec<_> = (0..400).map(|_| server.client()).collect();
    let requests = b"GET wanted\r\n".repeat(50_000);
    for idler in &idlers {
        idler.stream().set_nonblocking(true).unwrap();
        assert!(idler.stream().write(&requests).unwrap() > 0);
        idler.stream().set_nonblocking(false).unwrap();
    }
    idlers.iter().for_each(|idler| drop(idler.stream().peek(&mut [0])));
    assert_eq!(client.call("SET small x"), "+OK");
    assert_peak_within(&server, 128 * MIB);
}

#[test]
fn ten_thousand_connections_that_stop_within_a_request_leave_a_full_node_within_its_limit() {
    assert!(rlimit::increase_nofile_limit(16_384).unwrap() > 12_000);
    let node = Server::start(&["--memory", "128Mi"]);
    let (mut writer, mut next) = (node.client(), 0);
    write(&mut writer, &mut next, 10 * KIB, 140 * MIB);
    let mut clients = Vec::from_iter((0..10_000).map(|_| node.client()));
    clients.iter_mut().for_each(|client| client.send(b"PING\r\n"));
    clients.iter_mut().for_each(|client| assert_eq!(client.read(), "+PONG"));
    let request = request!["SET", "a", [0; 200 * KIB]];
    for (nth, client) in clients.iter().enumerate() {
        // The node may close it.
        let _ = client.stream().write_all(&request[..[10 * KIB, 40 * KIB][nth / 5000]]);
    }
    assert_eq!(writer.call("PING"), "+PONG");
    drop(clients);
    wait_until("they are gone", || node.metric("connections") == 1);
    write(&mut writer, &mut next, 10 * KIB, 140 * MIB);
    assert_peak_of_a_release_within(&node, 128 * MIB);
}

#[test]
fn long_replies_to_slow_clients_of_a_sidecar_stay_within_its_limit_and_all_arrive() {
    let node = Server::start(&[]);
    node.client().set_all((0..40).map(|n| n.to_string()), &vec![b'x'; MIB]);
    for near_cache in ["--near-cache=0", "--near-cache=8Mi"] {
        let sidecar = Sidecar::start(node.redis, &["--memory=32Mi", near_cache]);
        let mut clients = Vec::from_iter((0..40).map(|_| sidecar.client()));
        let asked = node.calls("get");
        for (nth, client) in clients.iter_mut().enumerate() {
            client.send(&[request!["GET", nth.to_string()], request!["GET", "0"]].concat());
        }
        wait_until("the replies have come", || node.calls("get") >= asked + 39);
        std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| (0..2).for_each(|_| assert_eq!(client.read().text().len(), MIB)));
            }
        });
        assert_peak_of_a_release_within(&sidecar, 32 * MIB);
    }
}
