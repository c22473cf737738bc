//! Chooses how a request with keys on several nodes runs, and sees it through.

use std::time::Instant;

use ringcache_protocol::resp::{Reply, write_request};
use ringcache_store::{Millis, packed};

use super::loan::Loan;
use super::owner::BORROW;
use super::watches::{self, Watching};
use super::{Job, scratch, shares};
use crate::batch::{Args, Requests};
use crate::buffer::Buffer;
use crate::commands::{Command, Error, Kind, Scope, Wait, check_nested};
use crate::execute::Stop;
use crate::forward::{self, FATE_UNKNOWN, Outcome};
use crate::limits::{HOLD, WATCH_LIFE_MS};
use crate::script;
use crate::session::Session;
use crate::worker::Worker;

/// Keys that change under so many reads in a row are locked instead.
const UNLOCKED_READS: usize = 3;

const NOT_ISOLATED: &str =
    "ERR the transaction outlasted its locks; it has run, but others may have come in between";

/// What a job's commands need.
#[derive(Default)]
struct Survey<'a> {
    /// Declared or watched, each once.
    keys: Vec<&'a [u8]>,
    count: usize,
    writes: bool,
    has_script: bool,
    /// One is about the session, the node or every shard.
    has_keyless: bool,
    /// One needs keys of several owners at once.
    must_gather: bool,
}

pub async fn coordinate(
    worker: &'static Worker,
    session: &mut Session,
    command: &'static Command,
    args: &Args<'_>,
    out: &mut Buffer,
) {
    let start = out.len();
    let result = match command.scope {
        Scope::Watch => watch(worker, session, args, out).await,
        Scope::Transaction => exec(worker, session, out).await,
        _ => single(worker, session, command, args, out).await,
    };
    if let Err(error) = result {
        out.truncate(start);
        out.append(|out| session.write_error(out, None, &error.into_message()));
    }
}

async fn watch(
    worker: &'static Worker,
    session: &mut Session,
    args: &Args<'_>,
    out: &mut Buffer,
) -> Result<(), Error> {
    let (began, keys) = (Instant::now(), Vec::from_iter(args.from(1)));
    while began.elapsed() < HOLD {
        let (entries, is_complete) =
            Watching::start(worker, session.context, &keys, WATCH_LIFE_MS).finish().await;
        if is_complete {
            watches::add(worker, session, &entries)?;
            out.append(|out| Reply { out, version: session.context.version }.ok());
            return Ok(());
        }
        worker.pause(began.elapsed()).await;
    }
    Err(Wait::ForOwner.error().into())
}

async fn exec(
    worker: &'static Worker,
    session: &mut Session,
    out: &mut Buffer,
) -> Result<(), Error> {
    let (queue, watches) =
        (session.queue.take().ok_or("ERR EXEC without MULTI")?, session.watches.take());
    let watched = watches.as_ref().map_or(&[][..], |watches| watches);
    let job = Job { requests: &queue.requests, watches: watched, is_transaction: true };
    let survey = Survey::of(worker, job)?;
    if at_one_owner(worker, session, job, &survey, out).await? {
        return Ok(());
    }
    let result = across_shards(worker, session, job, &survey, out).await;
    watches::release(worker, watches);
    result
}

async fn single(
    worker: &'static Worker,
    session: &mut Session,
    command: &Command,
    args: &Args<'_>,
    out: &mut Buffer,
) -> Result<(), Error> {
    let is_script = matches!(command.scope, Scope::Script);
    let mut source = if is_script { script::resolve(worker.node, session, args) } else { Ok(None) };
    if matches!(source, Err(Error::Stop(Stop::SyncScripts))) {
        Box::pin(script::sync(worker, session, args)).await;
        source = script::resolve(worker.node, session, args);
    }
    let mut request = Vec::new();
    match source? {
        Some(source) => script::write_with_source(&mut request, args, &source),
        None => write_request(&mut request, args.from(0)),
    }
    let _charge = worker.node.buffers.charge(request.len());
    let job = Job { requests: &request, watches: &[], is_transaction: false };
    let survey = Survey::of(worker, job)?;
    if !at_one_owner(worker, session, job, &survey, out).await? {
        across_shards(worker, session, job, &survey, out).await?;
    }
    Ok(())
}

impl<'a> Survey<'a> {
    fn of(worker: &Worker, job: Job<'a>) -> Result<Self, Error> {
        let (mut survey, mut requests) = (Self::default(), Requests::new(job.requests));
        while let Some(args) = requests.next_args() {
            let (command, first) = (check_nested(&args)?, survey.keys.len());
            let positions = command.key_positions(&args);
            survey.keys.extend(positions.map(|at| requests.word(at)));
            survey.count += 1;
            survey.writes |= command.kind == Kind::Write;
            survey.has_script |= matches!(command.scope, Scope::Script);
            survey.has_keyless |= command.positions().is_none();
            survey.must_gather |= matches!(command.scope, Scope::Together(_))
                && shares::by_owner(worker, &survey.keys[first..], |key| key).len() > 1;
        }
        survey.keys.extend(packed::entries(job.watches).map(watches::key_of));
        survey.keys.sort_unstable();
        survey.keys.dedup();
        Ok(survey)
    }
}

/// Says whether one node has run all of it.
async fn at_one_owner(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    survey: &Survey<'_>,
    out: &mut Buffer,
) -> Result<bool, Error> {
    let began = Instant::now();
    let words = [
        &b"node_atomic"[..],
        if job.is_transaction { b"all" } else { b"" },
        job.watches,
        job.requests,
    ];
    while !survey.has_keyless
        && let [share] = &shares::by_owner(worker, &survey.keys, |key| key)[..]
    {
        let routes = worker.routes();
        let outcome = share
            .send(worker, session.context, |_, out| write_request(out, words.into_iter()))
            .outcome()
            .await;
        match outcome.reply() {
            Some(reply)
                if reply
                    .strip_prefix(b"-")
                    .is_some_and(|it| it.trim_ascii() == BORROW.as_bytes()) =>
            {
                break;
            }
            Some(reply) => {
                routes
                    .since(share.shard)
                    .filter(|_| survey.writes)
                    .inspect(|&it| session.written.note(share.shard, it));
                out.extend(&reply);
                return Ok(true);
            }
            None if matches!(outcome, Outcome::Lost) && survey.writes => {
                return Err(FATE_UNKNOWN.into());
            }
            None if began.elapsed() > HOLD => return Err(Wait::ForOwner.error().into()),
            None => worker.pause(began.elapsed()).await,
        }
    }
    Ok(false)
}

async fn across_shards(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    survey: &Survey<'_>,
    out: &mut Buffer,
) -> Result<(), Error> {
    if survey.has_script || survey.must_gather {
        return scratch::run(worker, session, job, &survey.keys, out).await;
    }
    let (context, start) = (session.context, out.len());
    let only_reads = !survey.writes && !survey.has_keyless && job.watches.is_empty();
    for _ in (0..UNLOCKED_READS).filter(|_| only_reads) {
        let watching =
            Watching::start(worker, context, &survey.keys, 2 * HOLD.as_millis() as Millis);
        let result = in_place(worker, session, job, survey.count, out).await;
        let (watched, is_complete) = watching.finish().await;
        if watches::are_intact(worker, context, &watched, true).await? && is_complete {
            return result;
        }
        out.truncate(start);
    }
    let mut loan = Loan::take(worker, context, &survey.keys, false).await?;
    session.context.loan = loan.context.loan;
    let result = match watches::are_intact(worker, loan.context, job.watches, false).await {
        Ok(true) => in_place(worker, session, job, survey.count, out).await,
        intact => {
            intact.map(|_| out.append(|out| Reply { out, version: context.version }.null_array()))
        }
    };
    session.context.loan = context.loan;
    let has_run_out = loan.has_run_out();
    loan.release().await;
    if has_run_out { Err(NOT_ISOLATED.into()) } else { result }
}

async fn in_place(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    count: usize,
    out: &mut Buffer,
) -> Result<(), Error> {
    if job.is_transaction {
        out.append(|out| Reply { out, version: session.context.version }.array(count));
    }
    let could_split = std::mem::replace(&mut session.may_split, true);
    let result = Box::pin(forward::run_all(worker, session, job.requests, out)).await;
    session.may_split = could_split;
    result
}
