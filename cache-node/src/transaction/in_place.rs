//! Running each of a job's commands where its keys are. Something else isolates them.

use ringcache_protocol::resp::Reply;

use super::Job;
use crate::batch::Requests;
use crate::buffer::Buffer;
use crate::commands::{Error, check_nested, describe, reply_too_large};
use crate::forward;
use crate::session::Session;
use crate::worker::Worker;

/// An owner runs a stretch without a break, and locks can be renewed only in a break.
const STRETCH_REQUESTS: usize = 256;
/// Of those, the commands whose time grows with the data.
const STRETCH_SLOW_REQUESTS: usize = 4;

pub async fn run(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    count: usize,
    out: &mut Buffer,
) -> Result<(), Error> {
    if job.is_transaction {
        out.append(|out| Reply { out, version: session.context.version }.array(count));
    }
    let ran_in_place = std::mem::replace(&mut session.runs_in_place, true);
    let (start, mut rest, mut result) = (out.len(), job.requests, Ok(()));
    while !rest.is_empty() {
        let (stretch, needs_subscriptions) = next_stretch(&mut rest);
        let ran = match needs_subscriptions {
            true => Box::pin(forward::run_all(worker, session, stretch, out)).await,
            false => run_as_no_subscriber(worker, session, stretch, out).await,
        };
        result = result.and(ran);
        if out.len() - start > worker.node.limits.reply_bytes {
            out.truncate(start);
            result = Err(reply_too_large(&worker.node.limits).into());
        }
        if !rest.is_empty() {
            tokio::task::yield_now().await;
        }
    }
    session.runs_in_place = ran_in_place;
    result
}

/// Takes some requests off the front. Either all of them need the subscriptions, or none does.
fn next_stretch<'r>(rest: &mut &'r [u8]) -> (&'r [u8], bool) {
    let (mut requests, mut kind) = (Requests::new(rest), None);
    let (mut len, mut count, mut slow_count) = (0, 0, 0);
    while count < STRETCH_REQUESTS
        && slow_count < STRETCH_SLOW_REQUESTS
        && let Some(args) = requests.next_args()
    {
        let (name, is_slow) = check_nested(&args).map_or(("", false), |it| (it.name, it.is_slow));
        let needs_subscriptions = name.ends_with("subscribe") || name == "ping";
        if *kind.get_or_insert(needs_subscriptions) != needs_subscriptions {
            break;
        }
        (len, count) = (len + args.raw().len(), count + 1);
        slow_count += usize::from(is_slow);
    }
    let stretch = rest.split_off(..len).filter(|_| len > 0).expect("a job has whole requests");
    (stretch, kind == Some(true))
}

/// What was queued before the client subscribed still runs, though a subscriber could not send it.
pub async fn run_as_no_subscriber(
    worker: &'static Worker,
    session: &mut Session,
    requests: &[u8],
    out: &mut Buffer,
) -> Result<(), Error> {
    let subscriptions = session.subscriptions.take();
    let result = Box::pin(forward::run_all(worker, session, requests, out)).await;
    if subscriptions.is_some() {
        session.subscriptions = subscriptions;
        describe(session);
    }
    result
}
