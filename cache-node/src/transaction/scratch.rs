//! Running a job on copies of its keys.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use ringcache_protocol::resp::{Reply, Value};
use ringcache_store::{Effect, Replay, Store, Subscriber};

use super::atomic::{Atomic, execute};
use super::borrowed::Borrowed;
use super::loan::Loan;
use super::{Job, watches};
use crate::buffer::{Buffer, Held};
use crate::commands::{Error, Executor};
use crate::limits::HOLD;
use crate::node::{Node, now};
use crate::session::Session;
use crate::worker::Worker;

/// Its free segments are kept up to this, since mapping one costs more than a small job.
const KEPT_BYTES: usize = 512 << 10;

/// A worker's store for copies. It is empty between runs.
pub struct Scratch {
    store: Store,
    changes: Arc<Changes>,
    empty_bytes: usize,
}

/// `None` once they are too many to send.
struct Changes(Mutex<Option<Held>>, usize);

pub(super) async fn run(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    declared: &[&[u8]],
    out: &mut Buffer,
) -> Result<(), Error> {
    let (began, start, context) = (Instant::now(), out.len(), session.context);
    let mut borrowed = Borrowed::new(worker.node, declared);
    while began.elapsed() < HOLD {
        let owned: Vec<_> = borrowed.keys.iter().cloned().collect();
        let keys: Vec<_> = owned.iter().map(|key| &key[..]).collect();
        let mut loan = Loan::take(worker, context, &keys, true).await?;
        let mut atomic = Atomic::new(worker.node, None, Some(borrowed));
        let ran = match watches::are_intact(worker, loan.context, job.watches, false).await {
            Ok(true) => out.append(|out| {
                Scratch::of(worker)?.run(worker, session, &mut atomic, job, &loan.copies, out)
            }),
            Ok(false) => {
                out.append(|out| Reply { out, version: context.version }.null_array());
                Ok((Held::new(&worker.node.buffers), Ok(())))
            }
            Err(error) => Err(error),
        };
        borrowed = atomic.borrowed.take().expect("it was put there");
        let is_complete = borrowed.was_enough();
        let failure = match ran {
            Ok((changes, reply)) if is_complete && loan.is_fresh() => {
                loan.give_back(session, &changes).await?;
                atomic.publish();
                return reply;
            }
            ran => ran.err().filter(|_| is_complete),
        };
        loan.release().await;
        session.context = context;
        out.truncate(start);
        failure.map_or(Ok(()), Err)?;
        borrowed.widen(worker).await?;
    }
    Err("ERR it outlasted its locks, or kept finding more keys on other shards; nothing was changed".into())
}

impl Scratch {
    fn of(worker: &'static Worker) -> Result<&'static Self, Error> {
        if let Some(scratch) = worker.scratch.get() {
            return Ok(scratch);
        }
        let Node { store, limits, .. } = worker.node;
        let store = store.scratch(limits.buffer_bytes)?;
        let changes = Arc::new(Changes(Mutex::new(None), limits.transaction_bytes()));
        store.set_subscriber(Some(changes.clone()));
        let empty_bytes = store.budget().used();
        Ok(worker.scratch.get_or_init(|| Self { store, changes, empty_bytes }))
    }

    /// Gives the changes, and how the reply fared. After an error, the run does not count.
    fn run(
        &'static self,
        worker: &'static Worker,
        session: &mut Session,
        atomic: &mut Atomic,
        job: Job,
        copies: &[Bytes],
        out: &mut Vec<u8>,
    ) -> Result<(Held, Result<(), Error>), Error> {
        let (now, routes) = (now(), worker.routes());
        let store = &mut self.store.access(now);
        let mut replay = Replay::default();
        let loaded = copies.iter().try_for_each(|copies| {
            let Some(Value::Bulk(mut effects)) = Value::read(&mut &copies[..]) else {
                return Ok(());
            };
            while let Ok(Some(effect)) = Effect::decode(&mut effects) {
                replay.try_apply(store, self.store.named(effect.name()), effect)?;
            }
            Ok::<_, Error>(())
        });
        atomic.borrowed.iter_mut().for_each(|borrowed| borrowed.begin(store));
        store.unlock();
        *self.changes.0.lock() = Some(Held::new(&worker.node.buffers));
        let reply = loaded.map(|()| {
            execute(
                &mut Executor { worker, routes: &routes, session, store, atomic: Some(atomic) },
                job,
                out,
            )
        });
        store.unlock();
        let changes = self.changes.0.lock().take();

        let touched = atomic.borrowed.iter().flat_map(|it| it.keys.iter().chain(&it.missing));
        touched.for_each(|key| while store.delete_some(self.store.key(key).slot()) {});
        store.unlock();
        // Collections count in the node's budget, which cannot win them back from here.
        self.store.empty_trash(now);
        while self.store.budget().used() > self.empty_bytes + KEPT_BYTES && self.store.tidy(now) {}

        let declared: usize =
            atomic.borrowed.iter().flat_map(|it| &it.keys).map(|key| key.len() + 16).sum();
        let (limit, changes) =
            (self.changes.1, changes.filter(|it| it.len() + declared <= self.changes.1));
        let too_large =
            || format!("ERR the changes to keys of several shards may have {limit} bytes");
        Ok((changes.ok_or_else(too_large)?, reply?))
    }
}

impl Subscriber for Changes {
    fn publish(&self, parts: [&[u8]; 2]) {
        let changes = &mut *self.0.lock();
        changes.take_if(|it| it.len() + parts[0].len() + parts[1].len() > self.1);
        if let Some(changes) = changes {
            changes.append(|out| parts.iter().for_each(|part| out.extend_from_slice(part)));
        }
    }
}
