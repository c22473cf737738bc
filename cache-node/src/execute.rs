//! Runs a batch's requests on this node, for as long as they belong here.

use ringcache_protocol::resp::Reply;
use ringcache_store::{Access, Charge, Key, Millis};

use crate::batch::{Args, Batch, Request};
use crate::commands::{self, Call, Command, Error, Scope, Wait};
use crate::routes::Routes;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Why [`run`] returned with requests left. The first of them has not been run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The replies so far should be sent first.
    OutputFull,
    /// It needs other nodes.
    Forward,
    /// It should be tried again in a moment.
    Wait(Wait),
    /// It is a `WAIT`.
    AwaitReplicas,
    /// The connection is to end.
    Close,
}

/// Only [`gate`](crate::fencing::gate) calls this, so that no reply goes out unchecked.
pub fn run(
    worker: &Worker,
    routes: &Routes,
    now: Millis,
    session: &mut Session,
    batch: &mut Batch,
    input: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Stop> {
    let full_at = out.len() + worker.node.reply_batch_bytes();
    let mut runner = Runner { worker, routes, session, access: worker.node.store.access(now), out };
    let mut lookahead = worker.lookahead.borrow_mut();
    lookahead.start(&mut runner.access);
    let mut answered = 0;
    let result = batch.unanswered().iter().try_for_each(|request| {
        if runner.out.len() >= full_at {
            return Err(Stop::OutputFull);
        }
        if request.place.is_some() {
            lookahead.step();
        }
        runner.answer(request, &batch.args(request, input))?;
        answered += 1;
        Ok(())
    });
    batch.mark_answered(answered);
    result
}

struct Runner<'a> {
    worker: &'a Worker,
    routes: &'a Routes,
    session: &'a mut Session,
    access: Access<'static>,
    out: &'a mut Vec<u8>,
}

impl Runner<'_> {
    #[inline(always)]
    fn answer(&mut self, request: &Request, args: &Args) -> Result<(), Stop> {
        let command = match commands::check(request.command, args, self.session.authenticated) {
            Ok(command) => command,
            Err(error) => return self.fail(error),
        };
        let first_key = request.place.map(|place| Key::at(args.at(1), place));
        let (all_keys, _charge): (Vec<Key>, _);
        let keys = match command.scope {
            Scope::Keys { step, .. } if args.len() > 1 + step => {
                _charge = self.charge_for_keys(args.len() / step);
                all_keys =
                    args.from(1).step_by(step).map(|key| self.worker.node.store.key(key)).collect();
                &all_keys
            }
            _ => first_key.as_slice(),
        };
        if let Err(error) = self.route(command, args, keys) {
            return self.fail(error);
        }
        let start = self.out.len();
        let mut call = Call {
            args,
            keys,
            reply: Reply { out: self.out, version: self.session.version },
            store: &mut self.access,
            session: self.session,
            node: self.worker.node,
            routes: self.routes,
            room_bytes: 0,
        };
        let mut result = (command.run)(&mut call);
        while let Err(Error::NeedRoom(bytes)) = result {
            call.reply.out.truncate(start);
            call.room_bytes = bytes;
            result = call
                .store
                .make_room(bytes)
                .map_err(Error::from)
                .and_then(|()| (command.run)(&mut call));
        }
        let stats = self.worker.stats;
        let Err(error) = result else {
            stats.calls[command.index()].add(1);
            return Ok(());
        };
        if !matches!(error, Error::Stop(Stop::Close)) {
            self.out.truncate(start);
        }
        self.fail(error)?;
        stats.calls[command.index()].add(1);
        stats.failed_calls[command.index()].add(1);
        Ok(())
    }

    fn charge_for_keys(&mut self, count: usize) -> Option<Charge> {
        let bytes =
            Some(count * size_of::<Key>()).filter(|&bytes| bytes > Access::UNRESERVED_BYTES)?;
        let charge = self.worker.node.buffers.charge(bytes);
        // With nothing left to evict, a command that needs room finds that out for itself.
        let _ = self.access.make_room(0);
        Some(charge)
    }

    /// Succeeds if the request is to run here.
    #[inline(always)]
    fn route(&self, command: &Command, args: &Args, keys: &[Key]) -> Result<(), Error> {
        let (routes, port) = (self.routes, self.session.port);
        let is_here = match (command.scope, keys) {
            (_, [key]) => routes.serves(key.slot()),
            (_, [first, rest @ ..]) => {
                if port == Port::Cluster && rest.iter().any(|key| key.slot() != first.slot()) {
                    return Err("CROSSSLOT Keys in request don't hash to the same slot".into());
                }
                keys.iter().all(|key| routes.serves(key.slot()))
            }
            (Scope::Shards(_), _) => match port {
                Port::Plain => routes.serves_all(),
                Port::Cluster => routes.serves_any(),
                // Otherwise a slot that is moving could be covered twice, or not at all.
                Port::Peer => routes.is_settled_on(self.session.ring_digest),
            },
            (Scope::Cursor, _) => {
                let slot = commands::Scan::parse(args)?.slot();
                if port == Port::Peer { routes.serves(slot) } else { routes.serves_all() }
            }
            _ => true,
        };
        if is_here { Ok(()) } else { Err(self.elsewhere(keys.first())) }
    }

    #[cold]
    fn elsewhere(&self, key: Option<&Key>) -> Error {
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

    #[cold]
    fn fail(&mut self, error: Error) -> Result<(), Stop> {
        let mut reply = Reply { out: self.out, version: self.session.version };
        match error {
            Error::Reply(message) => reply.error(&message),
            Error::Stop(stop) => return Err(stop),
            Error::NeedRoom(_) => unreachable!("room is made, or refused, before this"),
        }
        Ok(())
    }
}
