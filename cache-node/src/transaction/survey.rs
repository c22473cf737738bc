//! What a job's commands need.

use ringcache_store::{Space, packed};

use super::{Job, shares, watches};
use crate::batch::{Args, Requests};
use crate::commands::{Command, Error, Kind, Scope, check_nested, integer, is_word};
use crate::session::Port;
use crate::worker::Worker;

#[derive(Default)]
pub struct Survey<'a> {
    /// Declared or watched, each once.
    pub keys: Vec<&'a [u8]>,
    pub count: usize,
    /// It changes a key or sends a message, so it must not run twice.
    pub writes: bool,
    pub has_script: bool,
    pub has_keyless: bool,
    /// One is about the connection, the node that the client reached, or every shard.
    pub must_stay: bool,
    /// One needs keys of several owners at once.
    pub must_gather: bool,
    /// The database that it leaves selected, if it changes that.
    pub selects: Option<Space>,
}

impl<'a> Survey<'a> {
    pub fn of(worker: &Worker, port: Port, job: Job<'a>) -> Result<Self, Error> {
        let (mut survey, mut requests) = (Self::default(), Requests::new(job.requests));
        while let Some(args) = requests.next_args() {
            let (command, first) = (check_nested(&args)?, survey.keys.len());
            if command.positions().is_none() {
                survey.note_keyless(port, command, &args);
            }
            let positions = command.key_positions(&args);
            survey.keys.extend(positions.map(|at| requests.word(at)));
            survey.count += 1;
            survey.writes |= command.kind == Kind::Write;
            survey.has_script |= matches!(command.scope, Scope::Script);
            survey.must_gather |= matches!(command.scope, Scope::Together(_))
                && shares::by_owner(worker, &survey.keys[first..], |key| key).len() > 1;
        }
        survey.keys.extend(packed::entries(job.watches).map(watches::key_of));
        survey.keys.sort_unstable();
        survey.keys.dedup();
        Ok(survey)
    }

    fn note_keyless(&mut self, port: Port, command: &Command, args: &Args) {
        self.has_keyless = true;
        match command.name {
            "ping" | "echo" | "time" | "wait" | "unwatch" | "pubsub" | "command" => {}
            "script" if is_word(args.at(1), "load") => {}
            "publish" | "spublish" => self.writes = true,
            "select" if port == Port::Plain => {
                self.selects = integer(args.at(1)).ok().and_then(Space::database).or(self.selects);
            }
            _ => self.must_stay = true,
        }
    }
}
