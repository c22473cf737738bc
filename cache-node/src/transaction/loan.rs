//! Locks on keys of several shards.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ringcache_protocol::resp::write_request;
use ringcache_store::{Effect, Space};

use super::changes::Changes;
use super::databases::Databases;
use super::in_place::run_as_no_subscriber;
use super::owner::RENEW;
use super::shares::{self, Share, refuse_errors};
use crate::buffer::Buffer;
use crate::commands::{Error, Wait};
use crate::limits::{HOLD, LOCK_GATHERING, LOCK_LIFE};
use crate::session::{Context, Session};
use crate::worker::Worker;

/// Changes are sent back only while they have this long to reach their owners.
const RETURN_TIME: Duration = Duration::from_millis(400);
/// What is left of a lock's life then is the time that a renewal may take.
const RENEWAL: Duration = Duration::from_millis(300);

pub struct Loan<'k> {
    worker: &'static Worker,
    /// With the token.
    pub context: Context,
    held: Vec<&'k [u8]>,
    /// Before the first lock was asked for, or the last renewal.
    since: Instant,
    /// A renewal has failed.
    is_lost: bool,
    /// If they were asked for: bulk strings of the effects that make copies of the keys.
    pub copies: Vec<Bytes>,
}

impl<'k> Loan<'k> {
    /// It waits for a shard only while it holds nothing in a later one, so that no two wait for
    /// each other. Should a move upset that order, both soon give up what they have.
    pub async fn take(
        worker: &'static Worker,
        mut context: Context,
        keys: &[&'k [u8]],
        copied: Databases,
    ) -> Result<Self, Error> {
        if context.loan == 0 {
            context.loan = rand::random_range(1..=u64::MAX);
        }
        let began = Instant::now();
        let mut loan = Self {
            worker,
            context,
            held: Vec::new(),
            since: began,
            is_lost: false,
            copies: Vec::new(),
        };
        let (mut wanted, mut is_contended) = (shares::by_owner(worker, keys, |key| key), false);
        while !wanted.is_empty() {
            let later = wanted.split_off(if is_contended { 1 } else { wanted.len() });
            let mut left = match loan.ask_for(wanted, copied).await {
                Ok(left) if left.is_empty() || began.elapsed() < HOLD => left,
                failed => {
                    loan.release().await;
                    return Err(failed.err().unwrap_or(Wait::ForKey.error().into()));
                }
            };
            is_contended = !left.is_empty();
            left.extend(later.into_iter().flat_map(|share| share.keys));
            if is_contended {
                if loan.since.elapsed() > LOCK_GATHERING {
                    left.extend(&loan.held);
                    loan.release().await;
                }
                worker.pause(Duration::ZERO).await;
            }
            wanted = shares::by_owner(worker, &left, |key| key);
        }
        Ok(loan)
    }

    /// Gives the keys that it does not hold afterwards.
    async fn ask_for(
        &mut self,
        shares: Vec<Share<'k>>,
        copied: Databases,
    ) -> Result<Vec<&'k [u8]>, Error> {
        if self.held.is_empty() {
            self.since = Instant::now();
        }
        let copied = copied.0.to_string();
        let write = |keys: &[&[u8]], out: &mut Vec<u8>| write_lock(out, copied.as_bytes(), keys);
        let deliveries: Vec<_> =
            shares.iter().map(|it| it.send(self.worker, self.context, write)).collect();
        let (mut left, mut too_early, mut failure) = (Vec::new(), Vec::new(), None);
        for (share, delivery) in shares.into_iter().zip(deliveries) {
            match delivery.outcome().await.reply().map(refuse_errors) {
                Some(Ok(copies)) if left.is_empty() => {
                    self.held.extend(share.keys);
                    self.copies.push(copies);
                    continue;
                }
                Some(Ok(_)) => too_early.extend(&share.keys),
                Some(Err(error)) => failure = Some(error),
                None => {}
            }
            left.extend(share.keys);
        }
        let _ = self.unlock(too_early, &[]).await;
        failure.map_or(Ok(left), Err)
    }

    /// Renews the locks for as long as the work takes. A renewal takes no new lock, so one that is
    /// still on its way at the end does no harm.
    pub async fn keep_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        while !self.is_lost {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = self.renew_when_due() => {}
            }
        }
        work.await
    }

    async fn renew_when_due(&mut self) {
        tokio::time::sleep_until((self.since + RENEWAL).into()).await;
        let (asked, keys) = (Instant::now(), self.held.clone());
        let write = |keys: &[&[u8]], out: &mut Vec<u8>| write_lock(out, RENEW, keys);
        match shares::ask_all(self.worker, self.context, keys, |key| key, true, write).await {
            Ok(_) => self.since = asked,
            Err(_) => self.is_lost = true,
        }
    }

    /// Its locks will outlast the sending of changes.
    pub fn is_fresh(&self) -> bool {
        self.since.elapsed() + RETURN_TIME < LOCK_LIFE
    }

    pub fn has_run_out(&self) -> bool {
        self.is_lost || (!self.held.is_empty() && self.since.elapsed() > LOCK_LIFE)
    }

    /// A lock that cannot be reached runs out by itself.
    pub async fn release(&mut self) {
        let held = std::mem::take(&mut self.held);
        self.copies.clear();
        let _ = self.unlock(held, &[]).await;
    }

    pub async fn give_back(
        &mut self,
        session: &mut Session,
        changes: &Changes,
    ) -> Result<(), Error> {
        if changes.flushed != Databases::default() {
            // With the token it does not wait for borrowed keys, as it would for these.
            let loan = if self.held.is_empty() { 0 } else { self.context.loan };
            let flush =
                flush(self.worker, session, Context { loan, ..self.context }, changes.flushed);
            if let Err(error) = self.keep_during(flush).await {
                self.release().await;
                return Err(error);
            }
        }
        let effects = &changes.effects[..];
        let (held, routes) = (std::mem::take(&mut self.held), self.worker.routes());
        for (share, _) in self.unlock(held, effects).await?.iter().filter(|_| !effects.is_empty()) {
            routes.since(share.shard).inspect(|&since| session.written.note(share.shard, since));
        }
        Ok(())
    }

    async fn unlock(
        &self,
        keys: Vec<&'k [u8]>,
        effects: &[u8],
    ) -> Result<Vec<(Share<'k>, Bytes)>, Error> {
        let write = |keys: &[&[u8]], out: &mut Vec<u8>| {
            let (mut rest, mut theirs) = (effects, Vec::new());
            let names: HashSet<_> = keys.iter().filter(|_| !effects.is_empty()).collect();
            while let Ok(Some(effect)) = Effect::decode(&mut rest) {
                if names.contains(&effect.name().bytes) {
                    effect.encode(&mut theirs);
                }
            }
            write_request(
                out,
                [b"node_unlock", &theirs[..]].into_iter().chain(keys.iter().copied()),
            );
        };
        shares::ask_all(self.worker, self.context, keys, |key| key, effects.is_empty(), write).await
    }
}

fn write_lock(out: &mut Vec<u8>, how: &[u8], keys: &[&[u8]]) {
    write_request(out, [b"node_lock", how].into_iter().chain(keys.iter().copied()));
}

async fn flush(
    worker: &'static Worker,
    session: &mut Session,
    context: Context,
    databases: Databases,
) -> Result<(), Error> {
    let is_of_all = databases.iter().eq(Space::databases());
    let (name, times) =
        if is_of_all { (&b"flushall"[..], 1) } else { (&b"flushdb"[..], usize::MAX) };
    let (mut request, mut reply) = (Vec::new(), Buffer::with_capacity(worker.node, 0));
    write_request(&mut request, [name].into_iter());
    for space in databases.iter().take(times) {
        let own = std::mem::replace(&mut session.context, Context { space, ..context });
        let ran = run_as_no_subscriber(worker, session, &request, &mut reply).await;
        session.context = own;
        ran.and(refuse_errors(Bytes::copy_from_slice(reply.pending())))?;
        reply.truncate(0);
    }
    Ok(())
}
