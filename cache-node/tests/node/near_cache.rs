//! The sidecar's near cache.

use std::io::Read;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::{
    Client, KIB, Local, MIB, Server, Sidecar, Supervised, Valve, request, throughout, wait_until,
};

const NEAR: &str = "--near-cache=4Mi";
/// With this, only the owner's word ends a copy's use.
const PATIENT: &str = "--near-cache-staleness-ms=3600000";
const HITS: &str = "near_cache_reads_total{outcome=\"hit\"}";

#[test]
fn with_half_of_all_reads_on_one_key_its_owner_sees_few_and_the_shards_are_even() {
    const READS: usize = 30_000;
    let local = Local::calm("3", "0", &[]);
    local.nodes[0].client().set_all(["hot"], b"value");
    let sidecar = Sidecar::start(local.nodes[0].redis, &[NEAR]);
    // The other keys are read by another command, so that the nodes count the two apart.
    let reads =
        (0..READS).flat_map(|n| [request!["GET", "hot"], request!["STRLEN", n.to_string()]]);
    let replies = sidecar.client().pipeline(reads);
    assert!(replies.chunks(2).all(|pair| pair == ["$5|value", ":0"]));

    let (hot, others) = (local.calls("get"), local.calls("strlen"));
    println!("by shard: {hot:?} of the hot key's {READS} reads, and {others:?} of the others");
    let loads = Vec::from_iter(hot.iter().zip(&others).map(|(hot, others)| hot + others));
    assert!(hot.iter().sum::<usize>() < READS / 100);
    assert!(
        loads.iter().all(|&load| 3.0 * load as f64 <= 1.2 * loads.iter().sum::<usize>() as f64)
    );
}

#[test]
fn the_owners_word_ends_a_copy_in_every_protocol() {
    let local = Local::three_shards(&[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[NEAR, PATIENT]);
    let (mut writer, mut redis) = (local.nodes[1].client(), sidecar.client());
    let mut memcached = Client::connect(sidecar.memcached);
    for value in 1..=3 {
        writer.call(&format!("SET cash {value}"));
        wait_until("the new value is read", || redis.call("GET cash") == &*format!("$1|{value}"));
        (0..3).for_each(|_| memcached.expect("get cash|", &format!("VALUE cash 0 1|{value}|END|")));
    }
    assert_eq!(local.calls("memcached_get").iter().sum::<usize>(), 3);
    writer.call("PEXPIRE cash 500");
    wait_until("it has expired", || redis.call("GET cash") == "$-1");
}

#[test]
fn clients_of_a_sidecar_read_its_writes_however_they_were_made() {
    let local = Local::three_shards(&[]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[NEAR, PATIENT]);
    let (mut writer, mut reader) = (sidecar.client(), sidecar.client());
    let writes = [
        "SET cash N",
        "MSET loan 0 cash N bank 0",
        "EVAL redis.call('set','cash',ARGV[1]) 0 N",
        "EVAL redis.call('set','loan',0)·redis.call('set','bank',0)·redis.call('set','cash',ARGV[1]) 0 N",
    ];
    for (number, write) in (1000..1400).zip(writes.iter().cycle()) {
        let (write, expected) = (write.replace('N', &number.to_string()), format!("$4|{number}"));
        if number % 3 == 0 {
            let replies = writer.pipeline([&*write, "GET cash"].map(Client::encode_line));
            assert_eq!(replies[1], &*expected, "{write}");
        } else {
            writer.call(&write);
        }
        (0..2).for_each(|_| assert_eq!(reader.call("GET cash"), &*expected, "{write}"));
    }
    assert!(sidecar.metric(HITS) >= 400);
    writer.call("FLUSHDB");
    assert_eq!(reader.call("GET cash"), "$-1");
}

#[test]
fn a_read_after_watch_goes_to_the_owner() {
    let node = Server::start(&[]);
    let sidecar = Sidecar::start(node.redis, &[NEAR, PATIENT]);
    sidecar.client().pipeline(["GET a", "WATCH a", "GET a"].map(Client::encode_line));
    assert_eq!(node.calls("get"), 2);
}

#[test]
fn it_stays_within_its_size() {
    let node = Server::start(&[]);
    let keys = || (0..4000).map(|n| n.to_string());
    node.client().set_all(keys(), &[b'x'; 10 * KIB]);
    let sidecar = Sidecar::start(node.redis, &[NEAR, PATIENT]);
    let mut client = sidecar.client();
    keys().rev().for_each(|key| _ = client.exchange(&request!["GET", key]));
    keys().for_each(|key| _ = client.exchange(&request!["GET", key]));
    assert!((3 * MIB..4 * MIB).contains(&(sidecar.metric(HITS) * 10 * KIB)));
}

#[test]
fn no_read_is_older_than_the_bound_while_links_stall_and_break_and_slots_move() {
    const BOUND: Duration = Duration::from_millis(100);
    const KEYS: usize = 12;
    let mut cluster = Supervised::unformed(3, 1, 5000, &[]);
    // Only the sidecar goes by these addresses.
    let valves = Vec::from_iter(cluster.nodes.iter().map(|node| Valve::before(node.cluster)));
    for (node, valve) in valves.iter().enumerate() {
        cluster.edit_candidate(node, |it| it.client.port = valve.address.port());
    }
    cluster.start_control();
    cluster.await_whole();
    let sidecar = Sidecar::start(cluster.nodes[0].redis, &[NEAR]);

    // For each key, when each of its values was acknowledged.
    let history = &[(); KEYS].map(|()| Mutex::new(Vec::<Instant>::new()));
    let writes = || history[0].lock().unwrap().len();
    let mut writer = cluster.nodes[0].client();
    let write = move || {
        for (key, times) in history.iter().enumerate() {
            let value = writer.call(&format!("INCR key{key}")).integer();
            let mut times = times.lock().unwrap();
            times.push(Instant::now());
            assert_eq!(times.len() as i64, value);
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    let ages = &Mutex::new(Vec::<Duration>::new());
    // A client for each key, so that one whose owner is out of reach holds up no other.
    let read = |key: usize| {
        let mut client = sidecar.client();
        Box::new(move || {
            let (asked, reply) = (Instant::now(), client.call(&format!("GET key{key}")));
            if !reply.starts_with("-") {
                let value: usize = if reply == "$-1" { 0 } else { reply.text().parse().unwrap() };
                let replaced = history[key].lock().unwrap().get(value).copied();
                let age = replaced.map_or(Duration::ZERO, |at| asked.saturating_duration_since(at));
                assert!(age <= BOUND, "key{key} gave {value}, {age:?} after it was replaced");
                ages.lock().unwrap().push(age);
            }
            std::thread::sleep(Duration::from_millis(1));
        }) as Box<dyn FnMut() + Send>
    };
    let await_writes = |count| {
        let wanted = writes() + count;
        wait_until("there have been more writes", || writes() >= wanted);
    };
    throughout((0..KEYS).map(read).chain([Box::new(write) as _]), || {
        for shards in [2, 3, 1] {
            cluster.edit_spec(|spec| spec.shards = shards);
            for valve in &valves {
                await_writes(10);
                valve.allow(0);
                await_writes(30);
                valve.cut();
                valve.open();
            }
            wait_until("the slots have moved", || {
                cluster.commits().pop().is_some_and(|(_, it)| {
                    it.shards.len() == usize::from(shards) && it.moves.is_empty()
                })
            });
        }
    });
    let (ages, hits) = (ages.lock().unwrap(), sidecar.metric(HITS));
    let (checked, oldest) = (ages.len(), ages.iter().max().unwrap());
    println!("{checked} reads, {hits} from the near cache; the oldest by {oldest:?}");
    assert!(hits > 0 && *oldest > Duration::ZERO, "no read was stale, so the bound was not tried");
}

#[test]
fn binary_memcached_reads_are_kept_whatever_number_the_client_gives_them() {
    let node = Server::start(&[]);
    node.client().call("SET a x");
    let sidecar = Sidecar::start(node.redis, &[NEAR, PATIENT]);
    let mut client = Client::connect(sidecar.memcached);
    for number in 0..10u8 {
        let (mut request, mut reply) = ([0; 25], [0; 29]);
        (request[0], request[3], request[11], request[15], request[24]) =
            (0x80, 1, 1, number, b'a');
        client.send(&request);
        client.stream().read_exact(&mut reply).unwrap();
        assert_eq!([reply[7], reply[15], reply[28]], [0, number, b'x']);
    }
    assert_eq!(node.calls("binary_get"), 1);
}
