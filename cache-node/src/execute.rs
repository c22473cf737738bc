//! Runs a batch's requests on this node, for as long as they belong here.

use std::hint::cold_path;

use ringcache_store::{Guess, Millis, Place};

use crate::batch::{Args, Batch, Request};
use crate::commands::split_counters::refuse_in_multi;
use crate::commands::{self, Error, Executor, Scope, Wait};
use crate::limits::COPY_GRACE_MS;
use crate::outlet::Outlet;
use crate::routes::{Role, Routes};
use crate::session::Session;
use crate::worker::Worker;
use crate::{pubsub, transaction};

/// Why [`run`] returned with requests left. The first of them has not been run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Run again once the replies so far are checked: they are many, the next request changes the
    /// session, or some were taken back.
    Resume,
    /// It needs other nodes.
    Forward,
    /// It should be tried again in a moment.
    Wait(Wait),
    /// It is a `WAIT`.
    AwaitReplicas,
    /// It should be tried again once the cluster has been asked or told of its scripts.
    SyncScripts,
    /// The connection is to end.
    Close,
}

/// Where the replies begin that are true only under a lease.
#[derive(Clone, Copy)]
pub struct Exposed {
    pub request: usize,
    pub byte: usize,
}

/// Only [`gate`](crate::fencing::gate) calls this, so that no reply goes out unchecked.
///
/// A request that changes the session cannot be taken back, so none runs after one that may be.
pub fn run(
    worker: &'static Worker,
    routes: &Routes,
    now: Millis,
    (session, outlet): (&mut Session, Option<&Outlet>),
    batch: &mut Batch,
    input: &[u8],
    out: &mut Vec<u8>,
) -> (Exposed, Result<(), Stop>) {
    let full_at = out.len() + worker.node.reply_batch_bytes();
    let mut exposed = Exposed { request: batch.answered().len(), byte: out.len() };
    let (port, store) = (session.port, &mut worker.node.store.access(now));
    if matches!(routes.role(), Role::Replica(_)) {
        store.set_grace(COPY_GRACE_MS);
    }
    let mut executor = Executor { worker, routes, session, store, atomic: None, outlet };
    let mut lookahead = worker.lookahead.borrow_mut();
    lookahead.start(executor.store);
    let (mut answered, mut is_exposed) = (0, false);
    let result = batch.unanswered().iter().try_for_each(|request| {
        let start = out.len();
        let is_about_session = request.command.is_none_or(|command| match command.scope {
            Scope::Node | Scope::Member => true,
            Scope::Transaction => false,
            _ => executor.session.queue.is_some(),
        });
        if start >= full_at || (is_about_session && is_exposed) {
            return Err(Stop::Resume);
        }
        let place = request.place.map(|place| (place, lookahead.step()));
        let args = batch.args(request, input);
        let result =
            Session::frame(port, out, |out| answer(&mut executor, request, place, &args, out));
        result.inspect_err(|&stop| {
            out.truncate(if stop == Stop::Close { out.len() } else { start })
        })?;
        answered += 1;
        is_exposed = !is_about_session;
        if is_about_session {
            exposed = Exposed { request: exposed.request + 1, byte: out.len() };
        }
        Ok(())
    });
    batch.mark_answered(answered);
    if let Some(byte) = outlet.and_then(Outlet::rest_end) {
        exposed = Exposed { request: exposed.request + 1, byte };
    }
    (exposed, result)
}

#[inline(always)]
fn answer(
    executor: &mut Executor,
    request: &Request,
    place: Option<(Place, Guess)>,
    args: &Args,
    out: &mut Vec<u8>,
) -> Result<(), Stop> {
    let session = &*executor.session;
    let mut checked = commands::check(request.command, args, session);
    if session.subscriptions.is_some() {
        cold_path();
        checked = checked.and_then(|command| pubsub::admit(session, command));
    }
    let result = match checked {
        _ if session.queue.is_some() => {
            cold_path();
            transaction::within_multi(executor, checked.and_then(refuse_in_multi), args, out)
        }
        Ok(command) => match executor.run(command, args, place, out) {
            Ok(()) => return Ok(()),
            failed => failed,
        },
        Err(error) => Err(error),
    };
    cold_path();
    match result {
        Ok(()) => {}
        Err(Error::Reply(message)) => {
            executor.session.context.protocol.write_error(out, Some(args), &message);
        }
        Err(Error::Stop(stop)) => return Err(stop),
        Err(Error::NeedRoom(_)) => unreachable!("room is made, or refused, before this"),
    }
    Ok(())
}
