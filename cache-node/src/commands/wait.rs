//! `WAIT`. The waiting itself is in [`crate::forward`], since a command never blocks.

use std::time::Duration;

use ringcache_control::{BootId, Replica};

use super::integer;
use super::{Call, Error, Wait};
use crate::batch::Args;
use crate::execute::Stop;
use crate::routes::Role;
use crate::session::Port;

pub struct Quorum {
    pub replicas: u16,
    pub timeout: Option<Duration>,
}

impl Quorum {
    pub fn parse(args: &Args) -> Result<Self, Error> {
        let replicas = integer(args.at(1))?.clamp(0, u16::MAX.into()) as u16;
        let millis =
            integer(args.at(2)).map_err(|_| "ERR timeout is not an integer or out of range")?;
        let millis = u64::try_from(millis).map_err(|_| "ERR timeout is negative")?;
        Ok(Self { replicas, timeout: (millis > 0).then(|| Duration::from_millis(millis)) })
    }
}

pub fn wait(call: &mut Call) -> Result<(), Error> {
    if call.atomic.is_some() || call.session.runs_in_place {
        // Nothing can wait within a transaction, and no replica has its writes yet.
        Quorum::parse(call.args)?;
        call.reply.integer(0);
        return Ok(());
    }
    if call.session.port == Port::Peer {
        return report(call);
    }
    Quorum::parse(call.args)?;
    Err(Error::Stop(Stop::AwaitReplicas))
}

/// Between nodes it is `WAIT since offset`, with -1 for the end of the stream. The answer comes at
/// once: that offset, and how many guards have reached it. No other replica would be promoted.
fn report(call: &mut Call) -> Result<(), Error> {
    let (asked_of, offset) = (integer(call.args.at(1))?, integer(call.args.at(2))?);
    let shard = match (call.routes.role(), call.routes.topology()) {
        (Role::Primary { shard, since }, Some(topology)) if since.0 as i64 == asked_of => {
            &topology.shards[shard.index()]
        }
        _ => return Err(Error::Stop(Stop::Wait(Wait::ForOwner))),
    };
    // Changes reach the stream when their partition is unlocked.
    call.store.unlock();
    let backlog = &call.worker.node.backlog;
    let offset = u64::try_from(offset).unwrap_or_else(|_| backlog.ask_for_acknowledgements());
    let guards = || shard.replicas.iter().filter(|replica| replica.in_sync());
    let is_guard = |boot: BootId| guards().any(|guard: &Replica| guard.member.boot == boot);
    call.reply.array(2);
    call.reply.integer(offset as i64);
    call.reply.integer(backlog.replicas_at(offset, is_guard) as i64);
    Ok(())
}
