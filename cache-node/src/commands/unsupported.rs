//! What Redis has and a cache does without.

use super::is_word;

#[rustfmt::skip]
pub const FAMILIES: [(&str, &str); 9] = [
    ("streams", "xack xadd xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup xrevrange xsetid xtrim"),
    ("blocking commands", "blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin"),
    ("geo commands", "geoadd geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore"),
    ("HyperLogLog", "pfadd pfcount pfmerge"),
    ("modules or functions", "module function fcall fcall_ro"),
    ("persistence", "bgrewriteaof bgsave dump lastsave migrate restore save waitaof"),
    ("replication commands; its operator does that", "failover psync replconf replicaof slaveof sync"),
    ("administration beyond INFO, CLIENT and SLOWLOG", "acl debug latency monitor object shutdown swapdb"),
    ("SORT", "sort sort_ro"),
];

pub fn family_of(word: &[u8]) -> Option<&'static str> {
    let has_word = |names: &str| names.split(' ').any(|name| is_word(word, name));
    FAMILIES.iter().find(|(_, names)| has_word(names)).map(|(family, _)| *family)
}
