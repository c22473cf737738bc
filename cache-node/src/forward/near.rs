//! A sidecar's copies of the replies to reads.
//!
//! An owner sends word of every change before its next answer. So an answer to a read that was sent
//! at time t shows that the copies from its shard were current at t, and they are used until t plus
//! the staleness that is allowed. After that, the next read goes to the owner and vouches for them
//! again. The bound rests on this process's clock alone, whatever becomes of links and owners.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lru::LruCache;
use rapidhash::fast::RandomState;
use ringcache_control::ShardId;
use ringcache_store::{Charge, packed};
use std::hash::BuildHasher;

use crate::batch::Args;
use crate::node::Node;
use crate::protocol::Protocol;
use crate::session::Context;

/// The different reads of one key that are kept, such as those of a hash's fields.
const ANSWERS_PER_KEY: usize = 16;
/// One key may take this part of the cache.
const KEY_SHARE: usize = 8;
/// For the nodes, tables and allocations that go with a key, and with an answer.
const KEY_BYTES: usize = 160;
const ANSWER_BYTES: usize = 160;
const CHANGE_BUCKETS: usize = 1024;
/// Of a binary memcached header: the client's own number for a request, which its reply repeats.
const OPAQUE: Range<usize> = 12..16;

pub struct NearCache {
    entries: LruCache<Box<[u8]>, Vec<Answer>, RandomState>,
    most_bytes: usize,
    charge: Charge,
    staleness: Duration,
    /// By shard.
    usable_until: Vec<Option<Instant>>,
    /// Counts invalidations.
    serial: u64,
    /// The serial of the last, by a hash of its key. A reply that was asked for before it is not kept.
    changed_at: Box<[u64; CHANGE_BUCKETS]>,
    cleared_at: u64,
    hasher: RandomState,
}

struct Answer {
    /// What decides a reply, apart from the request.
    dialect: [u8; 2],
    words: Vec<u8>,
    reply: Bytes,
}

/// The moment before some reads were sent.
#[derive(Clone, Copy)]
pub struct Asked {
    serial: u64,
    at: Instant,
}

impl Answer {
    fn is_to(&self, context: Context, args: &Args) -> bool {
        self.dialect == super::header::dialect(context)
            && packed::entries(&self.words).eq(words(context, args))
    }

    fn reply_to(&self, context: Context, args: &Args) -> Bytes {
        if context.protocol != Protocol::Binary {
            return self.reply.clone();
        }
        [&self.reply[..OPAQUE.start], &args.at(0)[OPAQUE], &self.reply[OPAQUE.end..]]
            .concat()
            .into()
    }
}

impl NearCache {
    pub fn new(node: &Node) -> Option<Self> {
        let (bytes, staleness) = node.settings.upstream.as_ref()?.near_cache?;
        Some(Self {
            entries: LruCache::unbounded_with_hasher(RandomState::default()),
            most_bytes: bytes / node.workers.len(),
            charge: node.store.budget().charge(0),
            staleness,
            usable_until: Vec::new(),
            serial: 0,
            changed_at: Box::new([0; CHANGE_BUCKETS]),
            cleared_at: 0,
            hasher: RandomState::default(),
        })
    }

    pub fn get(
        &mut self,
        shard: ShardId,
        context: Context,
        args: &Args,
        now: Instant,
    ) -> Option<Bytes> {
        self.usable_until.get(shard.index())?.filter(|&until| now < until)?;
        let answers = self.entries.get(args.at(1))?;
        answers
            .iter()
            .find(|answer| answer.is_to(context, args))
            .map(|answer| answer.reply_to(context, args))
    }

    pub fn ask(&self) -> Asked {
        Asked { serial: self.serial, at: Instant::now() }
    }

    /// The shard's primary has given the reply, under its lease, and tracks the key.
    pub fn put(
        &mut self,
        shard: ShardId,
        asked: Asked,
        context: Context,
        args: &Args,
        reply: &[u8],
    ) {
        if self.cleared_at > asked.serial {
            return;
        }
        if self.usable_until.len() <= shard.index() {
            self.usable_until.resize(shard.index() + 1, None);
        }
        let until = &mut self.usable_until[shard.index()];
        *until = (*until).max(Some(asked.at + self.staleness));

        let (key, most) = (args.at(1), self.most_bytes / KEY_SHARE);
        if *self.changed_at(key) > asked.serial || reply.len() + args.raw().len() > most {
            return;
        }
        let (key, mut answers) =
            self.remove(key).unwrap_or_else(|| (key.into(), Vec::with_capacity(1)));
        if !answers.iter().any(|answer| answer.is_to(context, args)) {
            let (mut asked, dialect) = (Vec::new(), super::header::dialect(context));
            words(context, args).for_each(|word| packed::push(&mut asked, &[word]));
            asked.shrink_to_fit();
            answers.push(Answer { dialect, words: asked, reply: Bytes::copy_from_slice(reply) });
        }
        while answers.len() > 1 && (answers.len() > ANSWERS_PER_KEY || size(&key, &answers) > most)
        {
            answers.remove(0);
        }
        let mut bytes = self.charge.bytes() + size(&key, &answers);
        self.entries.put(key, answers);
        while bytes > self.most_bytes
            && let Some((key, answers)) = self.entries.pop_lru()
        {
            bytes -= size(&key, &answers);
        }
        self.charge.set(bytes);
    }

    /// With `None`, every key.
    pub fn invalidate(&mut self, key: Option<&[u8]>) {
        self.serial += 1;
        let Some(key) = key else {
            self.entries.clear();
            self.usable_until.clear();
            self.cleared_at = self.serial;
            return self.charge.set(0);
        };
        *self.changed_at(key) = self.serial;
        self.remove(key);
    }

    fn changed_at(&mut self, key: &[u8]) -> &mut u64 {
        &mut self.changed_at[self.hasher.hash_one(key) as usize % CHANGE_BUCKETS]
    }

    fn remove(&mut self, key: &[u8]) -> Option<(Box<[u8]>, Vec<Answer>)> {
        let (key, answers) = self.entries.pop_entry(key)?;
        self.charge.set(self.charge.bytes() - size(&key, &answers));
        Some((key, answers))
    }
}

fn words<'a>(context: Context, args: &Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    let name =
        if context.protocol == Protocol::Binary { &args.at(0)[..OPAQUE.start] } else { args.at(0) };
    std::iter::once(name).chain(args.from(1))
}

fn size(key: &[u8], answers: &[Answer]) -> usize {
    let each = answers.iter().map(|it| ANSWER_BYTES + it.words.len() + it.reply.len());
    KEY_BYTES + key.len() + each.sum::<usize>()
}
