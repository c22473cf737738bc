//! Running commands on one store, with nothing else in between.

use std::collections::HashMap;

use ringcache_protocol::resp::Reply;
use ringcache_store::{Access, Charge, Key, Name, OwnedItem, Space};

use super::Job;
use super::borrowed::Borrowed;
use super::watches::{self, Stamp};
use crate::batch::Requests;
use crate::commands::{Call, Error, Executor, Scope, Wait, check_nested, reply_too_large};
use crate::execute::Stop;
use crate::node::Node;
use crate::pubsub::Topic;

type Undo = HashMap<(Space, Box<[u8]>), Option<OwnedItem>>;

/// The state of a transaction or a script that is running.
pub struct Atomic {
    node: &'static Node,
    /// What the keys held before they were written, if the run may have to be taken back.
    undo: Option<Undo>,
    /// On a scratch store.
    pub borrowed: Option<Borrowed>,
    /// It has met a key that it cannot use here, and will be run again.
    pub needs_more: bool,
    /// Messages go out only once it is sure to count.
    outbox: Vec<(Topic, Vec<u8>, Vec<u8>)>,
    kept: Charge,
    reply: Charge,
}

impl Atomic {
    pub(super) fn new(node: &'static Node, undo: Option<Undo>, borrowed: Option<Borrowed>) -> Self {
        let (kept, reply) = (node.buffers.charge(0), node.buffers.charge(0));
        Self { node, undo, borrowed, needs_more: false, outbox: Vec::new(), kept, reply }
    }

    /// Call it before the key is written.
    pub fn remember(&mut self, store: &mut Access, key: Key) {
        // `MOVE` and `COPY` reach beyond the database that is selected.
        self.borrowed.iter_mut().for_each(|borrowed| borrowed.need_database(key.space()));
        let Some(undo) = &mut self.undo else { return };
        undo.entry((key.space(), key.bytes().into())).or_insert_with(|| {
            let item = store.peek(key);
            let bytes = key.bytes().len() + item.map_or(0, |item| item.value.len());
            self.kept.set(self.kept.bytes() + bytes + 2 * size_of::<OwnedItem>());
            item.map(|item| item.owned())
        });
    }

    pub fn hold_message(&mut self, topic: Topic, channel: &[u8], message: &[u8]) {
        self.kept.set(self.kept.bytes() + channel.len() + message.len() + 128);
        self.outbox.push((topic, channel.into(), message.into()));
    }

    /// Counts a reply that has grown to this size, unless that is too large.
    pub fn hold_reply(&mut self, store: &mut Access, bytes: usize) -> Result<(), Error> {
        if bytes > self.node.limits.reply_bytes {
            return Err(reply_too_large(&self.node.limits).into());
        } else if bytes > self.reply.bytes() + Access::UNRESERVED_BYTES {
            self.reply.set(bytes);
            store.make_room(0)?;
        }
        Ok(())
    }

    pub(super) fn publish(self) {
        for (topic, channel, message) in &self.outbox {
            self.node.hub.publish(*topic, channel, message);
        }
    }

    fn take_back(self, store: &mut Access) {
        for ((space, bytes), old) in self.undo.into_iter().flatten() {
            let key = store.store().named(Name { space, bytes: &bytes });
            if old.is_none_or(|old| store.put(key, old.item()).is_err()) {
                store.delete(key);
            }
        }
    }
}

/// With `may_stray`, the body is or has a script, and can need keys that it has not declared. If
/// those are not here and free, all that it did is taken back, and this says to forward it.
pub fn atomically(
    call: &mut Call,
    may_stray: bool,
    body: impl FnOnce(&mut Executor, &mut Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut executor, out) = call.executor();
    if executor.atomic.is_some() {
        return body(&mut executor, out);
    }
    let was_exclusive = executor.store.set_exclusive(true);
    let undo = (may_stray && !has_every_key(&mut executor)).then(HashMap::new);
    let mut atomic = Atomic::new(executor.worker.node, undo, None);
    let Executor { worker, routes, session, store, .. } = executor;
    let (context, start) = (session.context, out.len());
    let mut result = body(
        &mut Executor { worker, routes, session, store, atomic: Some(&mut atomic), outlet: None },
        out,
    );
    if atomic.needs_more {
        atomic.take_back(store);
        out.truncate(start);
        (session.context, result) = (context, Err(Error::Stop(Stop::Forward)));
    } else {
        atomic.publish();
    }
    store.set_exclusive(was_exclusive);
    result
}

fn has_every_key(executor: &mut Executor) -> bool {
    executor.routes.serves_all() && executor.store.key_counts(Space::LOCKS).0 == 0
}

#[derive(PartialEq, Eq)]
pub(super) enum Ran {
    Wholly,
    /// A script needs keys that are elsewhere, or locked, and all has been taken back. That counts
    /// as a change, so the watches, which were intact, go on under this stamp.
    Strayed(Stamp),
}

/// Stops, with nothing changed, unless every declared key is here and free.
pub(super) fn run_here(call: &mut Call, job: Job) -> Result<Ran, Error> {
    call.store.set_exclusive(true);
    let admitted = admit(&mut call.executor().0, job);
    let result = admitted.and_then(|may_stray| {
        if !check_watches(&mut call.executor().0, job.watches, true)? {
            call.reply.null_array();
            return Ok(Ran::Wholly);
        }
        match atomically(call, may_stray, |executor, out| execute(executor, job, out)) {
            Err(Error::Stop(Stop::Forward)) => {
                Ok(Ran::Strayed(watches::begin_again(&mut call.executor().0, job.watches)))
            }
            result => result.map(|()| Ran::Wholly),
        }
    });
    call.store.set_exclusive(false);
    result
}

/// Says whether it has a script that may not find its keys here.
fn admit(executor: &mut Executor, job: Job) -> Result<bool, Error> {
    if has_every_key(executor) {
        return Ok(false);
    }
    let (mut requests, mut has_script) = (Requests::new(job.requests), false);
    while let Some(args) = requests.next_args() {
        let command = check_nested(&args)?;
        let (keys, _charge) = executor.keys_of(command, &args);
        match executor.route(command, &args, &keys) {
            // It fails again when its turn comes.
            Err(Error::Reply(_)) if keys.is_empty() => {}
            routed => routed?,
        }
        executor.await_locks(command, &keys)?;
        has_script |= matches!(command.scope, Scope::Script);
    }
    Ok(has_script)
}

/// Says whether all are unchanged. Stops unless their keys are here and free.
pub(super) fn check_watches(
    executor: &mut Executor,
    list: &[u8],
    ends: bool,
) -> Result<bool, Error> {
    let watched = watches::keys(executor, list);
    executor.store.lock_together(watched.iter().map(|&(key, _)| key));
    for (key, _) in &watched {
        if !executor.routes.serves(key.slot()) {
            return Err(executor.elsewhere(Some(key)));
        } else if executor.is_locked(*key) {
            return Err(Error::Stop(Stop::Wait(Wait::ForKey)));
        }
    }
    let store = &mut *executor.store;
    let are_intact =
        watched.iter().all(|&(key, since)| since.is_some_and(|it| store.is_unchanged(key, it)));
    watched
        .iter()
        .filter(|(_, since)| ends && since.is_some())
        .for_each(|&(key, _)| store.unwatch(key));
    Ok(are_intact)
}

/// A request that fails has an error for its reply, and the others still run.
pub(super) fn execute(executor: &mut Executor, job: Job, out: &mut Vec<u8>) -> Result<(), Error> {
    let (mut requests, start, mut count, mut held) =
        (Requests::new(job.requests), out.len(), 0, Ok(()));
    while let Some(args) = requests.next_args() {
        let before = out.len();
        if let Err(error) = check_nested(&args).and_then(|it| executor.run(it, &args, None, out)) {
            out.truncate(before);
            executor.session.context.protocol.write_error(out, None, &error.into_message());
        }
        let atomic = executor.atomic.as_mut().expect("a job runs atomically");
        if atomic.needs_more {
            break;
        }
        held = held.and_then(|()| atomic.hold_reply(executor.store, out.len() - start));
        out.truncate(if held.is_ok() { out.len() } else { start });
        count += 1;
    }
    if job.is_transaction {
        Reply { out, version: executor.session.context.version }
            .insert_at(start, |it| it.array(count));
    }
    held
}
