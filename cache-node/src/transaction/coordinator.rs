//! Chooses how a request with keys on several nodes runs, and sees it through.

use std::time::Instant;

use ringcache_protocol::resp::{Reply, Value, write_request};
use ringcache_store::Millis;

use super::atomic::Ran;
use super::databases::Databases;
use super::loan::Loan;
use super::owner::STRAYED;
use super::survey::Survey;
use super::watches::{self, Watching};
use super::{Job, delegated, in_place, scratch, shares};
use crate::batch::Args;
use crate::buffer::Buffer;
use crate::commands::{Command, Error, Scope, Wait, describe};
use crate::execute::Stop;
use crate::forward::{FATE_UNKNOWN, Outcome};
use crate::limits::{HOLD, WATCH_LIFE_MS};
use crate::script;
use crate::session::Session;
use crate::worker::Worker;

/// Keys that change under so many reads in a row are locked instead.
const UNLOCKED_READS: usize = 3;

const NOT_ISOLATED: &str =
    "ERR the transaction outlasted its locks; it has run, but others may have come in between";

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
    let survey = Survey::of(worker, session.port, job)?;
    let renewed = match at_one_owner(worker, session, job, &survey, out).await? {
        Some(Ran::Wholly) => return Ok(()),
        None => None,
        Some(Ran::Strayed(stamp)) => Some(watches::restamped(worker, watched, &stamp)),
    };
    let job = Job { watches: renewed.as_deref().unwrap_or(watched), ..job };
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
    let mut request = Vec::with_capacity(args.raw().len());
    match source? {
        Some(source) => script::write_with_source(&mut request, args, &source),
        None => write_request(&mut request, args.from(0)),
    }
    let _charge = worker.node.buffers.charge(request.len());
    let job = Job { requests: &request, watches: &[], is_transaction: false };
    let survey = Survey::of(worker, session.port, job)?;
    if at_one_owner(worker, session, job, &survey, out).await? != Some(Ran::Wholly) {
        across_shards(worker, session, job, &survey, out).await?;
    }
    Ok(())
}

/// Gives `None` if no one node could run it.
async fn at_one_owner(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    survey: &Survey<'_>,
    out: &mut Buffer,
) -> Result<Option<Ran>, Error> {
    let began = Instant::now();
    while !survey.must_stay
        && let [share] = &shares::by_owner(worker, &survey.keys, |key| key)[..]
    {
        let routes = worker.routes();
        let outcome = share.send(worker, session.context, |_, out| job.write(out)).outcome().await;
        match outcome.reply() {
            Some(reply) => {
                if let Some(stamp) = reply.strip_prefix(STRAYED).and_then(|it| it.try_into().ok()) {
                    return Ok(Some(Ran::Strayed(stamp)));
                }
                let has_run = matches!(Value::read(&mut &reply[..]), Some(Value::Array(_)));
                if let Some(space) = survey.selects.filter(|_| has_run) {
                    session.context.space = space;
                    describe(session);
                }
                routes
                    .since(share.shard)
                    .filter(|_| survey.writes)
                    .inspect(|&it| session.written.note(share.shard, it));
                out.extend(&reply);
                return Ok(Some(Ran::Wholly));
            }
            None if matches!(outcome, Outcome::Lost) && survey.writes => {
                return Err(FATE_UNKNOWN.into());
            }
            None if began.elapsed() > HOLD => return Err(Wait::ForOwner.error().into()),
            None => worker.pause(began.elapsed()).await,
        }
    }
    Ok(None)
}

async fn across_shards(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    survey: &Survey<'_>,
    out: &mut Buffer,
) -> Result<(), Error> {
    if survey.has_script || survey.must_gather {
        return match worker.node.is_sidecar() {
            true => delegated::send(worker, session, job, survey, out).await,
            false => scratch::run(worker, session, job, &survey.keys, out).await,
        };
    }
    let (context, start) = (session.context, out.len());
    let only_reads = !survey.writes && !survey.has_keyless && job.watches.is_empty();
    for _ in (0..UNLOCKED_READS).filter(|_| only_reads) {
        let watching =
            Watching::start(worker, context, &survey.keys, 2 * HOLD.as_millis() as Millis);
        let result = in_place::run(worker, session, job, survey.count, out).await;
        let (watched, is_complete) = watching.finish().await;
        if watches::are_intact(worker, context, &watched, true).await? && is_complete {
            return result;
        }
        out.truncate(start);
    }
    let mut loan = Loan::take(worker, context, &survey.keys, Databases::default()).await?;
    session.context.loan = loan.context.loan;
    let result = match watches::are_intact(worker, loan.context, job.watches, false).await {
        Ok(true) => loan.keep_during(in_place::run(worker, session, job, survey.count, out)).await,
        intact => {
            intact.map(|_| out.append(|out| Reply { out, version: context.version }.null_array()))
        }
    };
    session.context.loan = context.loan;
    let has_run_out = loan.has_run_out();
    loan.release().await;
    if has_run_out { Err(NOT_ISOLATED.into()) } else { result }
}
