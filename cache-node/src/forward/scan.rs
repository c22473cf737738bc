//! `SCAN` where the slots have several owners.

use std::time::Instant;

use bytes::Bytes;
use ringcache_control::ShardId;
use ringcache_protocol::resp::{Reply, Value, parse_integer, write_request};
use ringcache_store::Cursor;

use super::Delivery;
use crate::batch::Args;
use crate::buffer::Buffer;
use crate::commands::{Scan, Wait};
use crate::limits::{HOLD, REPLY_BATCH_BYTES};
use crate::routes::Routes;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Bounds one call's round trips. Within it, a small cache is listed in a single call.
const MAX_HOPS: usize = 256;

/// An owner stops at the end of a range of its slots. This goes on with the next range's owner.
pub async fn across_shards(
    worker: &'static Worker,
    session: &Session,
    args: Args<'_>,
    out: &mut Buffer,
) {
    let scan = Scan::parse(&args).ok().expect("it was parsed to route it");
    // Cluster clients scan each shard by itself.
    let only = worker.routes().home().filter(|_| session.port == Port::Cluster);
    let (mut cursor, mut keys, mut found) =
        (skip_others(&worker.routes(), only, scan.cursor), Vec::new(), 0);
    for _ in 0..MAX_HOPS {
        let Some(at) = cursor else { break };
        let reply = ask_owner(worker, session, &args, at).await;
        let Some((next, count, listed)) = reply.as_deref().and_then(read_page) else {
            return match reply {
                Some(error) => out.extend(&error),
                None => out.append(|out| {
                    Reply { out, version: session.context.version }.error(Wait::ForOwner.error())
                }),
            };
        };
        keys.extend_from_slice(listed);
        found += count;
        let routes = worker.routes();
        cursor = skip_others(&routes, only, next);
        let ended_with_range =
            next.is_some_and(|next| routes.owner(next.slot()) != routes.owner(at.slot()));
        if !ended_with_range || found >= scan.filter.count || keys.len() >= REPLY_BATCH_BYTES {
            break;
        }
    }
    out.append(|out| {
        Scan::write_reply(
            &mut Reply { out, version: session.context.version },
            cursor,
            found,
            &keys,
        )
    });
}

fn skip_others(routes: &Routes, only: Option<ShardId>, cursor: Option<Cursor>) -> Option<Cursor> {
    let (Some(shard), Some(at)) = (only, cursor) else { return cursor };
    Some(at.max(Cursor::start_of(routes.next_slot_of(shard, at.slot())?)?))
}

/// `None` if no node served the cursor's slot in time.
async fn ask_owner(
    worker: &'static Worker,
    session: &Session,
    args: &Args<'_>,
    at: Cursor,
) -> Option<Bytes> {
    let (began, number) = (Instant::now(), at.number().to_string());
    let word = |position| if position == 1 { number.as_bytes() } else { args.at(position) };
    while began.elapsed() < HOLD {
        let routes = worker.routes();
        let shard = routes.owner(at.slot())?;
        let write =
            |out: &mut Buffer| out.append(|out| write_request(out, (0..args.len()).map(word)));
        match Delivery::start(worker, &routes, shard, session.context, write)
            .outcome()
            .await
            .reply()
        {
            Some(reply) => return Some(reply),
            None => worker.pause(began.elapsed()).await,
        }
    }
    None
}

/// The next cursor, the number of keys and their bulk strings; or `None` for an error.
fn read_page(mut reply: &[u8]) -> Option<(Option<Cursor>, usize, &[u8])> {
    let mut next = || Value::read(&mut reply);
    let (Value::Array(2), Value::Bulk(cursor), Value::Array(count)) = (next()?, next()?, next()?)
    else {
        return None;
    };
    let cursor = Cursor::from_number(parse_integer(cursor)?.try_into().ok()?);
    Some((cursor.filter(|&cursor| cursor != Cursor::START), count, reply))
}
