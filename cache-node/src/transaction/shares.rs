//! Asking each owner about its share of some keys.

use std::time::Instant;

use bytes::Bytes;
use ringcache_control::ShardId;
use ringcache_protocol::resp::Value;

use crate::commands::{Error, Wait};
use crate::forward::{Delivery, FATE_UNKNOWN, Outcome};
use crate::limits::HOLD;
use crate::session::Context;
use crate::worker::Worker;

pub struct Share<'k> {
    pub shard: ShardId,
    pub keys: Vec<&'k [u8]>,
}

/// In the order of the shards. `key_of` finds the key in what stands for it.
pub fn by_owner<'k>(
    worker: &Worker,
    keys: &[&'k [u8]],
    key_of: fn(&[u8]) -> &[u8],
) -> Vec<Share<'k>> {
    let (routes, slot_of) = (worker.routes(), worker.node.settings.slot_of());
    let mut shares = Vec::<Share>::new();
    for &key in keys {
        let shard = routes.owner(slot_of(key_of(key))).unwrap_or(ShardId(0));
        match shares.binary_search_by_key(&shard, |share| share.shard) {
            Ok(at) => shares[at].keys.push(key),
            Err(at) => shares.insert(at, Share { shard, keys: vec![key] }),
        }
    }
    shares
}

impl Share<'_> {
    pub fn send(
        &self,
        worker: &'static Worker,
        context: Context,
        write: impl FnOnce(&[&[u8]], &mut Vec<u8>),
    ) -> Delivery {
        Delivery::start(worker, &worker.routes(), self.shard, context, |out| {
            out.append(|out| write(&self.keys, out));
        })
    }
}

/// Goes on until each key's owner has answered, however the owners change meanwhile. After an
/// error it still asks the others.
pub async fn ask_all<'k>(
    worker: &'static Worker,
    context: Context,
    mut keys: Vec<&'k [u8]>,
    key_of: fn(&[u8]) -> &[u8],
    may_repeat: bool,
    write: impl Fn(&[&[u8]], &mut Vec<u8>),
) -> Result<Vec<(Share<'k>, Bytes)>, Error> {
    let (began, mut answers, mut failure) = (Instant::now(), Vec::new(), None);
    while !keys.is_empty() {
        let shares = by_owner(worker, &std::mem::take(&mut keys), key_of);
        let deliveries: Vec<_> = shares.iter().map(|it| it.send(worker, context, &write)).collect();
        for (share, delivery) in shares.into_iter().zip(deliveries) {
            let outcome = delivery.outcome().await;
            match outcome.reply().map(refuse_errors) {
                Some(Ok(reply)) => answers.push((share, reply)),
                Some(Err(error)) => failure = Some(error),
                None if matches!(outcome, Outcome::Lost) && !may_repeat => {
                    failure = Some(FATE_UNKNOWN.into())
                }
                None if began.elapsed() > HOLD => failure = Some(Wait::ForOwner.error().into()),
                None => keys.extend(share.keys),
            }
        }
        if !keys.is_empty() {
            worker.pause(began.elapsed()).await;
        }
    }
    failure.map_or(Ok(answers), Err)
}

pub fn refuse_errors(reply: Bytes) -> Result<Bytes, Error> {
    match Value::read(&mut &reply[..]) {
        Some(Value::Error(message)) => Err(String::from_utf8_lossy(message).into_owned().into()),
        _ => Ok(reply),
    }
}
