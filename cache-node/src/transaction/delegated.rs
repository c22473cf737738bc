//! A sidecar has a node run the jobs that need copies of keys.
//!
//! It has only the clients' password, so no owner takes changes from it as they are. The node's
//! answer is the database that the job ended in, and then the reply.

use std::time::Instant;

use ringcache_control::Topology;
use ringcache_store::Space;

use super::survey::Survey;
use super::{Job, scratch, shares};
use crate::batch::Requests;
use crate::buffer::Buffer;
use crate::commands::{Error, Wait, describe};
use crate::forward::{Delivery, FATE_UNKNOWN, Outcome};
use crate::limits::HOLD;
use crate::session::Session;
use crate::worker::Worker;

pub(super) async fn send(
    worker: &'static Worker,
    session: &mut Session,
    job: Job<'_>,
    survey: &Survey<'_>,
    out: &mut Buffer,
) -> Result<(), Error> {
    let began = Instant::now();
    let answer = loop {
        let (routes, slot_of) = (worker.routes(), worker.node.settings.slot_of());
        let shard = routes.owner(slot_of(survey.keys.first().copied().unwrap_or(job.requests)));
        let to = shard.and_then(|shard| routes.primary(shard));
        let write = |out: &mut Buffer| out.append(|out| job.write(out));
        let outcome = Delivery::start_job(worker, to, session.context, write).outcome().await;
        match outcome.reply() {
            Some(answer) => break Ok(answer),
            None if matches!(outcome, Outcome::Lost) && survey.writes => break Err(FATE_UNKNOWN),
            None if began.elapsed() > HOLD => return Err(Wait::ForOwner.error().into()),
            None => worker.pause(began.elapsed()).await,
        }
    };
    if survey.writes {
        note_writes(worker, session, survey);
    }
    let answer = answer?;
    let (&space, reply) = answer.split_first().ok_or(FATE_UNKNOWN)?;
    session.context.space = Space::from_number(space).ok_or(FATE_UNKNOWN)?;
    describe(session);
    out.extend(reply);
    Ok(())
}

/// The owners' word of them comes on other links, so perhaps after the client's next read.
fn note_writes(worker: &Worker, session: &mut Session, survey: &Survey) {
    let (routes, may_stray) = (worker.routes(), survey.has_script || survey.has_keyless);
    let shares = shares::by_owner(worker, &survey.keys, |key| key);
    for (id, shard) in routes.topology().into_iter().flat_map(Topology::shards_by_id) {
        if may_stray || shares.iter().any(|share| share.shard == id) {
            session.written.note(id, shard.since);
        }
    }
    if let Some(mut near) = worker.near.as_ref().map(|near| near.borrow_mut()) {
        match may_stray {
            true => near.invalidate(None),
            false => survey.keys.iter().for_each(|key| near.invalidate(Some(key))),
        }
    }
}

/// The node's end.
pub async fn run(worker: &'static Worker, session: &mut Session, request: &[u8], out: &mut Buffer) {
    out.extend(&[0]);
    let (start, mut requests) = (out.len(), Requests::new(request));
    let ran = async {
        let args = requests
            .next_args()
            .filter(|args| args.len() == 4)
            .ok_or("ERR the request is too large for the cluster's nodes")?;
        let job = Job::read(&args);
        let survey = Survey::of(worker, session.port, job)?;
        scratch::run(worker, session, job, &survey.keys, out).await
    };
    if let Err(error) = ran.await {
        out.truncate(start);
        out.append(|out| session.write_error(out, None, &error.into_message()));
    }
    out.pending_mut()[start - 1] = session.context.space.number();
}
