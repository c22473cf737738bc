//! Running a job on copies of its keys.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use ringcache_protocol::resp::{Reply, Value};
use ringcache_store::{Effect, Replay, Store};

use super::atomic::{Atomic, execute};
use super::borrowed::Borrowed;
use super::changes::{Changes, Recorder};
use super::loan::Loan;
use super::{Job, watches};
use crate::buffer::Buffer;
use crate::clock::now;
use crate::commands::{Error, Executor};
use crate::limits::HOLD;
use crate::node::Node;
use crate::session::Session;
use crate::worker::Worker;

/// Its free segments are kept up to this, since mapping one costs more than a small job.
const KEPT_BYTES: usize = 512 << 10;

/// A worker's store for copies. It is empty between runs.
pub struct Scratch {
    store: Store,
    recorder: Arc<Recorder>,
    empty_bytes: usize,
}

pub(super) async fn run(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    declared: &[&[u8]],
    out: &mut Buffer,
) -> Result<(), Error> {
    let (began, start, context) = (Instant::now(), out.len(), session.context);

    let scratch = Scratch::of(worker)?;
    let mut borrowed = Borrowed::new(worker.node, &scratch.recorder, context.space, declared);
    while began.elapsed() < HOLD {
        let owned: Vec<_> = borrowed.keys.iter().cloned().collect();
        let keys: Vec<_> = owned.iter().map(|key| &key[..]).collect();
        let mut loan = Loan::take(worker, context, &keys, borrowed.databases).await?;
        let mut atomic = Atomic::new(worker.node, None, Some(borrowed));
        let ran = match watches::are_intact(worker, loan.context, job.watches, false).await {
            Ok(true) => {
                out.append(|out| scratch.run(worker, session, &mut atomic, job, &loan.copies, out))
            }
            Ok(false) => {
                out.append(|out| Reply { out, version: context.version }.null_array());
                Ok((Changes::none(&worker.node.buffers), Ok(())))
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
        let Node { store, limits, buffers, .. } = worker.node;
        let store = store.scratch(limits.buffer_bytes)?;
        let recorder = Arc::new(Recorder::new(buffers, limits.transaction_bytes()));
        store.set_subscriber(Some(recorder.clone()));
        let empty_bytes = store.budget().used();
        Ok(worker.scratch.get_or_init(|| Self { store, recorder, empty_bytes }))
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
    ) -> Result<(Changes, Result<(), Error>), Error> {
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
        self.recorder.begin();
        let reply = loaded.map(|()| {
            execute(
                &mut Executor {
                    worker,
                    routes: &routes,
                    session,
                    store,
                    atomic: Some(atomic),
                    outlet: None,
                },
                job,
                out,
            )
        });
        store.unlock();
        let changes = self.recorder.finish();

        let touched = atomic.borrowed.iter().flat_map(|it| it.keys.iter().chain(&it.missing));
        touched.for_each(|key| while store.delete_some(self.store.key(key).slot()) {});
        store.unlock();
        // Collections count in the node's budget, which cannot win them back from here.
        self.store.empty_trash(now);
        while self.store.budget().used() > self.empty_bytes + KEPT_BYTES && self.store.tidy(now) {}

        let declared: usize =
            atomic.borrowed.iter().flat_map(|it| &it.keys).map(|key| key.len() + 16).sum();
        let limit = self.recorder.most_bytes;
        let changes = changes.filter(|it| it.effects.len() + declared <= limit);
        let too_large =
            || format!("ERR the changes to keys of several shards may have {limit} bytes");
        Ok((changes.ok_or_else(too_large)?, reply?))
    }
}
