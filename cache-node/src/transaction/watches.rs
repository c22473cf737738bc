//! What a connection has watched.
//!
//! The list is packed, with an entry for each key: `database 1 │ stamp 16 │ key`. A *stamp* names
//! the owner's process and a time on its clock, so a key that has changed owner counts as changed.

use ringcache_protocol::resp::{Value, write_request};
use ringcache_store::{Key, Lookahead, Millis, Name, Space, packed};

use super::shares::{self, Share};
use crate::buffer::Held;
use crate::commands::{Call, Error, Executor, Wait};
use crate::forward::Delivery;
use crate::limits::WATCH_LIFE_MS;
use crate::session::{Context, Session};
use crate::worker::Worker;

const STAMP_BYTES: usize = 16;

pub type Watches = Held;
pub type Stamp = [u8; STAMP_BYTES];

pub fn watch(call: &mut Call) -> Result<(), Error> {
    call.need_room(call.args.raw().len() + call.keys.len() * STAMP_BYTES)?;
    let (stamp, mut entries) = (begin(call, WATCH_LIFE_MS), Vec::new());
    write_entries(&mut entries, call.session.context.space, &stamp, call.args.from(1));
    add(call.worker, call.session, &entries)?;
    call.reply.ok();
    Ok(())
}

pub fn unwatch(call: &mut Call) -> Result<(), Error> {
    release(call.worker, call.session.watches.take());
    call.reply.ok();
    Ok(())
}

/// Watches the call's keys, and gives their stamp.
pub(super) fn begin(call: &mut Call, lifetime: Millis) -> Stamp {
    let keys = call.keys;
    begin_on(&mut call.executor().0, keys, lifetime)
}

/// Watches the keys of a list anew, whatever has happened to them.
pub(super) fn begin_again(executor: &mut Executor, watches: &[u8]) -> Stamp {
    let watched = Vec::from_iter(keys(executor, watches).into_iter().map(|(key, _)| key));
    begin_on(executor, &watched, WATCH_LIFE_MS)
}

fn begin_on(executor: &mut Executor, keys: &[Key], lifetime: Millis) -> Stamp {
    let (mut lookahead, mut since) = (Lookahead::default(), 0);
    for keys in keys.chunks(Lookahead::KEYS) {
        lookahead.start_with(executor.store, keys);
        for key in keys {
            since = since.max(executor.store.watch(key.guessing(lookahead.step()), lifetime));
        }
    }
    (u128::from(since) << 64 | u128::from(executor.worker.node.boot.0)).to_le_bytes()
}

pub(super) fn restamped(worker: &Worker, watches: &[u8], stamp: &Stamp) -> Watches {
    let mut list = Held::new(&worker.node.buffers);
    for entry in packed::entries(watches) {
        list.append(|out| packed::push(out, &[&entry[..1], stamp, key_of(entry)]));
    }
    list
}

pub(super) fn add(worker: &Worker, session: &mut Session, entries: &[u8]) -> Result<(), Error> {
    let (node, limit) = (worker.node, worker.node.limits.transaction_bytes());
    let watches = session.watches.get_or_insert_with(|| Box::new(Held::new(&node.buffers)));
    if watches.len() + entries.len() > limit {
        return Err(format!("ERR the watched keys may have {limit} bytes").into());
    } else if node.buffers.is_exceeded() && !watches.is_empty() {
        return Err(Wait::ForBuffers.error().into());
    }
    watches.append(|out| out.extend_from_slice(entries));
    Ok(())
}

fn write_entries<'k>(
    out: &mut Vec<u8>,
    space: Space,
    stamp: &[u8],
    keys: impl Iterator<Item = &'k [u8]>,
) {
    keys.for_each(|key| packed::push(out, &[&[space.number()], stamp, key]));
}

pub(super) fn key_of(entry: &[u8]) -> &[u8] {
    entry.get(1 + STAMP_BYTES..).unwrap_or_default()
}

/// The watched keys, each with the time since which it must not have changed, if that is this node's.
pub(super) fn keys<'w>(executor: &Executor, watches: &'w [u8]) -> Vec<(Key<'w>, Option<u64>)> {
    let node = executor.worker.node;
    let read = |entry: &'w [u8]| {
        let (&space, stamp) = entry.split_first()?;
        let &[boot, since, ..] = stamp.as_chunks().0 else { return None };
        let key =
            node.store.named(Name { space: Space::from_number(space)?, bytes: key_of(entry) });
        Some((key, (u64::from_le_bytes(boot) == node.boot.0).then(|| u64::from_le_bytes(since))))
    };
    packed::entries(watches).flat_map(read).collect()
}

/// Requests to watch keys, which are on their way.
pub(super) struct Watching<'k>(Space, Vec<(Share<'k>, Delivery)>);

impl<'k> Watching<'k> {
    /// Whatever this worker sends to their owners next runs after them.
    pub fn start(
        worker: &'static Worker,
        context: Context,
        keys: &[&'k [u8]],
        lifetime: Millis,
    ) -> Self {
        let lifetime = lifetime.to_string();
        let send = |share: Share<'k>| {
            let delivery = share.send(worker, context, |keys, out| {
                write_request(
                    out,
                    [b"node_watch", lifetime.as_bytes()].into_iter().chain(keys.iter().copied()),
                );
            });
            (share, delivery)
        };
        Self(
            context.space,
            shares::by_owner(worker, keys, |key| key).into_iter().map(send).collect(),
        )
    }

    /// The list of those that are watched, and whether that is all of them.
    pub async fn finish(self) -> (Vec<u8>, bool) {
        let (mut entries, mut is_complete) = (Vec::with_capacity(512), true);
        for (share, delivery) in self.1 {
            match delivery
                .outcome()
                .await
                .reply()
                .as_deref()
                .and_then(|mut it| Value::read(&mut it))
            {
                Some(Value::Bulk(stamp)) => {
                    write_entries(&mut entries, self.0, stamp, share.keys.into_iter())
                }
                _ => is_complete = false,
            }
        }
        (entries, is_complete)
    }
}

/// Asks their owners. With `ends`, they are watched no longer.
pub(super) async fn are_intact(
    worker: &'static Worker,
    context: Context,
    watches: &[u8],
    ends: bool,
) -> Result<bool, Error> {
    let write = |entries: &[&[u8]], out: &mut Vec<u8>| {
        let mut list = Vec::with_capacity(entries.iter().map(|it| it.len() + 8).sum());
        entries.iter().for_each(|entry| packed::push(&mut list, &[entry]));
        write_request(
            out,
            [&b"node_check"[..], if ends { b"end" } else { b"" }, &list].into_iter(),
        );
    };
    let entries = packed::entries(watches).collect();
    let answers = shares::ask_all(worker, context, entries, key_of, true, write).await?;
    Ok(answers.iter().all(|(_, reply)| reply.starts_with(b":1")))
}

/// Their owners would otherwise go on looking at every write.
pub(super) fn release(worker: &'static Worker, watches: Option<Box<Watches>>) {
    if let Some(watches) = watches {
        tokio::task::spawn_local(async move {
            let _ = are_intact(worker, Context::default(), &watches, true).await;
        });
    }
}
