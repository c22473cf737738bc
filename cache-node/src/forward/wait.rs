//! `WAIT`, over every shard that the connection has written to.

use std::collections::BTreeMap;
use std::time::Duration;

use ringcache_control::ShardId;
use ringcache_protocol::resp::{Value, write_request};
use tokio::time::{sleep, timeout};

use super::Delivery;
use crate::buffer::Buffer;
use crate::commands::Quorum;
use crate::limits::RETRY;
use crate::session::{Context, Port, Session};
use crate::worker::Worker;
use crate::written::{ShardWrites, Written};

/// Timers are no finer.
const FIRST_PAUSE: Duration = Duration::from_millis(1);

/// How many replicas have the connection's writes, in the shard where they are fewest.
pub async fn await_replicas(worker: &'static Worker, session: &mut Session, quorum: Quorum) -> u16 {
    // With nothing written it counts the replicas that are there, as Redis does.
    let mut everywhere = Written::default();
    let written = if session.written.confirmed().is_some() {
        &mut session.written
    } else {
        let routes = worker.routes();
        let shards = routes.topology().into_iter().flat_map(|topology| topology.shards_by_id());
        shards
            .filter(|&(id, _)| session.port == Port::Plain || Some(id) == routes.home())
            .for_each(|(id, shard)| everywhere.note(id, shard.since));
        &mut everywhere
    };
    let polling = poll_owners(worker, written, quorum.replicas);
    let _ = timeout(quorum.timeout.unwrap_or(Duration::MAX), polling).await;
    let confirmed = written.confirmed().unwrap_or(0);
    // The client has now been told, and its later writes are not to suffer for it.
    written.superseded = None;
    confirmed
}

/// An owner never waits, since its link is shared. So it is asked until it has enough to tell.
async fn poll_owners(worker: &'static Worker, written: &mut Written, wanted: u16) {
    let (mut offsets, mut pause) = (BTreeMap::<ShardId, i64>::new(), FIRST_PAUSE);
    loop {
        let routes = worker.routes();
        written.supersede(|writes| routes.since(writes.shard) != Some(writes.since));
        let is_open = |it: &&mut ShardWrites| it.confirmed < wanted.max(1);
        let asked = written.shards.iter_mut().filter(is_open).map(|writes| {
            (ask(worker, writes, offsets.get(&writes.shard).copied().unwrap_or(-1)), writes)
        });
        for (delivery, writes) in asked.collect::<Vec<_>>() {
            if let Some(reply) = delivery.outcome().await.reply()
                && let Some((offset, confirmed)) = read_report(&reply)
            {
                offsets.insert(writes.shard, offset);
                writes.confirmed = writes.confirmed.max(confirmed);
            }
        }
        if written.shards.iter().all(|writes| writes.confirmed >= wanted) {
            return;
        }
        sleep(pause).await;
        pause = (pause + FIRST_PAUSE).min(RETRY);
    }
}

fn ask(worker: &'static Worker, writes: &ShardWrites, offset: i64) -> Delivery {
    let words = ["WAIT".to_owned(), writes.since.to_string(), offset.to_string()];
    let write =
        |out: &mut Buffer| out.append(|out| write_request(out, words.iter().map(String::as_bytes)));
    Delivery::start(worker, &worker.routes(), writes.shard, Context::default(), write)
}

fn read_report(mut reply: &[u8]) -> Option<(i64, u16)> {
    let mut next = || Value::read(&mut reply);
    match (next()?, next()?, next()?) {
        (Value::Array(2), Value::Integer(offset), Value::Integer(confirmed)) => {
            Some((offset, confirmed.try_into().ok()?))
        }
        _ => None,
    }
}
