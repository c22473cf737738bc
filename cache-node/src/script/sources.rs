//! The scripts that a node knows, and keeping them in step with the cluster's.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use ringcache_protocol::resp::{Value, write_request};
use ringcache_store::{Budget, Charge};

use crate::batch::Args;
use crate::buffer::Buffer;
use crate::commands::keyword;
use crate::forward;
use crate::limits::Limits;
use crate::session::Session;
use crate::worker::Worker;

const ENTRY_BYTES: usize = 160;

/// SHA-1, in lower-case hex.
pub type Digest = [u8; 40];

pub fn digest(source: &[u8]) -> Digest {
    let hex = sha1_smol::Sha1::from(source).digest().to_string();
    hex.as_bytes().try_into().expect("that is its length")
}

pub fn parse_digest(text: &[u8]) -> Option<Digest> {
    Some(Digest::try_from(text).ok()?.map(|byte| byte.to_ascii_lowercase()))
}

type Cache = LruCache<Digest, Arc<[u8]>>;

pub struct Sources {
    most_bytes: usize,
    cache: Mutex<(Cache, Charge)>,
}

impl Sources {
    pub fn new(budget: &Arc<Budget>, limits: &Limits) -> Self {
        let cache = Mutex::new((LruCache::unbounded(), budget.charge(0)));
        Self { most_bytes: limits.script_cache_bytes, cache }
    }

    pub fn get(&self, digest: &Digest) -> Option<Arc<[u8]>> {
        self.cache.lock().0.get(digest).cloned()
    }

    pub fn set(&self, digest: Digest, source: Option<&[u8]>) {
        let (cache, charge) = &mut *self.cache.lock();
        let size = |source: &[u8]| source.len() + ENTRY_BYTES;
        let mut bytes =
            charge.bytes() + source.map_or(0, size) - cache.pop(&digest).as_deref().map_or(0, size);
        while bytes > self.most_bytes
            && let Some((_, oldest)) = cache.pop_lru()
        {
            bytes -= size(&oldest);
        }
        source.inspect(|&source| _ = cache.put(digest, source.into()));
        charge.set(bytes);
    }

    pub fn count(&self) -> usize {
        self.cache.lock().0.len()
    }

    pub fn clear(&self) {
        let (cache, charge) = &mut *self.cache.lock();
        cache.clear();
        charge.set(0);
    }
}

/// Tells the cluster of the request's script, or asks it for those that the request names.
pub async fn sync(worker: &'static Worker, session: &mut Session, args: &Args<'_>) {
    match (&*keyword(args.at(0)), &*keyword(args.at(1))) {
        (b"script", b"load") => share(worker, args.at(2)).await,
        (b"script", b"flush") => _ = ask(worker, &[b"node_flush_scripts"]).await,
        (b"script", _) => fetch(worker, args.from(2)).await,
        (b"eval" | b"eval_ro", _) => share(worker, args.at(1)).await,
        _ => fetch(worker, args.from(1).take(1)).await,
    }
    session.has_synced_scripts = true;
}

/// If that fails, other nodes answer `NOSCRIPT`, which clients know how to mend.
pub async fn share(worker: &'static Worker, source: &[u8]) {
    let digest = digest(source);
    worker.node.scripts.set(digest, Some(source));
    ask(worker, &[b"node_put_script", &digest, source]).await;
}

async fn fetch(worker: &'static Worker, digests: impl Iterator<Item = &[u8]>) {
    for digest in digests.flat_map(parse_digest) {
        match Value::read(&mut ask(worker, &[b"node_get_script", &digest]).await.pending()) {
            Some(Value::Bulk(source)) => worker.node.scripts.set(digest, Some(source)),
            Some(Value::Null) => worker.node.scripts.set(digest, None),
            _ => {}
        }
    }
}

async fn ask(worker: &'static Worker, words: &[&[u8]]) -> Buffer {
    let (mut request, mut reply) = (Vec::new(), Buffer::with_capacity(worker.node, 0));
    write_request(&mut request, words.iter().copied());
    let _ = forward::run_all(worker, &mut Session::internal(), &request, &mut reply).await;
    reply
}
