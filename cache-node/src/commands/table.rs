//! The one list of commands, for dispatch, routing, `COMMAND`, metrics and the manual.

use ringcache_store::Kind::{Hash, List, Set, SortedSet};

use super::Audience::{Binary, Clients, Everyone, Nodes, Text};
use super::Kind::{Greeting, Meta, Read, Write};
use super::Merge::{Any, Concatenate, First, Greatest, Sum};
use super::Reading::{Exact, Stable, Stamping, Varying};
use super::Scope::{
    Cursor, Key, Keys, Member, Node, Parts, Script, Shards, Together, Transaction, Watch,
};
use super::command::Positions;
use super::expiry::Time;
use super::lists::End;
use super::ranges::By;
use super::set_algebra::Operation::{Difference, Intersection, Union};
use super::set_algebra::Output::{Reply, Store};
use super::set_algebra::{count_common, of_sets, of_sorted_sets};
use super::{Audience, Call, Command, Error, Kind, Merge, Reading, Scope};
use super::{bitfield, bits, clients, cluster, common_subsequence, connection, counters, expiry};
use super::{hashes, info, introspection, keys, lists, members, ranges, scan, server, sets};
use super::{sorted_sets, split_counters as split, strings, wait};
use crate::memcached::{binary, meta, text};
use crate::pubsub::Topic;
use crate::{http, pubsub, script, transaction};

type Run = fn(&mut Call) -> Result<(), Error>;

/// One that is not timed for the slow log, since it is nearly always short.
const fn quick(name: &'static str, arity: i32, kind: Kind, scope: Scope, run: Run) -> Command {
    let has_keys = matches!(scope, Key | Keys { .. } | Together(_));
    let reading = if matches!(kind, Read) && has_keys { Stable } else { Exact };
    Command {
        name,
        arity,
        kind,
        scope,
        reading,
        audience: Everyone,
        is_slow: false,
        family: "",
        run,
    }
}

const fn read_as(reading: Reading, command: Command) -> Command {
    Command { reading, ..command }
}

const fn parts(each: &'static str, merge: Merge) -> Scope {
    Parts { each, merge: Some(merge) }
}

const fn slow(name: &'static str, arity: i32, kind: Kind, scope: Scope, run: Run) -> Command {
    Command { is_slow: true, ..quick(name, arity, kind, scope, run) }
}

const fn range(first: usize, last: isize, step: usize) -> Scope {
    Together(Positions::Range { first, last, step })
}

const TWO: Scope = range(1, 2, 1);
const ALL: Scope = range(1, -1, 1);
const COUNTED: Scope = Together(Positions::Counted { at: 1, has_destination: false });
const STORED: Scope = Together(Positions::Counted { at: 2, has_destination: true });

#[rustfmt::skip]
const FAMILIES: &[(&str, Audience, &[Command])] = &[
    ("strings", Everyone, &[
        quick("get", 2, Read, Key, strings::get),
        quick("set", -3, Write, Key, strings::set),
        quick("setex", 4, Write, Key, |call| strings::setex(call, Time::InSeconds, "setex")),
        quick("psetex", 4, Write, Key, |call| strings::setex(call, Time::InMillis, "psetex")),
        quick("setnx", 3, Write, Key, strings::setnx),
        quick("getset", 3, Write, Key, strings::getset),
        quick("getex", -2, Write, Key, strings::getex),
        quick("getdel", 2, Write, Key, strings::getdel),
        slow("mget", -2, Read, Keys { step: 1, merge: Concatenate }, strings::mget),
        slow("mset", -3, Write, Keys { step: 2, merge: First }, strings::mset),
        slow("msetnx", -3, Write, range(1, -1, 2), strings::msetnx),
        quick("append", 3, Write, Key, strings::append),
        quick("strlen", 2, Read, Key, strings::strlen),
        quick("getrange", 4, Read, Key, strings::getrange),
        quick("substr", 4, Read, Key, strings::getrange),
        quick("setrange", 4, Write, Key, strings::setrange),
        slow("lcs", -3, Read, TWO, common_subsequence::lcs),
    ]),
    ("counters", Everyone, &[
        quick("incr", 2, Write, Key, |call| counters::add(call, 1)),
        quick("decr", 2, Write, Key, |call| counters::add(call, -1)),
        quick("incrby", 3, Write, Key, counters::incrby),
        quick("decrby", 3, Write, Key, counters::decrby),
        quick("incrbyfloat", 3, Write, Key, counters::incrbyfloat),
    ]),
    ("split counters", Clients, &[
        quick("split.incrby", 3, Write, Parts { each: "node_part_add", merge: None }, split::spread),
        quick("split.get", 2, Read, parts("node_part_get", Sum), split::spread),
        quick("split.expire", -3, Write, parts("node_part_expire", Greatest), split::spread),
        quick("split.pexpire", -3, Write, parts("node_part_pexpire", Greatest), split::spread),
        quick("split.ttl", 2, Read, parts("ttl", Greatest), split::spread),
        quick("split.del", 2, Write, parts("del", Greatest), split::spread),
    ]),
    ("bits", Everyone, &[
        quick("getbit", 3, Read, Key, bits::getbit),
        quick("setbit", 4, Write, Key, bits::setbit),
        slow("bitcount", -2, Read, Key, bits::bitcount),
        slow("bitpos", -3, Read, Key, bits::bitpos),
        slow("bitop", -4, Write, range(2, -1, 1), bits::bitop),
        quick("bitfield", -2, Write, Key, |call| bitfield::bitfield(call, true)),
        quick("bitfield_ro", -2, Read, Key, |call| bitfield::bitfield(call, false)),
    ]),
    ("expiry", Everyone, &[
        quick("expire", -3, Write, Key, |call| expiry::expire(call, Time::InSeconds, "expire")),
        quick("pexpire", -3, Write, Key, |call| expiry::expire(call, Time::InMillis, "pexpire")),
        quick("expireat", -3, Write, Key, |call| expiry::expire(call, Time::AtSeconds, "expireat")),
        quick("pexpireat", -3, Write, Key, |call| expiry::expire(call, Time::AtMillis, "pexpireat")),
        read_as(Varying, quick("ttl", 2, Read, Key, |call| expiry::ttl(call, Time::InSeconds))),
        read_as(Varying, quick("pttl", 2, Read, Key, |call| expiry::ttl(call, Time::InMillis))),
        quick("expiretime", 2, Read, Key, |call| expiry::ttl(call, Time::AtSeconds)),
        quick("pexpiretime", 2, Read, Key, |call| expiry::ttl(call, Time::AtMillis)),
        quick("persist", 2, Write, Key, expiry::persist),
    ]),
    ("keys", Everyone, &[
        quick("del", -2, Write, Keys { step: 1, merge: Sum }, keys::del),
        quick("unlink", -2, Write, Keys { step: 1, merge: Sum }, keys::del),
        quick("exists", -2, Read, Keys { step: 1, merge: Sum }, keys::exists),
        read_as(Exact, quick("touch", -2, Read, Keys { step: 1, merge: Sum }, keys::touch)),
        quick("type", 2, Read, Key, keys::type_of),
        slow("rename", 3, Write, TWO, |call| keys::rename(call, true)),
        slow("renamenx", 3, Write, TWO, |call| keys::rename(call, false)),
        slow("copy", -3, Write, TWO, keys::copy),
        slow("move", 3, Write, Key, keys::move_to_database),
        quick("memory", -2, Read, range(2, 2, 1), keys::memory),
        quick("dbsize", 1, Read, Shards(Sum), keys::dbsize),
        slow("flushall", -1, Write, Shards(First), |call| keys::flush(call, true)),
        slow("flushdb", -1, Write, Shards(First), |call| keys::flush(call, false)),
        slow("keys", 2, Read, Shards(Concatenate), scan::keys),
        slow("randomkey", 1, Read, Shards(Any), scan::randomkey),
        slow("scan", -2, Read, Cursor, scan::scan),
    ]),
    ("hashes", Everyone, &[
        quick("hget", 3, Read, Key, |call| members::get(call, Hash, false)),
        quick("hmget", -3, Read, Key, |call| members::get(call, Hash, true)),
        quick("hset", -4, Write, Key, |call| hashes::hset(call, "hset")),
        quick("hmset", -4, Write, Key, |call| hashes::hset(call, "hmset")),
        quick("hsetnx", 4, Write, Key, hashes::hsetnx),
        quick("hdel", -3, Write, Key, |call| members::remove(call, Hash)),
        quick("hexists", 3, Read, Key, |call| members::exists(call, Hash)),
        quick("hlen", 2, Read, Key, |call| members::len(call, Hash)),
        quick("hstrlen", 3, Read, Key, hashes::hstrlen),
        quick("hincrby", 4, Write, Key, hashes::hincrby),
        quick("hincrbyfloat", 4, Write, Key, hashes::hincrbyfloat),
        slow("hgetall", 2, Read, Key, hashes::hgetall),
        slow("hkeys", 2, Read, Key, hashes::hkeys),
        slow("hvals", 2, Read, Key, hashes::hvals),
        read_as(Varying, slow("hrandfield", -2, Read, Key, |call| members::random(call, Hash, Some("withvalues")))),
        slow("hscan", -3, Read, Key, |call| members::scan(call, Hash)),
    ]),
    ("sets", Everyone, &[
        quick("sadd", -3, Write, Key, sets::sadd),
        quick("srem", -3, Write, Key, |call| members::remove(call, Set)),
        quick("sismember", 3, Read, Key, |call| members::exists(call, Set)),
        quick("smismember", -3, Read, Key, sets::smismember),
        quick("scard", 2, Read, Key, |call| members::len(call, Set)),
        quick("smove", 4, Write, TWO, sets::smove),
        slow("smembers", 2, Read, Key, sets::smembers),
        slow("spop", -2, Write, Key, sets::spop),
        read_as(Varying, slow("srandmember", -2, Read, Key, |call| members::random(call, Set, None))),
        slow("sscan", -3, Read, Key, |call| members::scan(call, Set)),
        slow("sunion", -2, Read, ALL, |call| of_sets(call, Union, Reply)),
        slow("sinter", -2, Read, ALL, |call| of_sets(call, Intersection, Reply)),
        slow("sdiff", -2, Read, ALL, |call| of_sets(call, Difference, Reply)),
        slow("sunionstore", -3, Write, ALL, |call| of_sets(call, Union, Store)),
        slow("sinterstore", -3, Write, ALL, |call| of_sets(call, Intersection, Store)),
        slow("sdiffstore", -3, Write, ALL, |call| of_sets(call, Difference, Store)),
        slow("sintercard", -3, Read, COUNTED, |call| count_common(call, Set)),
    ]),
    ("sorted sets", Everyone, &[
        quick("zadd", -4, Write, Key, |call| sorted_sets::zadd(call, false)),
        quick("zincrby", 4, Write, Key, |call| sorted_sets::zadd(call, true)),
        quick("zrem", -3, Write, Key, |call| members::remove(call, SortedSet)),
        quick("zscore", 3, Read, Key, |call| members::get(call, SortedSet, false)),
        quick("zmscore", -3, Read, Key, |call| members::get(call, SortedSet, true)),
        quick("zcard", 2, Read, Key, |call| members::len(call, SortedSet)),
        quick("zrank", -3, Read, Key, |call| sorted_sets::zrank(call, "zrank")),
        quick("zrevrank", -3, Read, Key, |call| sorted_sets::zrank(call, "zrevrank")),
        quick("zcount", 4, Read, Key, |call| ranges::count(call, By::Score)),
        quick("zlexcount", 4, Read, Key, |call| ranges::count(call, By::Member)),
        slow("zrange", -4, Read, Key, |call| ranges::zrange(call, None)),
        slow("zrevrange", -4, Read, Key, |call| ranges::zrange(call, Some((By::Rank, true)))),
        slow("zrangebyscore", -4, Read, Key, |call| ranges::zrange(call, Some((By::Score, false)))),
        slow("zrevrangebyscore", -4, Read, Key, |call| ranges::zrange(call, Some((By::Score, true)))),
        slow("zrangebylex", -4, Read, Key, |call| ranges::zrange(call, Some((By::Member, false)))),
        slow("zrevrangebylex", -4, Read, Key, |call| ranges::zrange(call, Some((By::Member, true)))),
        slow("zrangestore", -5, Write, TWO, ranges::zrangestore),
        slow("zremrangebyrank", 4, Write, Key, |call| ranges::remove(call, By::Rank)),
        slow("zremrangebyscore", 4, Write, Key, |call| ranges::remove(call, By::Score)),
        slow("zremrangebylex", 4, Write, Key, |call| ranges::remove(call, By::Member)),
        slow("zpopmin", -2, Write, Key, |call| sorted_sets::zpop(call, End::First)),
        slow("zpopmax", -2, Write, Key, |call| sorted_sets::zpop(call, End::Last)),
        slow("zmpop", -4, Write, COUNTED, sorted_sets::zmpop),
        read_as(Varying, slow("zrandmember", -2, Read, Key, |call| members::random(call, SortedSet, Some("withscores")))),
        slow("zscan", -3, Read, Key, |call| members::scan(call, SortedSet)),
        slow("zunion", -3, Read, COUNTED, |call| of_sorted_sets(call, Union, Reply)),
        slow("zinter", -3, Read, COUNTED, |call| of_sorted_sets(call, Intersection, Reply)),
        slow("zdiff", -3, Read, COUNTED, |call| of_sorted_sets(call, Difference, Reply)),
        slow("zunionstore", -4, Write, STORED, |call| of_sorted_sets(call, Union, Store)),
        slow("zinterstore", -4, Write, STORED, |call| of_sorted_sets(call, Intersection, Store)),
        slow("zdiffstore", -4, Write, STORED, |call| of_sorted_sets(call, Difference, Store)),
        slow("zintercard", -3, Read, COUNTED, |call| count_common(call, SortedSet)),
    ]),
    ("lists", Everyone, &[
        quick("lpush", -3, Write, Key, |call| lists::push(call, End::First, true)),
        quick("rpush", -3, Write, Key, |call| lists::push(call, End::Last, true)),
        quick("lpushx", -3, Write, Key, |call| lists::push(call, End::First, false)),
        quick("rpushx", -3, Write, Key, |call| lists::push(call, End::Last, false)),
        quick("lpop", -2, Write, Key, |call| lists::pop(call, End::First, "lpop")),
        quick("rpop", -2, Write, Key, |call| lists::pop(call, End::Last, "rpop")),
        slow("lmpop", -4, Write, COUNTED, lists::lmpop),
        quick("lmove", 5, Write, TWO, lists::lmove),
        quick("rpoplpush", 3, Write, TWO, |call| lists::transfer(call, End::Last, End::First)),
        quick("llen", 2, Read, Key, |call| members::len(call, List)),
        quick("lindex", 3, Read, Key, lists::lindex),
        quick("lset", 4, Write, Key, lists::lset),
        slow("lrange", 4, Read, Key, lists::lrange),
        slow("ltrim", 4, Write, Key, lists::ltrim),
        slow("linsert", 5, Write, Key, lists::linsert),
        slow("lrem", 4, Write, Key, lists::lrem),
        slow("lpos", -3, Read, Key, lists::lpos),
    ]),
    ("transactions", Clients, &[
        quick("multi", 1, Meta, Node, transaction::multi),
        slow("exec", 1, Write, Transaction, transaction::exec),
        quick("discard", 1, Meta, Node, transaction::discard),
        quick("watch", -2, Read, Watch, transaction::watch),
        quick("unwatch", 1, Meta, Node, transaction::unwatch),
    ]),
    ("scripts", Clients, &[
        slow("eval", -3, Write, Script, script::eval),
        slow("evalsha", -3, Write, Script, script::eval),
        slow("eval_ro", -3, Read, Script, script::eval),
        slow("evalsha_ro", -3, Read, Script, script::eval),
        quick("script", -2, Meta, Node, script::script),
    ]),
    ("pub/sub", Everyone, &[
        quick("publish", 3, Meta, Member, |call| pubsub::publish(call, Topic::Channel)),
        quick("spublish", 3, Meta, Member, |call| pubsub::publish(call, Topic::Shard)),
        slow("pubsub", -2, Meta, Member, pubsub::inspect),
    ]),
    ("pub/sub", Clients, &[
        quick("subscribe", -2, Meta, Node, |call| pubsub::subscribe(call, Topic::Channel)),
        quick("psubscribe", -2, Meta, Node, |call| pubsub::subscribe(call, Topic::Pattern)),
        quick("ssubscribe", -2, Meta, Node, |call| pubsub::subscribe(call, Topic::Shard)),
        quick("unsubscribe", -1, Meta, Node, |call| pubsub::unsubscribe(call, Topic::Channel)),
        quick("punsubscribe", -1, Meta, Node, |call| pubsub::unsubscribe(call, Topic::Pattern)),
        quick("sunsubscribe", -1, Meta, Node, |call| pubsub::unsubscribe(call, Topic::Shard)),
    ]),
    ("connection", Clients, &[
        quick("hello", -1, Greeting, Node, connection::hello),
        quick("auth", -2, Greeting, Node, connection::auth),
        quick("quit", -1, Greeting, Node, connection::quit),
        quick("reset", 1, Greeting, Node, connection::reset),
        quick("post", -1, Greeting, Node, connection::refuse_http),
        quick("host:", -1, Greeting, Node, connection::refuse_http),
        quick("client", -2, Meta, Node, clients::client),
    ]),
    ("connection", Everyone, &[
        quick("ping", -1, Meta, Node, connection::ping),
        quick("echo", 2, Meta, Node, connection::echo),
        quick("select", 2, Meta, Node, connection::select),
    ]),
    ("server", Everyone, &[
        quick("wait", 3, Meta, Node, wait::wait),
        quick("info", -1, Meta, Node, info::info),
        quick("command", -1, Meta, Node, introspection::command),
        quick("config", -2, Meta, Node, server::config),
        quick("slowlog", -2, Meta, Node, server::slowlog),
        quick("time", 1, Meta, Node, server::time),
    ]),
    ("cluster port", Everyone, &[
        quick("cluster", -2, Meta, Node, cluster::cluster),
        quick("readonly", 1, Meta, Node, |call| cluster::allow_copies(call, true)),
        quick("readwrite", 1, Meta, Node, |call| cluster::allow_copies(call, false)),
        quick("asking", 1, Meta, Node, cluster::asking),
    ]),
    ("other", Nodes, &[
        slow("node_atomic", 4, Write, Transaction, transaction::owner::atomic),
        read_as(Exact, quick("node_watch", -3, Read, range(2, -1, 1), transaction::owner::watch)),
        quick("node_check", 3, Read, Transaction, transaction::owner::check),
        slow("node_lock", -3, Write, range(2, -1, 1), transaction::owner::lock),
        slow("node_unlock", -3, Write, range(2, -1, 1), transaction::owner::unlock),
        quick("node_put_script", 3, Write, Key, script::owner::put),
        read_as(Exact, quick("node_get_script", 2, Read, Key, script::owner::get)),
        quick("node_flush_scripts", 1, Meta, Shards(First), script::owner::flush),
        quick("node_part_add", 3, Write, Key, split::add),
        quick("node_part_get", 2, Read, Key, split::get),
        quick("node_part_expire", -3, Write, Key, |call| split::expire(call, Time::InSeconds)),
        quick("node_part_pexpire", -3, Write, Key, |call| split::expire(call, Time::InMillis)),
        quick("http_get", 4, Read, Key, http::owner::get),
        quick("http_put", 6, Write, Key, http::owner::put),
        quick("http_delete", 4, Write, Key, http::owner::delete),
    ]),
    ("memcached", Text, &[
        quick("memcached_get", 3, Read, Key, |call| text::get(call, false)),
        read_as(Stamping, quick("memcached_gets", 3, Read, Key, |call| text::get(call, true))),
        quick("memcached_gat", 4, Write, Key, |call| text::get(call, false)),
        quick("memcached_gats", 4, Write, Key, |call| text::get(call, true)),
        quick("memcached_set", -6, Write, Key, text::store),
        quick("memcached_add", -6, Write, Key, text::store),
        quick("memcached_replace", -6, Write, Key, text::store),
        quick("memcached_append", -6, Write, Key, text::store),
        quick("memcached_prepend", -6, Write, Key, text::store),
        quick("memcached_cas", -7, Write, Key, text::store),
        quick("memcached_delete", -2, Write, Key, text::delete),
        quick("memcached_incr", -3, Write, Key, text::count),
        quick("memcached_decr", -3, Write, Key, text::count),
        quick("memcached_touch", -3, Write, Key, text::touch),
        slow("memcached_flush_all", -1, Write, Shards(First), text::flush_all),
        quick("memcached_stats", -1, Meta, Node, text::stats),
        quick("memcached_version", -1, Meta, Node, text::version),
        quick("memcached_verbosity", -2, Meta, Node, text::verbosity),
        quick("memcached_quit", -1, Greeting, Node, text::quit),
        quick("memcached_login", -6, Greeting, Node, text::login),
        quick("memcached_mg", -2, Write, Key, meta::get),
        quick("memcached_ms", -3, Write, Key, meta::set),
        quick("memcached_md", -2, Write, Key, meta::delete),
        quick("memcached_ma", -2, Write, Key, meta::count),
        read_as(Varying, quick("memcached_me", -2, Read, Key, meta::describe)),
        quick("memcached_mn", -1, Meta, Node, meta::nothing),
    ]),
    ("memcached", Binary, &[
        read_as(Stamping, quick("binary_get", 4, Read, Key, binary::get)),
        quick("binary_touch", 4, Write, Key, binary::get),
        quick("binary_store", 4, Write, Key, binary::store),
        quick("binary_delete", 4, Write, Key, binary::delete),
        quick("binary_count", 4, Write, Key, binary::count),
        slow("binary_flush", 4, Write, Shards(First), binary::flush),
        quick("binary_stats", 4, Meta, Node, binary::stats),
        quick("binary_greeting", 4, Greeting, Node, binary::greet),
    ]),
];

pub const COUNT: usize = {
    let (mut count, mut family) = (0, 0);
    while family < FAMILIES.len() {
        count += FAMILIES[family].2.len();
        family += 1;
    }
    count
};

pub static COMMANDS: [Command; COUNT] = {
    let mut all = [FAMILIES[0].2[0]; COUNT];
    let (mut at, mut nth_family, mut nth) = (0, 0, 0);
    while at < COUNT {
        let (family, audience, commands) = FAMILIES[nth_family];
        all[at] = Command { family, audience, ..commands[nth] };
        (at, nth) = (at + 1, nth + 1);
        if nth == commands.len() {
            (nth_family, nth) = (nth_family + 1, 0);
        }
    }
    all
};
