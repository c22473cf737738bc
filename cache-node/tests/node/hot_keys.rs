//! Seeing hot keys, and merging their reads.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use crate::support::{
    Client, Local, MIB, Process, Server, Sidecar, request, throughout, wait_until,
};

/// Each row's access, shard and key.
fn hot_keys(host: &str) -> Vec<[String; 3]> {
    let output = Process::spawn(&["hot-keys", host], &[]).outcome().unwrap();
    let rows = output.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace()));
    rows.map(|cells| [0, 2, 4].map(|nth| cells[nth].to_owned())).collect()
}

#[test]
fn on_a_zipf_load_the_true_top_ten_are_among_the_twenty_reported_after_five_seconds() {
    let local = Local::calm("3", "0", &[]);
    let zipf = WeightedIndex::new((1..=1_000_000).map(|rank| f64::from(rank).powf(-0.99))).unwrap();
    let (mut client, began) = (local.nodes[0].client(), Instant::now());
    while began.elapsed() < Duration::from_secs(5) {
        let key = |family| format!("{family}{}", zipf.sample(&mut rand::rng()));
        client.pipeline(
            (0..500).flat_map(|_| [request!["GET", key("read")], request!["INCR", key("write")]]),
        );
    }
    let rows = hot_keys(&local.nodes[1].redis.to_string());
    for access in ["read", "write"] {
        let keys = Vec::from_iter(rows.iter().filter(|row| row[0] == access).map(|row| &row[2]));
        assert_eq!(keys.len(), 20);
        assert!((0..10).all(|rank| keys.contains(&&format!("{access}{rank}"))), "{keys:?}");
    }
}

#[test]
fn a_key_is_shown_as_text_with_its_shard_and_is_in_no_metric() {
    let local = Local::calm("2", "1", &["--spread-reads"]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[]);
    let mut client = sidecar.client();
    let read = || _ = client.exchange(&request!["GET", "secret\n\x1b[2J"]);
    throughout([read], || {
        wait_until("the key is seen", || !hot_keys(&sidecar.redis.to_string()).is_empty());
        let [[access, shard, key]] = &hot_keys(&sidecar.redis.to_string())[..] else {
            panic!("not one key")
        };
        assert_eq!([access, key], ["read", "secret\\n\\x1b[2J"]);
        let primary = &local.nodes[2 * shard.parse::<usize>().unwrap()];
        wait_until("its share shows", || primary.metric("hottest_key_ratio{access=\"read\"}") == 1);
        assert!(!primary.http("GET /metrics").1.contains("secret"));
    });
}

#[test]
fn identical_reads_are_merged_and_none_is_older_than_a_write_before_it() {
    let node = Server::start(&[]);
    let sidecar = Sidecar::start(node.redis, &[]);
    let written = &AtomicI64::new(node.client().call("INCR n").integer());
    let task = |(nth, mut client): (usize, Client)| {
        move || {
            if nth < 2 {
                written.fetch_max(client.call("INCR n").integer(), SeqCst);
            }
            let least = written.load(SeqCst);
            assert!(client.call("GET n").text().parse::<i64>().unwrap() >= least);
        }
    };
    let clients = [node.client()].into_iter().chain((0..8).map(|_| sidecar.client()));
    throughout(clients.enumerate().map(task), || {
        wait_until("many reads were merged", || sidecar.metric("merged_reads_total") > 2000);
    });
}

#[test]
fn a_pipeline_is_merged_but_not_across_its_own_writes_or_databases() {
    let node = Server::start(&[]);
    let sidecar = Sidecar::start(node.redis, &[]);
    let mut client = sidecar.client();
    client.call("SET a 1");
    assert_eq!(client.pipeline(vec![request!["GET", "a"]; 100]), ["$1|1"; 100]);
    assert_eq!(node.calls("get"), 1);
    let mixed = ["GET a", "INCR a", "GET a", "SELECT 1", "GET a"].map(Client::encode_line);
    assert_eq!(client.pipeline(mixed), ["$1|1", ":2", "$1|2", "+OK", "$-1"]);

    client.set_all(["large"], &vec![b'x'; MIB]);
    assert!(
        client.pipeline(vec![request!["GET", "large"]; 20]).iter().all(|it| it.text().len() == MIB)
    );
}

#[test]
fn a_read_is_not_merged_with_one_that_runs_before_the_clients_last() {
    let node = Server::start(&[]);
    let sidecar = Sidecar::start(node.redis, &[]);
    sidecar.client().pipeline(["GET version", "GET data", "GET version"].map(Client::encode_line));
    assert_eq!(node.calls("get"), 3);
}

#[test]
fn a_split_counter_is_one_row() {
    let local = Local::three_shards(&[]);
    let mut client = local.nodes[0].client();
    let count = || _ = [client.call("SPLIT.INCRBY views 1"), client.call("SPLIT.GET views")];
    throughout([count], || {
        let rows = [["read", "-", "split:views"], ["write", "-", "split:views"]];
        wait_until("it is seen", || hot_keys(&local.nodes[0].redis.to_string()) == rows);
    });
}
