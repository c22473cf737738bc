//! The cells for each family of commands: what is sent, and what must come back.

use super::case::{Cell, Group, Protocol, size_name};
use super::stage::Stage;
use crate::load::item::KEY_BYTES;
use crate::load::request::Command;

/// Each size of value, with the number of keys, or of members in the one large collection.
const SIZES: [(usize, u32); 2] = [(64, 1_000_000), (4096, 50_000)];

/// Shaped like a rate limiter's.
const SCRIPT: &str =
    "local·n·=·redis.call('INCRBY',·KEYS[1],·0)·redis.call('EXPIRE',·KEYS[1],·ARGV[1])·return·n";
const DIGEST: &str = "93475827a44f0fbfa0c4fe6d01daccdf113c91eb";

pub fn groups() -> Vec<Group> {
    SIZES.into_iter().flat_map(of_size).collect()
}

#[rustfmt::skip]
fn of_size((len, keys): (usize, u32)) -> Vec<Group> {
    let work = |requests: &str, reply: &str| vec![(Protocol::Resp, Command::resp(requests, reply, len))];
    let family = |name: &str, (fill, filled): (&str, &str), timed: &[(&'static str, &str, &str)]| {
        let (has_values, is_first) = (fill.contains("%v"), len == SIZES[0].0);
        let target = if name == "small hashes" && is_first { 2.0 } else { 1.0 };
        let cells = timed.iter().map(|&(name, requests, reply)| Cell { target, ..Cell::new(name, work(requests, reply)) });
        let name = if has_values { format!("{name}, {}", size_name(len)) } else { name.into() };
        let (fill, cells) = (work(fill, filled), cells.collect());
        (has_values || is_first).then_some(Group { name, stage: Stage::Alone, value_bytes: len, keys, fill, cells })
    };
    let any = |bytes| "?".repeat(bytes);
    let five = |each: &str| String::from_iter((0..5).map(|nth| each.replace('N', &nth.to_string())));
    [
        family("several keys", (&format!("MSET{}", five(" N%k %v")), "+OK|"), &[
            ("MGET of 5", &format!("MGET{}", five(" N%k")), &format!("*5|{}", five("%b"))),
            ("MSET of 5", &format!("MSET{}", five(" N%k %v")), "+OK|"),
            ("RENAME, twice", "MULTI; RENAME 0%k spare; RENAME spare 0%k; EXEC", "+OK|+QUEUED|+QUEUED|*2|+OK|+OK|"),
        ]),
        family("counters and bits", ("SET %k %n", "+OK|"), &[
            ("INCRBY", "INCRBY %k 0", ":%n|"),
            ("GETBIT", "GETBIT %k 2", ":1|"),
        ]),
        family("small hashes", ("HSET %k a 1 b 2 c 3 d 4 e %v", ":5|"), &[
            ("HGET", "HGET %k e", "%b"),
            ("HSET", "HSET %k e %v", ":0|"),
            ("HMGET of 3", "HMGET %k a c e", "*3|$1|1|$1|3|%b"),
        ]),
        family("a large hash", ("HSET hash %k %v", ":1|"), &[
            ("HGET", "HGET hash %k", "%b"),
            ("HSET", "HSET hash %k %v", ":0|"),
        ]),
        family("small sets", ("SADD %k a b c d e", ":5|"), &[("SISMEMBER", "SISMEMBER %k e", ":1|")]),
        family("a large set", ("SADD set %k", ":1|"), &[
            ("SISMEMBER", "SISMEMBER set %k", ":1|"),
            ("SADD, SREM", "SADD set x%k; SREM set x%k", ":?|:?|"),
        ]),
        family("small sorted sets", ("ZADD %k 1 a 2 b 3 c 4 d 5 e", ":5|"), &[
            ("ZADD, twice", "ZADD %k 9 a; ZADD %k 1 a", ":0|:0|"),
        ]),
        family("a large sorted set", ("ZADD sorted %n %k", ":1|"), &[
            ("ZSCORE", "ZSCORE sorted %k", "$9|%n|"),
            ("ZRANGE by score", "ZRANGE sorted %n +inf BYSCORE LIMIT 0 1", &format!("*1|${KEY_BYTES}|%k|")),
            ("ZADD, ZREM", "ZADD sorted %n x%k; ZREM sorted x%k", ":?|:?|"),
        ]),
        family("small lists", ("RPUSH %k %v %v %v", ":3|"), &[("RPUSH, LPOP", "RPUSH %k %v; LPOP %k", ":?|%b")]),
        // The reply to a bare push would grow longer with the list.
        family("a large list", ("EVAL redis.call('RPUSH',KEYS[1],ARGV[1]) 1 list %v", "$-1|"), &[
            ("RPUSH, LPOP", "RPUSH list %v; LPOP list", &format!(":{}|${len}|{}|", any(keys.to_string().len()), any(len))),
        ]),
        family("transactions", ("SET %k %v", "+OK|"), &[
            ("MULTI, SET, EXPIRE, EXEC", "MULTI; SET %k %v; EXPIRE %k 3600; EXEC", "+OK|+QUEUED|+QUEUED|*2|+OK|:1|"),
        ]),
        family("scripts", (&format!("SET %k %n; EVAL {SCRIPT} 1 %k 3600"), "+OK|:%n|"), &[
            ("EVALSHA with 2 calls", &format!("EVALSHA {DIGEST} 1 %k 3600"), ":%n|"),
        ]),
    ].into_iter().flatten().collect()
}
