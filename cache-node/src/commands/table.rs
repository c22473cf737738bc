//! The one list of commands, for dispatch, routing, `COMMAND` and metrics.

use super::Kind::{Greeting, Meta, Read, Write};
use super::Merge::{Concatenate, First, Sum};
use super::Scope::{Cursor, Key, Keys, Node, Shards};
use super::{Call, Command, Error, Kind, Scope};
use super::{
    cluster, connection, counters, expiry, info, introspection, keys, scan, strings, wait,
};
use crate::commands::expiry::Time;

const fn command(
    name: &'static str,
    arity: i32,
    kind: Kind,
    scope: Scope,
    run: fn(&mut Call) -> Result<(), Error>,
) -> Command {
    Command { name, arity, kind, scope, run }
}

pub const COUNT: usize = 52;

#[rustfmt::skip]
pub static COMMANDS: [Command; COUNT] = [
    command("get", 2, Read, Key, strings::get),
    command("set", -3, Write, Key, strings::set),
    command("setex", 4, Write, Key, |call| strings::setex(call, Time::InSeconds, "setex")),
    command("psetex", 4, Write, Key, |call| strings::setex(call, Time::InMillis, "psetex")),
    command("setnx", 3, Write, Key, strings::setnx),
    command("getset", 3, Write, Key, strings::getset),
    command("getex", -2, Write, Key, strings::getex),
    command("getdel", 2, Write, Key, strings::getdel),
    command("mget", -2, Read, Keys { step: 1, merge: Concatenate }, strings::mget),
    command("mset", -3, Write, Keys { step: 2, merge: First }, strings::mset),
    command("append", 3, Write, Key, strings::append),
    command("strlen", 2, Read, Key, strings::strlen),

    command("incr", 2, Write, Key, |call| counters::add(call, 1)),
    command("decr", 2, Write, Key, |call| counters::add(call, -1)),
    command("incrby", 3, Write, Key, counters::incrby),
    command("decrby", 3, Write, Key, counters::decrby),
    command("incrbyfloat", 3, Write, Key, counters::incrbyfloat),

    command("expire", -3, Write, Key, |call| expiry::expire(call, Time::InSeconds, "expire")),
    command("pexpire", -3, Write, Key, |call| expiry::expire(call, Time::InMillis, "pexpire")),
    command("expireat", -3, Write, Key, |call| expiry::expire(call, Time::AtSeconds, "expireat")),
    command("pexpireat", -3, Write, Key, |call| expiry::expire(call, Time::AtMillis, "pexpireat")),
    command("ttl", 2, Read, Key, |call| expiry::ttl(call, Time::InSeconds)),
    command("pttl", 2, Read, Key, |call| expiry::ttl(call, Time::InMillis)),
    command("expiretime", 2, Read, Key, |call| expiry::ttl(call, Time::AtSeconds)),
    command("pexpiretime", 2, Read, Key, |call| expiry::ttl(call, Time::AtMillis)),
    command("persist", 2, Write, Key, expiry::persist),

    command("del", -2, Write, Keys { step: 1, merge: Sum }, keys::del),
    command("unlink", -2, Write, Keys { step: 1, merge: Sum }, keys::del),
    command("exists", -2, Read, Keys { step: 1, merge: Sum }, keys::exists),
    command("type", 2, Read, Key, keys::type_of),
    command("dbsize", 1, Read, Shards(Sum), keys::dbsize),
    command("flushall", -1, Write, Shards(First), keys::flush),
    command("flushdb", -1, Write, Shards(First), keys::flush),
    command("keys", 2, Read, Shards(Concatenate), scan::keys),
    command("scan", -2, Read, Cursor, scan::scan),

    command("hello", -1, Greeting, Node, connection::hello),
    command("auth", -2, Greeting, Node, connection::auth),
    command("quit", -1, Greeting, Node, connection::quit),
    command("reset", 1, Greeting, Node, connection::reset),
    command("post", -1, Greeting, Node, connection::refuse_http),
    command("host:", -1, Greeting, Node, connection::refuse_http),
    command("ping", -1, Meta, Node, connection::ping),
    command("echo", 2, Meta, Node, connection::echo),
    command("select", 2, Meta, Node, connection::select),
    command("client", -2, Meta, Node, connection::client),

    command("wait", 3, Meta, Node, wait::wait),
    command("info", -1, Meta, Node, info::info),
    command("command", -1, Meta, Node, introspection::command),
    command("cluster", -2, Meta, Node, cluster::cluster),
    command("readonly", 1, Meta, Node, cluster::acknowledge),
    command("readwrite", 1, Meta, Node, cluster::acknowledge),
    command("asking", 1, Meta, Node, cluster::asking),
];
