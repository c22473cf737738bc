//! What a job on a scratch store has been given, and what it turns out to need.
//!
//! A script may touch keys that it has not declared. The run goes on as if they did not exist, to
//! learn of as many as it can, and is then thrown away and repeated with those too.

use std::collections::BTreeSet;
use std::time::SystemTime;

use ringcache_protocol::resp::{Reply, Value, write_request};
use ringcache_store::{Access, Charge, Key, Space};

use super::changes::Recorder;
use super::databases::Databases;
use crate::batch::Args;
use crate::buffer::Buffer;
use crate::commands::{Command, Error, Kind, Scan, Scope, glob, pattern};
use crate::forward;
use crate::node::Node;
use crate::session::{Context, Session};
use crate::worker::Worker;

/// What a key takes beyond its bytes, in each of the lists that borrowing it needs.
const KEY_BYTES: usize = 64;
const LISTS: usize = 4;

pub struct Borrowed {
    pub keys: BTreeSet<Box<[u8]>>,
    pub missing: BTreeSet<Box<[u8]>>,
    /// Those from which the keys are copied, and those from which they should have been.
    pub databases: Databases,
    needed_databases: Databases,
    recorder: &'static Recorder,
    /// How many of the keys each database had when the run began.
    counts: Vec<u64>,
    /// Commands about the whole cluster, such as `KEYS`, in the order in which the job has run them.
    questions: Vec<Question>,
    asked: usize,
    /// For the keys that it was not told of.
    found: Charge,
    most_found_bytes: usize,
    /// Every run draws the same numbers, or keys that are named by them would never be borrowed.
    seed: i32,
    scripts_run: i32,
    /// The same goes for what `TIME` says.
    time: Option<SystemTime>,
}

struct Question {
    context: Context,
    request: Vec<u8>,
    answer: Option<Buffer>,
}

impl Borrowed {
    pub(super) fn new(
        node: &Node,
        recorder: &'static Recorder,
        space: Space,
        keys: &[&[u8]],
    ) -> Self {
        let mut databases = Databases::default();
        databases.add(space);
        Self {
            databases,
            needed_databases: databases,
            recorder,
            time: None,
            keys: keys.iter().map(|&key| key.into()).collect(),
            missing: BTreeSet::new(),
            counts: Vec::new(),
            questions: Vec::new(),
            asked: 0,
            found: node.buffers.charge(0),
            most_found_bytes: node.limits.reply_bytes,
            seed: rand::random(),
            scripts_run: 0,
        }
    }

    pub fn next_seed(&mut self) -> i32 {
        self.scripts_run += 1;
        self.seed ^ self.scripts_run
    }

    pub fn time(&mut self) -> SystemTime {
        *self.time.get_or_insert_with(SystemTime::now)
    }

    pub fn need_database(&mut self, space: Space) {
        self.needed_databases.add(space);
    }

    fn check_found(&self) -> Result<(), Error> {
        let limit = self.most_found_bytes / LISTS;
        if self.found.bytes() > self.most_found_bytes {
            return Err(format!(
                "ERR the names of a script's undeclared keys, with {KEY_BYTES} bytes more for each, may have {limit} bytes"
            )
            .into());
        }
        Ok(())
    }

    /// The store has the copies.
    pub fn begin(&mut self, store: &mut Access) {
        (self.counts, self.asked) =
            (Space::databases().map(|it| store.key_counts(it).0).collect(), 0);
        self.scripts_run = 0;
    }

    /// Notes keys that have not been borrowed, and says whether it has answered the command.
    pub fn recall(
        &mut self,
        store: &mut Access,
        context: Context,
        (command, args, keys): (&Command, &Args, &[Key]),
        out: &mut Vec<u8>,
    ) -> Result<bool, Error> {
        let is_of_shards = matches!(command.scope, Scope::Shards(_) | Scope::Cursor);
        if is_of_shards || !keys.is_empty() {
            self.need_database(context.space);
        }
        for key in keys.iter().map(Key::bytes) {
            if !self.keys.contains(key) && !self.missing.contains(key) {
                self.check_found()?;
                self.found.set(self.found.bytes() + LISTS * (key.len() + KEY_BYTES));
                self.missing.insert(key.into());
                store.make_room(0)?;
            }
        }
        // A flush empties the copies here, and reaches the owners with the other changes.
        if !is_of_shards || command.kind == Kind::Write {
            return Ok(false);
        }
        let mut reply = Reply { out, version: context.version };
        if self.recorder.flushed().has(context.space) {
            return self
                .answer_after_flush(store, context.space, (command, args), reply)
                .map(|()| true);
        }
        let mut request = Vec::new();
        write_request(&mut request, args.from(0));
        let is_same = |it: &&Question| it.request == request && it.context.space == context.space;
        match self.questions.get(self.asked).filter(is_same).and_then(|it| it.answer.as_ref()) {
            Some(answer) => {
                self.amend(store, context.space, (command, args), answer.pending(), reply)
            }
            None => {
                reply.error("ERR not known yet");
                self.questions.truncate(self.asked);
                self.questions.push(Question { context, request, answer: None });
            }
        }
        self.asked += 1;
        Ok(true)
    }

    /// Nothing that the owners have in the database counts any more.
    fn answer_after_flush(
        &self,
        store: &mut Access,
        space: Space,
        (command, args): (&Command, &Args),
        mut reply: Reply,
    ) -> Result<(), Error> {
        match command.name {
            "dbsize" => reply.integer(store.key_counts(space).0 as i64),
            "keys" => {
                pattern(args.at(1))?;
                self.amend(store, space, (command, args), b"*0\r\n", reply);
            }
            "scan" => {
                Scan::parse(args)?;
                reply.array(2);
                reply.bulk(b"0");
                reply.array(0);
            }
            _ => reply.null(),
        }
        Ok(())
    }

    /// The owners have not seen what the job has done so far.
    fn amend(
        &self,
        store: &mut Access,
        space: Space,
        (command, args): (&Command, &Args),
        answer: &[u8],
        mut reply: Reply,
    ) {
        let mut rest = answer;
        match (command.name, Value::read(&mut rest)) {
            ("dbsize", Some(Value::Integer(count))) => {
                reply.integer(
                    count + store.key_counts(space).0 as i64
                        - self.counts[usize::from(space.number())] as i64,
                );
            }
            ("keys", Some(Value::Array(_))) => {
                let listed = std::iter::from_fn(|| match Value::read(&mut rest)? {
                    Value::Bulk(key) => Some(key),
                    _ => None,
                });
                let here = self.keys.iter().map(|key| &key[..]).filter(|key| {
                    glob::matches(args.at(1), key)
                        && store.peek(store.store().key(key).within(space)).is_some()
                });
                let mut keys: Vec<_> =
                    listed.filter(|&key| !self.keys.contains(key)).chain(here).collect();
                // Or each run would meet them in another order.
                keys.sort_unstable();
                reply.array(keys.len());
                keys.iter().for_each(|key| reply.bulk(key));
            }
            _ => reply.out.extend_from_slice(answer),
        }
    }

    /// The run had all that it needed.
    pub fn was_enough(&self) -> bool {
        self.missing.is_empty()
            && self.databases == self.needed_databases
            && self.questions.iter().all(|it| it.answer.is_some())
    }

    /// Gets ready for the next run.
    pub async fn widen(&mut self, worker: &'static Worker) -> Result<(), Error> {
        self.check_found()?;
        self.keys.append(&mut self.missing);
        self.databases = self.needed_databases;
        for question in self.questions.iter_mut().filter(|it| it.answer.is_none()) {
            let mut session = Session { context: question.context, ..Session::internal() };
            let answer = question.answer.insert(Buffer::with_capacity(worker.node, 0));
            Box::pin(forward::run_all(worker, &mut session, &question.request, answer)).await?;
        }
        Ok(())
    }
}
