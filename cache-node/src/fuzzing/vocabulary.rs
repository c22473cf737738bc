//! The words that get a request past its command's first checks.

/// Each with the command that makes it, and how many members it has. The large ones are ropes.
pub const KEYS: &[(&str, &str, usize)] = &[
    ("missing", "", 0),
    ("other", "", 0),
    ("number", "set", 1),
    ("hash", "hset", 3),
    ("set", "sadd", 3),
    ("zset", "zadd", 3),
    ("list", "rpush", 3),
    ("large hash", "hset", 130),
    ("large set", "sadd", 130),
    ("large zset", "zadd", 130),
    ("large list", "rpush", 130),
];

#[rustfmt::skip]
pub const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "-1", "-2", "8", "64", "129", "-129", "5000", "70000", "2147483647",
    "4294967295", "4294967296", "9223372036854775", "4611686018427387904", "9223372036854775807",
    "-9223372036854775807", "-9223372036854775808", "18446744073709551615", "1.5", "1e308", "inf",
    "-inf", "nan", "(1", "[1", "-", "+", "#1", "",
];

#[rustfmt::skip]
pub const OPTIONS: &[&str] = &[
    "*", "[a-", "\\", "\r\n", "1\r\n", "__keyspace@0__:*", "addr", "after", "aggregate", "all", "and",
    "async", "bcast", "before", "bit", "bylex", "byscore", "byte", "caching", "ch", "channels",
    "count", "countkeysinslot", "db", "docs", "encoding", "end", "ex", "exat", "exists", "fail",
    "flush", "get", "getkeys", "getkeysinslot", "getname", "gt", "i8", "i64", "id", "idx", "incr",
    "incrby", "info", "keepttl", "keyslot", "kill", "left", "len", "lib-name", "limit", "list",
    "load", "lt", "match", "max", "maxlen", "min", "minmatchlen", "nodes", "noreply", "not",
    "numpat", "numsub", "nx", "off", "on", "or", "overflow", "px", "pxat", "rank", "renew",
    "replace", "reset", "rev", "right", "sat", "set", "setinfo", "setname", "shards", "slots",
    "sum", "tracking", "type", "u1", "u63", "usage", "weights", "withmatchlen", "withscore",
    "withscores", "withvalues", "wrap", "xor", "xx",
];

pub const META_FLAGS: &[u8] = b"bcfhklqstuvxCDEFIJMNORT";

pub const SCRIPTS: &[&str] = &[
    "return redis.call(unpack(ARGV))",
    "redis.setresp(3) return {redis.pcall(unpack(ARGV)), KEYS}",
    "redis.call('select', 1) return redis.call('incr', 'undeclared')",
    "return cjson.encode(cjson.decode(ARGV[1]))",
    "return cmsgpack.pack(cmsgpack.unpack(ARGV[1]))",
    "return {struct.unpack(ARGV[1], ARGV[2], ARGV[3])}",
    "return struct.pack(unpack(ARGV))",
    "return {string.find(ARGV[1], ARGV[2], ARGV[3])}",
    "return {string.gsub(ARGV[1], ARGV[2], ARGV[3])}",
];
