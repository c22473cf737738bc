//! Transactions and scripts whose keys are on several shards.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Local, MIB, Reply, request, signal, throughout, wait_until};

/// Every shard has some, of two shards or of three.
const ACCOUNTS: [&str; 6] = ["cash", "loan", "bank", "wage", "fund", "card"];
const DECLARED: &str = "redis.call('DECRBY', KEYS[1], 7) return redis.call('INCRBY', KEYS[2], 7)";
const UNDECLARED: &str = "redis.call('DECRBY', KEYS[1], 7) return redis.call('INCRBY', ARGV[1], 7)";
const TOTAL: &str =
    "local sum = 0 for _, key in ipairs(ARGV) do sum = sum + redis.call('GET', key) end return sum";

fn transaction(client: &mut Client, commands: &[String]) -> Reply {
    let lines = ["MULTI"].into_iter().chain(commands.iter().map(String::as_str)).chain(["EXEC"]);
    client.pipeline(lines.map(Client::encode_line)).pop().unwrap()
}

fn sum(values: &Reply) -> i64 {
    values.texts().iter().map(|value| value.parse::<i64>().unwrap()).sum()
}

/// Moves some money or counts all of it, in one of the ways that there are.
fn step(client: &mut Client, rng: &mut StdRng) {
    let first = rng.random_range(0..6);
    let [from, to] = [first, (first + rng.random_range(1..6)) % 6].map(|nth| ACCOUNTS[nth]);
    let total = match rng.random_range(0..8) {
        0 => {
            let replies =
                transaction(client, &[format!("DECRBY {from} 3"), format!("INCRBY {to} 3")]);
            return replies.items().iter().for_each(|reply| _ = reply.integer());
        }
        1 => {
            return assert!(
                client.exchange(&request!["EVAL", DECLARED, "2", from, to]).starts_with(":")
            );
        }
        2 => {
            return assert!(
                client.exchange(&request!["EVAL", UNDECLARED, "1", from, to]).starts_with(":")
            );
        }
        3 => {
            assert_eq!(client.call(&format!("WATCH {from} {to}")), "+OK");
            let old = client.call(&format!("MGET {from} {to}")).texts();
            let swap = transaction(client, &[format!("MSET {from} {} {to} {}", old[1], old[0])]);
            return assert!(swap == "*1|+OK" || swap == "*-1", "{swap:?}");
        }
        4 => {
            let swap = [(from, "spare"), (to, from), ("spare", to)]
                .map(|(a, b)| format!("RENAME {a} {b}"));
            return assert_eq!(transaction(client, &swap), "*3|+OK|+OK|+OK");
        }
        5 => sum(&client.call(&format!("MGET {}", ACCOUNTS.join(" ")))),
        6 => sum(&transaction(client, &ACCOUNTS.map(|key| format!("GET {key}")))),
        _ => client
            .exchange(&Client::encode(&[&["EVAL", TOTAL, "0"][..], &ACCOUNTS].concat()))
            .integer(),
    };
    assert_eq!(total, 600);
}

fn bank(local: &mut Local, entrances: [usize; 6], change: impl FnOnce(&mut Local)) {
    local.nodes[0].client().set_all(ACCOUNTS, b"100");
    let tasks = entrances.iter().zip(0..).map(|(&node, seed)| {
        let (mut client, mut rng) = (local.nodes[node].client(), StdRng::seed_from_u64(seed));
        move || (0..50).for_each(|_| step(&mut client, &mut rng))
    });
    throughout(tasks.collect::<Vec<_>>(), || change(local));
}

#[test]
fn concurrent_transfers_never_show_a_wrong_total() {
    bank(&mut Local::three_shards(&["--workers", "2"]), [0, 0, 1, 1, 2, 2], |local| {
        let locks = || local.nodes[0].calls("node_lock");
        wait_until("many keys have been borrowed", || locks() > 3000);
    });
}

#[test]
fn nor_do_they_or_fail_through_a_switchover_and_moves() {
    bank(&mut Local::calm("3", "1", &[]), [0, 0, 0, 1, 1, 1], |local| {
        local.replace(2);
        local.scale("--shards 4");
        local.scale("--shards 2");
    });
}

#[test]
fn the_locks_of_a_coordinator_that_is_killed_run_out_and_its_writes_never_show() {
    let local = Local::calm("2", "1", &[]);
    let (mut client, mut doomed) = (local.nodes[0].client(), local.nodes[1].client());
    client.set_all(ACCOUNTS, b"100");
    let endless = "redis.call('SET', KEYS[1], 0) while true do end";
    doomed.send(&Client::encode(&[&["EVAL", endless, "6"][..], &ACCOUNTS].concat()));
    let locks = |node: usize| local.nodes[node].calls("node_lock");
    wait_until("it has its locks", || locks(0) + locks(2) == 2);
    signal("KILL", local.nodes[1].pid);

    // A request waits 5 s for a lock, and then fails.
    assert_eq!(sum(&client.call(&format!("MGET {}", ACCOUNTS.join(" ")))), 600);
    assert_eq!(client.call("MSET cash 1 loan 2"), "+OK");
}

#[test]
fn the_cluster_port_keeps_a_transaction_to_one_slot() {
    let local = Local::three_shards(&[]);
    let mut clients = local.nodes.iter().map(|node| node.cluster_client());
    let mut owner =
        clients.find_map(|mut it| (it.call("SET {t}a 1") == "+OK").then_some(it)).unwrap();
    assert_eq!(
        transaction(&mut owner, &["RENAME {t}a {t}b".into(), "GET {t}b".into()]),
        "*2|+OK|$1|1"
    );
    assert!(
        transaction(&mut owner, &["GET {t}b".into(), "GET other".into()]).starts_with("-EXECABORT")
    );
    assert!(owner.call("RENAME {t}b other").starts_with("-CROSSSLOT"));
    assert!(
        owner.exchange(&request!["EVAL", DECLARED, "2", "{t}b", "other"]).starts_with("-CROSSSLOT")
    );
    let strays = owner.exchange(&Client::encode(
        &[
            &["EVAL", "for _, key in ipairs(ARGV) do redis.call('GET', key) end", "0"][..],
            &ACCOUNTS,
        ]
        .concat(),
    ));
    assert!(strays.starts_with("-ERR Script attempted to access a non local key"), "{strays:?}");
}

#[test]
fn keys_of_one_owner_take_no_lock() {
    let local = Local::three_shards(&[]);
    for mut client in local.nodes.iter().map(|node| node.client()) {
        assert_eq!(client.call("WATCH {t}a"), "+OK");
        assert_eq!(transaction(&mut client, &["MSET {t}a 7 {t}b 0".into()]), "*1|+OK");
        assert_eq!(client.exchange(&request!["EVAL", DECLARED, "2", "{t}a", "{t}b"]), ":7");
        assert_eq!(client.call("RENAME {t}a {t}c"), "+OK");

        let script = "EVAL return·redis.call('INCR',KEYS[1]) 1 {t}b";
        assert_eq!(client.call("WATCH {t}b"), "+OK");
        assert_eq!(transaction(&mut client, &[script.into()]), "*1|:8");
        let mixed = ["PING", script, "PUBLISH news 1", "SELECT 1", "SET {t}b 1", "SELECT 99"];
        assert_eq!(
            transaction(&mut client, &mixed.map(String::from)),
            "*6|+PONG|:9|:0|+OK|+OK|-ERR DB index is out of range"
        );
        assert_eq!(client.call("GET {t}b"), "$1|1");
    }
    assert!(local.nodes.iter().all(|node| node.calls("node_lock") == 0));
    assert!(local.nodes[0].client().call("node_lock copy a").starts_with("-ERR unknown command"));
}

#[test]
fn one_that_outlasts_its_locks_says_so() {
    let local = Local::calm("2", "0", &[]);
    let (mut client, keys) = (local.nodes[0].client(), ACCOUNTS.join(" "));
    let write = ACCOUNTS.iter().fold("MSET".to_owned(), |line, key| format!("{line} {key} 1"));
    let locks = || local.nodes[0].calls("node_lock");
    assert_eq!(transaction(&mut client, &[write, "SCRIPT FLUSH".into()]), "*2|+OK|+OK");

    let before = locks();
    signal("STOP", local.nodes[1].pid);
    std::thread::scope(|scope| {
        let reply = scope.spawn(|| transaction(&mut client, &[format!("DEL {keys}")]));
        wait_until("it has its first lock", || locks() > before);
        std::thread::sleep(Duration::from_secs(2));
        signal("CONT", local.nodes[1].pid);
        assert!(reply.join().unwrap().starts_with("-ERR the transaction outlasted its locks"));
    });
}

#[test]
fn one_that_is_slow_keeps_its_locks() {
    let local = Local::calm("2", "0", &[]);
    let (mut client, mut rival) = (local.nodes[0].client(), local.nodes[1].client());
    client.set_all(["{cash}text", "{loan}text"], &[b'.'; 500]);
    let counts = ACCOUNTS.map(|key| format!("INCR {key}"));
    let interfere = move || {
        let reply = rival.call("INCR cash");
        assert!(reply.starts_with(":") || reply.starts_with("-TRYAGAIN"), "{reply:?}");
    };
    throughout([interfere], || {
        let slow = ["cash", "loan"].map(|tag| format!("LCS {{{tag}}}text {{{tag}}}text LEN"));
        // However fast the machine, one of these takes longer than a lock that is left alone lasts.
        for repeats in (0..).map(|nth| 1.5_f64.powi(nth) as usize) {
            let work = slow.iter().cycle().take(2 * repeats);
            let commands: Vec<_> = counts.iter().chain(work).chain(&counts[..1]).cloned().collect();
            let (began, replies) = (Instant::now(), transaction(&mut client, &commands).items());
            assert_eq!(replies[replies.len() - 1].integer(), replies[0].integer() + 1);
            if began.elapsed() > Duration::from_millis(2500) {
                break;
            }
        }
    });
}

#[test]
fn a_watch_still_guards_a_script_that_turns_out_to_need_other_shards() {
    let local = Local::three_shards(&[]);
    local.nodes[0].client().set_all(["count"], b"0");
    let script = "redis.call('SET',KEYS[1],ARGV[1])·redis.call('MGET','a','b','c')";
    let add_fifty = |mut client: Client| {
        let attempts = std::iter::repeat_with(|| {
            assert_eq!(client.call("WATCH count"), "+OK");
            let next = client.call("GET count").text().parse::<u32>().unwrap() + 1;
            transaction(&mut client, &[format!("EVAL {script} 1 count {next}")])
        });
        let mut committed = attempts.filter(|reply| *reply != "*-1").take(50);
        assert!(committed.all(|reply| reply == "*1|$-1"));
    };
    std::thread::scope(|scope| {
        local.nodes.iter().for_each(|node| _ = scope.spawn(|| add_fifty(node.client())));
    });
    assert_eq!(local.nodes[0].client().call("GET count"), "$3|150");
}

#[test]
fn commands_after_a_subscribe_still_run() {
    for mut client in Local::three_shards(&[]).nodes.iter().map(|node| node.client()) {
        let commands = ["SUBSCRIBE news", "MSET a 1 b 2 c 3", "PING", "ECHO x", "GET c"];
        assert_eq!(
            transaction(&mut client, &commands.map(String::from)),
            "*5|*3|$9|subscribe|$4|news|:1|+OK|*2|$4|pong|$0||$1|x|$1|3"
        );
        assert!(client.call("GET c").starts_with("-ERR Can't execute 'get'"));
    }
}

#[test]
fn a_script_runs_once_whatever_error_it_gives() {
    let local = Local::three_shards(&[]);
    let script = "redis.call('INCR', KEYS[1]) return {err = 'BORROW'}";
    for mut client in local.nodes.iter().map(|node| node.client()) {
        assert_eq!(client.exchange(&request!["EVAL", script, "1", "a"]), "-BORROW");
    }
    assert_eq!(local.nodes[0].client().call("GET a"), "$1|3");
}

#[test]
fn a_key_is_copied_only_from_the_databases_that_are_used() {
    let local = Local::three_shards(&["--memory", "64Mi"]);
    let mut client = local.nodes[0].client();
    // Together they are more than may be borrowed.
    for database in 1..=3 {
        assert_eq!(client.call(&format!("SELECT {database}")), "+OK");
        client.set_all(["a"], &vec![b'.'; 3 * MIB]);
    }
    assert_eq!(client.call("SELECT 0"), "+OK");
    assert_eq!(client.call("MSETNX a 1 b 2 c 3"), ":1");
}

#[test]
fn copies_of_collections_are_freed() {
    let local = Local::three_shards(&["--memory", "64Mi"]);
    let mut client = local.nodes[0].client();
    let value = vec![b'.'; 1000];
    client.pipeline((0..1000).map(|_| request!["RPUSH", "a", &value]));
    for _ in 0..50 {
        for (from, to) in [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")] {
            assert_eq!(client.call(&format!("RENAME {from} {to}")), "+OK");
        }
    }
    assert_eq!(client.call("LLEN a"), ":1000");
}
