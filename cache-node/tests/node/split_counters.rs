//! Counters whose writes are spread over the shards.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use crate::support::{Local, Sidecar, request, throughout, wait_until};

#[test]
fn no_shard_takes_more_than_its_share_of_the_writes_and_the_sum_is_exact() {
    let local = Local::calm("5", "0", &[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    for mut client in [sidecar.client(), local.nodes[1].client()] {
        let replies = client.pipeline((0..10_000).map(|_| request!["SPLIT.INCRBY", "views", "3"]));
        assert!(replies.iter().all(|reply| *reply == "+OK"));
    }
    let loads = local.calls("node_part_add");
    println!("increments by shard: {loads:?}");
    assert!(loads.iter().all(|&load| load as f64 <= 1.2 * 4000.0), "{loads:?}");
    assert_eq!(sidecar.client().call("SPLIT.GET views"), ":60000");
}

#[test]
fn the_sum_has_every_acknowledged_increment_and_no_other_through_scaling() {
    let mut local = Local::calm("2", "1", &[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    let (begun, done) = (&AtomicI64::new(0), &AtomicI64::new(0));
    let tasks = [sidecar.client(), local.nodes[0].client()].map(|mut client| {
        move || {
            begun.fetch_add(1, SeqCst);
            let least = done.load(SeqCst) + 1;
            client.send(b"SPLIT.INCRBY views 1\r\nSPLIT.GET views\r\n");
            assert_eq!(client.read(), "+OK");
            let sum = client.read().integer();
            done.fetch_add(1, SeqCst);
            assert!((least..=begun.load(SeqCst)).contains(&sum), "{sum} after {least}");
        }
    });
    throughout(tasks, || ["--shards 4", "--shards 1"].into_iter().for_each(|it| local.scale(it)));
    assert_eq!(sidecar.client().call("SPLIT.GET views").integer(), done.load(SeqCst));
}

#[test]
fn increments_after_the_ttl_was_set_expire_with_the_rest() {
    let local = Local::three_shards(&[]);
    let mut client = local.nodes[0].client();
    let increments = (0..100).map(|_| request!["SPLIT.INCRBY", "views", "1"]);
    client.pipeline([request!["SPLIT.PEXPIRE", "views", "2000"]].into_iter().chain(increments));
    wait_until("the counter has expired", || client.call("SPLIT.GET views") == ":0");
}

#[test]
fn a_sum_that_does_not_fit_is_an_error() {
    let local = Local::three_shards(&[]);
    let mut client = local.nodes[0].client();
    client.pipeline((0..100).map(|_| request!["SPLIT.INCRBY", "views", i64::MAX.to_string()]));
    assert_eq!(client.call("SPLIT.GET views"), "-ERR the sum does not fit in 64 bits");
}
