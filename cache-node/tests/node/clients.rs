//! Listing and ending connections, the slow log, and a stock Rust client.

use redis::cluster::ClusterClient;
use redis::{ConnectionLike, Script};

use crate::support::{Local, Server, request, throughout};

#[test]
fn a_connection_is_listed_and_killed() {
    let server = Server::start(&[]);
    let (mut client, mut other) = (server.client(), server.client());
    ["CLIENT SETNAME worker", "SELECT 4"]
        .iter()
        .for_each(|line| assert_eq!(other.call(line), "+OK"));
    let (id, list) = (other.call("CLIENT ID").integer(), client.call("CLIENT LIST").text());
    let address = other.stream().local_addr().unwrap();
    let line =
        list.lines().find(|line| line.starts_with(&format!("id={id} addr={address} "))).unwrap();
    assert!(list.lines().count() == 2 && line.contains(" name=worker ") && line.contains(" db=4 "));
    assert_eq!(client.call("CLIENT KILL TYPE pubsub"), ":0");
    assert_eq!(client.call(&format!("CLIENT KILL ID {id}")), ":1");
    assert_eq!(other.rest(), "");
    assert_eq!(client.call(&format!("CLIENT KILL {address}")), "-ERR No such client");
}

#[test]
fn the_slow_log_has_a_script_that_took_long() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let wait = "local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end \
        local start = now() while now() < start + 20000 do end";
    client.exchange(&request!["EVAL", wait, "0"]);
    let entry = client.call("SLOWLOG GET 1").items()[0].items();
    assert!(entry[2].integer() >= 20_000 && entry[3].texts()[1].ends_with(" more bytes)"));
}

fn use_redis_rs(
    connection: &mut dyn ConnectionLike,
    [a, b]: [String; 2],
) -> redis::RedisResult<()> {
    let mut writes = redis::pipe();
    writes.atomic().hset(&a, "field", 1).set_ex(&b, "value", 100);
    if connection.supports_pipelining() {
        writes.exec(connection)?;
    } else {
        writes.cmd_iter().try_for_each(|command| command.exec(connection))?;
    }
    let count: i64 = redis::Cmd::hincr(&a, "field", 2).query(connection)?;
    let script =
        Script::new("return {redis.call('HGET', KEYS[1], 'field'), redis.call('GET', KEYS[2])}");
    let read: (i64, String) = script.key(&a).key(&b).invoke(connection)?;
    assert_eq!((count, read), (3, (3, "value".into())));
    Ok(())
}

#[test]
fn redis_rs_works_on_both_ports_through_a_switchover() {
    let mut local = Local::calm("3", "1", &[]);
    let [plain, cluster] =
        [local.nodes[0].redis, local.nodes[0].cluster].map(|it| format!("redis://{it}"));
    let mut plain = redis::Client::open(plain).unwrap().get_connection().unwrap();
    let mut cluster = ClusterClient::new([cluster]).unwrap().get_connection().unwrap();
    let work = || {
        for n in 0..20 {
            use_redis_rs(&mut plain, [format!("a{n}"), format!("b{n}")]).unwrap();
            use_redis_rs(&mut cluster, [format!("{{{n}}}a"), format!("{{{n}}}b")]).unwrap();
        }
    };
    throughout([work], || local.replace(2));
}

#[test]
fn a_known_subcommand_with_too_many_arguments_is_not_called_unknown() {
    let reply = Server::start(&[]).client().call("SLOWLOG RESET now");
    assert!(reply.starts_with("-ERR wrong number of arguments"), "{reply:?}");
}
