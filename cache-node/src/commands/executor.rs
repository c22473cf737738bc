//! Runs one command: finds its keys, sees that they are here and free, and makes room.

use std::hint::cold_path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ringcache_protocol::resp::Reply;
use ringcache_store::{Access, Charge, Guess, Key, Place, Space};

use super::{Call, Command, Error, Kind, Reading, Scan, Scope, Wait};
use crate::batch::Args;
use crate::execute::Stop;
use crate::forward::copies;
use crate::limits::{LOCK_HOLDOFF_MS, REPLY_BATCH_BYTES, TRACKING_LIFE_MS};
use crate::outlet::Outlet;
use crate::routes::Routes;
use crate::session::{Port, Session};
use crate::tracking::NOBODY;
use crate::transaction::Atomic;
use crate::worker::Worker;

pub const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

pub struct Executor<'a> {
    pub worker: &'static Worker,
    pub routes: &'a Routes,
    pub session: &'a mut Session,
    pub store: &'a mut Access<'static>,
    /// Within a transaction or a script.
    pub atomic: Option<&'a mut Atomic>,
    /// For a client's own request, where there is no TLS.
    pub outlet: Option<&'a Outlet<'a>>,
}

impl Executor<'_> {
    /// On an error, nothing has been added to `out`, unless the connection is to close.
    #[inline(always)]
    pub fn run(
        &mut self,
        command: &'static Command,
        args: &Args,
        place: Option<(Place, Guess)>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let (first_key, all_keys, _charge);
        let keys: &[Key] = if command.has_one_key(args) {
            let (place, guess) = place.unwrap_or_else(|| {
                (self.worker.node.store.key(args.at(1)).place(), Guess::default())
            });
            first_key =
                Key::at(args.at(1), place.within(self.session.context.space)).guessing(guess);
            std::slice::from_ref(&first_key)
        } else {
            (all_keys, _charge) = self.keys_of(command, args);
            &all_keys
        };
        match self.atomic.as_mut().and_then(|atomic| atomic.borrowed.as_mut()) {
            None => self.route(command, args, keys)?,
            Some(borrowed) => {
                cold_path();
                if borrowed.recall(self.store, self.session.context, (command, args, keys), out)? {
                    return Ok(());
                }
            }
        }
        let (began, start) = (command.is_timed(args).then(Instant::now), out.len());
        // Success is not kept in a variable: copying a `Result` that was just written stalls the CPU.
        if let Err(error) = self.attempt(command, args, keys, 0, out)
            && let Err(error) = self.recover(error, (command, args, keys), start, out)
        {
            cold_path();
            if !matches!(error, Error::Stop(_)) {
                self.count(command, args, keys, began);
                self.worker.stats.failed_calls[command.index()].add(1);
            }
            return Err(error);
        }
        self.count(command, args, keys, began);
        Ok(())
    }

    /// Takes back what was replied from `start` on, and tries again for as long as room is all it lacks.
    #[cold]
    fn recover(
        &mut self,
        mut error: Error,
        (command, args, keys): (&Command, &Args, &[Key]),
        start: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        loop {
            if !matches!(error, Error::Stop(Stop::Close)) {
                let written = out.len().saturating_sub(start);
                out.truncate(start);
                // Its buffer counts only what it sees, and would miss the pages that were written.
                if written > Access::UNRESERVED_BYTES {
                    out.shrink_to(2 * REPLY_BATCH_BYTES);
                }
            }
            let Error::NeedRoom(bytes) = error else { return Err(error) };
            match self.attempt(command, args, keys, bytes.max(1), out) {
                Ok(()) => return Ok(()),
                Err(next) => error = next,
            }
        }
    }

    #[inline(always)]
    fn count(&self, command: &Command, args: &Args, keys: &[Key], began: Option<Instant>) {
        let Worker { node, stats, sampling, .. } = self.worker;
        if let Some(began) = began {
            node.slow_log.consider(began.elapsed(), args, self.session);
        }
        stats.calls[command.index()].add(1);
        if sampling.is_due() {
            cold_path();
            sampling.take(node, command, keys, self.store.now());
        }
    }

    /// Evicting may unlock, so it comes first. From then on the keys stay locked.
    #[inline(always)]
    fn attempt(
        &mut self,
        command: &Command,
        args: &Args,
        keys: &[Key],
        room_bytes: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let is_write = command.kind == Kind::Write;
        if is_write {
            // What is stored goes to the backlog too.
            let bytes = 2 * args.raw().len() + keys.len() * Access::ITEM_OVERHEAD_BYTES;
            self.store.make_room(room_bytes + bytes)?;
        } else if room_bytes > 0 || self.session.context.reader != NOBODY {
            cold_path();
            self.store.make_room(room_bytes)?;
        }
        self.await_locks(command, keys)?;
        if self.session.context.reader != NOBODY && command.reading != Reading::Exact {
            track(self.store, self.session, keys);
        }
        if let Some(atomic) = self.atomic.as_mut().filter(|_| is_write) {
            keys.iter().for_each(|&key| atomic.remember(self.store, key));
        }
        (command.run)(&mut Call {
            args,
            keys,
            reply: Reply { out, version: self.session.context.version },
            store: self.store,
            session: self.session,
            worker: self.worker,
            routes: self.routes,
            atomic: self.atomic.as_deref_mut(),
            outlet: self.outlet,
            room_bytes,
        })
    }

    #[inline(never)]
    pub fn keys_of<'k>(
        &mut self,
        command: &Command,
        args: &Args<'k>,
    ) -> (Vec<Key<'k>>, Option<Charge>) {
        let (node, space) = (self.worker.node, self.session.context.space);
        let positions = command.key_positions(args);
        let bytes = positions.size_hint().0 * size_of::<Key>();
        let charge = (bytes > Access::UNRESERVED_BYTES).then(|| node.buffers.charge(bytes));
        if charge.is_some() {
            // With nothing left to evict, a command that needs room finds that out for itself.
            let _ = self.store.make_room(0);
        }
        (positions.map(|at| node.store.key(args.at(at)).within(space)).collect(), charge)
    }

    /// Fails while another transaction has borrowed any of the keys.
    #[inline(always)]
    pub fn await_locks(&mut self, command: &Command, keys: &[Key]) -> Result<(), Error> {
        let is_locked = match keys {
            [key] => self.is_locked(*key),
            [] => command.kind == Kind::Write && self.is_flush_held_up(command),
            _ => {
                self.store.lock_together(keys.iter().copied());
                keys.iter().any(|&key| self.is_locked(key))
            }
        };
        if is_locked { Err(Error::Stop(Stop::Wait(Wait::ForKey))) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn is_locked(&mut self, key: Key) -> bool {
        self.store
            .lock_on(key)
            .is_some_and(|token| token != self.session.context.loan.to_le_bytes())
    }

    /// A borrowed key would come back after the flush. No more are lent meanwhile, so that it gets
    /// its turn.
    #[cold]
    fn is_flush_held_up(&mut self, command: &Command) -> bool {
        if !matches!(command.scope, Scope::Shards(_)) || self.session.context.loan != 0 {
            return false;
        }
        self.store.lock_all();
        let is_lending = self.store.key_counts(Space::LOCKS).0 > 0;
        let until = if is_lending { self.store.now() + LOCK_HOLDOFF_MS } else { 0 };
        self.worker.node.lends_from.store(until, Relaxed);
        is_lending
    }

    /// Succeeds if the request is to run here.
    #[inline(always)]
    pub fn route(&self, command: &Command, args: &Args, keys: &[Key]) -> Result<(), Error> {
        let (routes, port) = (self.routes, self.session.port);
        let is_here = match (command.scope, keys) {
            (_, [key]) => routes.serves(key.slot()),
            (_, [first, rest @ ..]) => {
                if port == Port::Cluster && rest.iter().any(|key| key.slot() != first.slot()) {
                    return Err(CROSS_SLOT.into());
                }
                keys.iter().all(|key| routes.serves(key.slot()))
            }
            (Scope::Shards(_), _) => match port {
                Port::Plain => routes.serves_all(),
                Port::Cluster => routes.is_primary(),
                // A script asks for the whole cluster, where a forwarder asks for one shard's part.
                Port::Peer if self.atomic.is_some() => routes.serves_all(),
                // Otherwise a slot that is moving could be covered twice, or not at all.
                Port::Peer => routes.is_settled_on(self.session.ring_digest),
            },
            (Scope::Cursor, _) => {
                let slot = Scan::parse(args)?.slot();
                let is_forwarded = port == Port::Peer && self.atomic.is_none();
                if is_forwarded { routes.serves(slot) } else { routes.serves_all() }
            }
            (Scope::Member, _) => !self.worker.node.is_sidecar(),
            _ => true,
        };
        if is_here || self.has_copies(command, keys) {
            Ok(())
        } else {
            Err(self.elsewhere(keys.first()))
        }
    }

    /// It is a replica that may answer this read.
    #[inline(never)]
    fn has_copies(&self, command: &Command, keys: &[Key]) -> bool {
        !keys.is_empty()
            && keys.iter().all(|key| self.routes.copied().contains(key.slot()))
            && command.reading.may_use_copy()
            && self.atomic.is_none()
            && copies::are_allowed(self.routes, self.session)
            && self.worker.copy_is_current(self.routes, self.store.now())
    }

    #[cold]
    pub fn elsewhere(&self, key: Option<&Key>) -> Error {
        let (routes, node) = (self.routes, self.worker.node);
        let primary = match (self.session.port, key) {
            (Port::Plain, _) if routes.topology().is_some() => return Error::Stop(Stop::Forward),
            (Port::Cluster, None) if routes.home().is_some() => return Error::Stop(Stop::Forward),
            (Port::Cluster, Some(key)) => {
                routes.owner(key.slot()).and_then(|shard| routes.primary(shard))
            }
            _ => None,
        };
        // An earlier process of this pod has this node's address: a redirect would come back here.
        match primary.filter(|primary| primary.name != node.settings.name).zip(key) {
            Some((primary, key)) => {
                format!("MOVED {} {}:{}", key.slot(), primary.client.host, primary.client.port)
                    .into()
            }
            None => Error::Stop(Stop::Wait(Wait::ForOwner)),
        }
    }
}

#[cold]
pub fn track(store: &mut Access, session: &Session, keys: &[Key]) {
    let reader = [session.link.id, session.context.reader];
    keys.iter().for_each(|&key| store.track(key, reader, TRACKING_LIFE_MS));
}
