//! From `MULTI` to `EXEC`.

use ringcache_protocol::resp::{Reply, write_request};

use super::atomic::{self, Ran};
use super::{Job, watches};
use crate::batch::Args;
use crate::buffer::Held;
use crate::commands::{CROSS_SLOT, Call, Command, Error, Executor, Scope, Wait, is_word};
use crate::execute::Stop;
use crate::script;
use crate::session::{Port, Session};
use crate::worker::Worker;

pub struct Queue {
    pub(super) requests: Held,
    /// A request could not be queued.
    is_doomed: bool,
    /// On the cluster port, that of all its keys.
    slot: Option<u16>,
}

pub fn multi(call: &mut Call) -> Result<(), Error> {
    let requests = Held::new(&call.worker.node.buffers);
    call.session.queue = Some(Box::new(Queue { requests, is_doomed: false, slot: None }));
    call.reply.ok();
    Ok(())
}

/// Deals with any request while there is a queue.
pub fn within_multi(
    executor: &mut Executor,
    checked: Result<&'static Command, Error>,
    args: &Args,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let queued = match checked {
        Ok(command) => match command.name {
            "multi" => return Err("ERR MULTI calls can not be nested".into()),
            "watch" => return Err("ERR WATCH inside MULTI is not allowed".into()),
            "exec" | "discard" | "quit" | "reset" | "post" | "host:" => {
                return executor.run(command, args, None, out);
            }
            _ => enqueue(executor, command, args),
        },
        Err(error) => Err(error),
    };
    let queue = executor.session.queue.as_mut().expect("there is one");
    if matches!(queued, Err(Error::Reply(_))) {
        queue.is_doomed = true;
        queue.requests.clear();
    }
    queued.map(|()| Reply { out, version: Default::default() }.status("QUEUED"))
}

fn enqueue(executor: &mut Executor, command: &Command, args: &Args) -> Result<(), Error> {
    let node = executor.worker.node;
    let mut slot = None;
    if executor.session.port == Port::Cluster && command.positions().is_some() {
        let (keys, _charge) = executor.keys_of(command, args);
        executor.route(command, args, &keys)?;
        slot = keys.first().map(|key| key.slot());
    }
    let is_script = matches!(command.scope, Scope::Script);
    let source = match is_script.then(|| script::resolve(node, executor.session, args)) {
        Some(Err(Error::Stop(stop))) => return Err(Error::Stop(stop)),
        // An unknown digest fails when its turn comes.
        resolved => resolved.and_then(Result::ok).flatten(),
    };
    let bytes = args.raw().len() + source.as_ref().map_or(0, |source| source.len());
    executor.store.make_room(bytes)?;
    let watched = executor.session.watches.as_ref().map_or(0, |watches| watches.len());
    let queue = executor.session.queue.as_mut().expect("there is one");
    let limit = node.limits.transaction_bytes();
    if watched + queue.requests.len() + bytes > limit {
        return Err(format!("ERR a transaction may have {limit} bytes").into());
    } else if node.buffers.is_exceeded() && queue.requests.len() > Queue::ALWAYS_BYTES {
        return Err(Wait::ForBuffers.error().into());
    } else if slot.is_some_and(|slot| *queue.slot.get_or_insert(slot) != slot) {
        return Err(CROSS_SLOT.into());
    }
    if !queue.is_doomed {
        queue.requests.append(|out| {
            out.reserve(bytes.max(256));
            match source {
                Some(source) => script::write_with_source(out, args, &source),
                None => write_request(out, args.from(0)),
            }
        });
    }
    Ok(())
}

impl Queue {
    /// So small a one is no more than a connection's own share of memory.
    const ALWAYS_BYTES: usize = 2 << 10;
}

pub fn exec(call: &mut Call) -> Result<(), Error> {
    let queue = call.session.queue.take().ok_or("ERR EXEC without MULTI")?;
    if queue.is_doomed {
        end(call.worker, call.session);
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    let mut watches = call.session.watches.take();
    let watched = watches.as_ref().map_or(&[][..], |watches| watches);
    let job = Job { requests: &queue.requests, watches: watched, is_transaction: true };
    let result = atomic::run_here(call, job).and_then(|ran| {
        let Ran::Strayed(stamp) = ran else { return Ok(()) };
        watches.iter_mut().for_each(|it| **it = watches::restamped(call.worker, it, &stamp));
        Err(Error::Stop(Stop::Forward))
    });
    if matches!(result, Err(Error::Stop(_))) {
        (call.session.queue, call.session.watches) = (Some(queue), watches);
    }
    result
}

pub fn discard(call: &mut Call) -> Result<(), Error> {
    call.session.queue.as_ref().ok_or("ERR DISCARD without MULTI")?;
    end(call.worker, call.session);
    call.reply.ok();
    Ok(())
}

pub fn end(worker: &'static Worker, session: &mut Session) {
    session.queue = None;
    watches::release(worker, session.watches.take());
}

/// The request has waited for too long, and has been answered with an error.
pub fn give_up(worker: &'static Worker, session: &mut Session, args: &Args) {
    match &mut session.queue {
        Some(_) if is_word(args.at(0), "exec") => end(worker, session),
        Some(queue) => queue.is_doomed = true,
        None => {}
    }
}
