//! What is sent, and what must come back.

use crate::load::item::{KEY_BYTES, KEY_PREFIX};
use crate::load::pattern::{ANY, DECIMAL, DIGITS, VALUE, resp};
use crate::load::request::Exchange;

/// Shaped like a rate limiter's.
const SCRIPT: &str =
    "local·n·=·redis.call('INCRBY',·KEYS[1],·0)·redis.call('EXPIRE',·KEYS[1],·ARGV[1])·return·n";
const DIGEST: &str = "93475827a44f0fbfa0c4fe6d01daccdf113c91eb";

pub enum Protocol {
    Resp,
    Memcached,
    Http,
}

pub struct Family {
    pub name: &'static str,
    pub protocol: Protocol,
    /// Is sent once for each item.
    pub fill: Exchange,
    pub timed: Vec<Exchange>,
}

impl Family {
    pub fn has_values(&self) -> bool {
        self.fill.request.contains(VALUE)
    }
}

pub fn all(len: usize) -> Vec<Family> {
    let mut families = of_resp(len);
    families.extend(of_memcached(len));
    families.push(of_http(len));
    families
}

/// In requests and replies, `%k` is the key, `%n` its number, `%v` the value, `%b` that as a bulk
/// string, `?` any byte and `|` a line's end. Requests are split at `;`.
fn expand(text: &str, len: usize) -> String {
    let text =
        text.replace("%b", &format!("${len}|%v|")).replace("%k", &format!("{KEY_PREFIX}{DIGITS}"));
    text.replace("%n", &format!("1{DECIMAL}"))
        .replace("%v", &VALUE.to_string())
        .replace('?', &ANY.to_string())
        .replace('|', "\r\n")
}

#[rustfmt::skip]
fn of_resp(len: usize) -> Vec<Family> {
    let exchange = |(name, requests, reply): (&'static str, &str, &str)| {
        let request = requests.split("; ").map(|line| resp(&expand(line, len), len)).collect();
        Exchange { name, request, reply: expand(reply, len) }
    };
    let family = |name, (fill, filled): (&str, &str), timed: &[(&'static str, &str, &str)]| Family {
        name, protocol: Protocol::Resp, fill: exchange(("", fill, filled)), timed: timed.iter().copied().map(exchange).collect(),
    };
    let five = |each: &str| String::from_iter((0..5).map(|nth| each.replace('N', &nth.to_string())));
    vec![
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
        family("transactions", ("SET %k %v", "+OK|"), &[
            ("MULTI, SET, EXPIRE, EXEC", "MULTI; SET %k %v; EXPIRE %k 3600; EXEC", "+OK|+QUEUED|+QUEUED|*2|+OK|:1|"),
        ]),
        family("scripts", (&format!("SET %k %n; EVAL {SCRIPT} 1 %k 3600"), "+OK|:%n|"), &[
            ("EVALSHA with 2 calls", &format!("EVALSHA {DIGEST} 1 %k 3600"), ":%n|"),
        ]),
    ]
}

#[rustfmt::skip]
fn of_memcached(len: usize) -> [Family; 2] {
    let text = |name, request: &str, reply: &str| Exchange { name, request: expand(request, len), reply: expand(reply, len) };
    let set = || text("set", &format!("set %k 0 3600 {len}|%v|"), "STORED|");
    let header = |magic: u8, opcode: u8, key: usize, extras: usize, value: usize| {
        let lengths = [magic, opcode, 0, key as u8, extras as u8, 0, 0, 0];
        String::from_iter(lengths.into_iter().chain(((key + extras + value) as u32).to_be_bytes()).chain([0; 4]).map(char::from))
    };
    let (zeros, token, key) = ("\0".repeat(8), ANY.to_string().repeat(8), expand("%k", len));
    let binary_set = || Exchange {
        name: "set",
        request: format!("{}{zeros}{zeros}{key}{VALUE}", header(0x80, 1, KEY_BYTES, 8, len)),
        reply: header(0x81, 1, 0, 0, 0) + &token,
    };
    let binary_get = Exchange {
        name: "get",
        request: format!("{}{zeros}{key}", header(0x80, 0, KEY_BYTES, 0, 0)),
        reply: format!("{}{token}\0\0\0\0{VALUE}", header(0x81, 0, 0, 4, len)),
    };
    let timed = vec![
        text("get", "get %k|", &format!("VALUE %k 0 {len}|%v|END|")),
        set(),
        text("mg", "mg %k v f|", &format!("VA {len} f0|%v|")),
        text("ms", &format!("ms %k {len} T3600|%v|"), "HD|"),
    ];
    [
        Family { name: "memcached, text", protocol: Protocol::Memcached, fill: set(), timed },
        Family { name: "memcached, binary", protocol: Protocol::Memcached, fill: binary_set(), timed: vec![binary_get, binary_set()] },
    ]
}

fn of_http(len: usize) -> Family {
    let exchange = |name, request: &str, status: &str, body: &str| {
        let headers = "content-type: application/octet-stream|x-content-type-options: nosniff|cache-control: private, no-cache|";
        let reply = format!("HTTP/1.1 {status}|{headers}etag: {}|{body}", "?".repeat(18));
        Exchange { name, request: expand(request, len), reply: expand(&reply, len) }
    };
    let (put, date) = (
        format!("PUT /v1/keys/%k HTTP/1.1|Host: localhost|Content-Length: {len}||%v"),
        format!("date: {}||", "?".repeat(29)),
    );
    let get = exchange(
        "GET",
        "GET /v1/keys/%k HTTP/1.1|Host: localhost||",
        "200 OK",
        &format!("content-length: {len}|{date}%v"),
    );
    let fill = exchange("", &put, "201 Created", &format!("content-length: 0|{date}"));
    Family {
        name: "HTTP",
        protocol: Protocol::Http,
        fill,
        timed: vec![get, exchange("PUT", &put, "204 No Content", &date)],
    }
}
