//! Locks on keys of several shards.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ringcache_protocol::resp::write_request;
use ringcache_store::Effect;

use super::shares::{self, Share, refuse_errors};
use crate::commands::{Error, Wait};
use crate::limits::{HOLD, LOCK_GATHERING, LOCK_LIFE};
use crate::session::{Context, Session};
use crate::worker::Worker;

/// Changes are sent back only while they have this long to reach their owners.
const RETURN_TIME: Duration = Duration::from_millis(400);

pub struct Loan<'k> {
    worker: &'static Worker,
    /// With the token.
    pub context: Context,
    held: Vec<&'k [u8]>,
    /// Before the first lock was asked for.
    since: Instant,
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
        with_copies: bool,
    ) -> Result<Self, Error> {
        if context.loan == 0 {
            context.loan = rand::random_range(1..=u64::MAX);
        }
        let began = Instant::now();
        let mut loan = Self { worker, context, held: Vec::new(), since: began, copies: Vec::new() };
        let (mut wanted, mut is_contended) = (shares::by_owner(worker, keys, |key| key), false);
        while !wanted.is_empty() {
            let later = wanted.split_off(if is_contended { 1 } else { wanted.len() });
            let mut left = match loan.ask_for(wanted, with_copies).await {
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
        with_copies: bool,
    ) -> Result<Vec<&'k [u8]>, Error> {
        if self.held.is_empty() {
            self.since = Instant::now();
        }
        let head = [&b"node_lock"[..], if with_copies { b"copy" } else { b"" }];
        let write = |keys: &[&[u8]], out: &mut Vec<u8>| {
            write_request(out, head.into_iter().chain(keys.iter().copied()))
        };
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

    /// Its locks will outlast the sending of changes.
    pub fn is_fresh(&self) -> bool {
        self.since.elapsed() + RETURN_TIME < LOCK_LIFE
    }

    pub fn has_run_out(&self) -> bool {
        !self.held.is_empty() && self.since.elapsed() > LOCK_LIFE
    }

    /// A lock that cannot be reached runs out by itself.
    pub async fn release(&mut self) {
        let held = std::mem::take(&mut self.held);
        self.copies.clear();
        let _ = self.unlock(held, &[]).await;
    }

    pub async fn give_back(&mut self, session: &mut Session, effects: &[u8]) -> Result<(), Error> {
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
