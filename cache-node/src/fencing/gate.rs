//! Runs a batch under the lease.
//!
//! The check between executing and replying is what makes a reply true. The one before executing
//! only keeps requests from failing that could have waited, so it goes by what the last check found.

use std::time::Duration;

use ringcache_store::Millis;

use crate::batch::{Batch, Request};
use crate::clock::now;
use crate::commands::{Kind, Scope};
use crate::execute::{self, Stop};
use crate::outlet::Outlet;
use crate::routes::Role;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// No batch begins this close to the end of a lease, since it might not end within it.
const MARGIN: Duration = Duration::from_millis(20);
/// For how long a check is remembered. A new topology can shorten a lease.
const REMEMBERED: Duration = Duration::from_millis(100);

const LAPSED: &str = "ERR the key's owner lost its lease; the command may or may not have run";

/// As [`execute::run`]. Without a lease, the node acts as one that owns no slot.
#[inline]
pub fn run(
    worker: &'static Worker,
    session: &mut Session,
    outlet: Option<&Outlet>,
    batch: &mut Batch,
    input: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Stop> {
    let (routes, now) = (worker.routes(), now());
    let Role::Primary { shard, since } = routes.role() else {
        return execute::run(worker, &routes, now, (session, outlet), batch, input, out).1;
    };
    if now >= worker.leased_until.get() {
        check(worker, now);
        if now >= worker.leased_until.get() {
            return execute::run(
                worker,
                &routes.without_role(),
                now,
                (session, outlet),
                batch,
                input,
                out,
            )
            .1;
        }
    }

    let (exposed, result) =
        execute::run(worker, &routes, now, (session, outlet), batch, input, out);
    let is_confirmed = check(worker, now);
    let ran = &batch.answered()[exposed.request..];
    if session.port != Port::Peer
        && !session.written.is_unconfirmed(shard, since)
        && ran.iter().any(is_write)
    {
        session.written.note(shard, since);
    }
    if is_confirmed || ran.is_empty() {
        return result;
    }
    out.truncate(exposed.byte);
    retract(session, batch, exposed.request, input, out)
}

/// Says whether the lease holds. `began` is a time before this call.
#[inline]
fn check(worker: &Worker, began: Millis) -> bool {
    let remaining = worker.node.fence.remaining();
    let usable = remaining.unwrap_or_default().saturating_sub(MARGIN).min(REMEMBERED);
    worker.leased_until.set(began + Millis::from(usable.subsec_millis()));
    remaining.is_some()
}

/// The writes may have reached the next primary, so they fail. Reads after them are run again,
/// but not those of a whole shard: one that is slow enough may be why the lease ran out.
#[cold]
fn retract(
    session: &Session,
    batch: &mut Batch,
    first: usize,
    input: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Stop> {
    let is_of_shard =
        |it: &Request| it.command.is_some_and(|it| matches!(it.scope, Scope::Shards(_)));
    let fails = |request: &Request| is_write(request) || is_of_shard(request);
    let ran = &batch.answered()[first..];
    let failed = ran.iter().rposition(fails).map_or(0, |last| last + 1);
    for request in &ran[..failed] {
        session.write_error(out, Some(&batch.args(request, input)), LAPSED);
    }
    batch.rewind_to(first + failed);
    Err(Stop::Resume)
}

fn is_write(request: &Request) -> bool {
    request.command.is_some_and(|command| command.kind == Kind::Write)
}
