//! Tells those who keep copies of keys that these are out of date.
//!
//! ```text
//! the owner's store ─▶ a client's mailbox, on the same node
//!                   └▶ a link's mailbox ─▶ the forwarder ─▶ a client's mailbox, or its near cache
//! ```
//!
//! A request carries its reader's id to the key's owner, so a forwarder keeps no list of keys. When
//! something may have been missed, a reader is told that all its copies are out of date.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use ringcache_protocol::resp::{Reply, Version};

use crate::buffer::Buffer;
use crate::forward::Lane;
use crate::mailbox::Mailbox;
use crate::node::Node;
use crate::worker::Worker;

/// The reader of a request whose reply is not kept.
pub const NOBODY: u64 = 0;
/// Only a notice is for this reader.
pub const EVERYBODY: u64 = u64::MAX - 1;
pub const NEAR_CACHE: u64 = u64::MAX;
/// The link of a request that has come over none.
pub const HERE: u64 = 0;

/// No reply is this long, so a frame that begins so holds a notice: `reader 8 │ has a key 1 │ key`.
const NOTICE: [u8; 4] = [u8::MAX; 4];

#[derive(Default)]
pub struct Trackers {
    all: Mutex<HashMap<u64, Entry>>,
    last_id: AtomicU64,
}

struct Entry {
    mailbox: Arc<Mailbox>,
    /// Its reads may go to other nodes.
    is_reader: bool,
}

/// A client's connection or a forwarder's link, for as long as it is to be told.
pub struct Tracker {
    node: &'static Node,
    pub id: u64,
    pub mailbox: Arc<Mailbox>,
}

pub fn start(node: &'static Node) {
    node.store.set_invalidation_listener(|[link, reader], key| match link {
        HERE => node.trackers.tell(reader, EVERYBODY, key),
        link => node.trackers.tell(link, reader, key),
    });
}

/// Acts on a frame from an owner, and says whether it was a notice.
#[inline]
pub fn take_notice(worker: &Worker, frame: &[u8]) -> bool {
    let Some((reader, [has_key, key @ ..])) =
        frame.strip_prefix(&NOTICE).and_then(<[u8]>::split_first_chunk)
    else {
        return false;
    };
    pass_on(worker, u64::from_le_bytes(*reader), (*has_key != 0).then_some(key));
    true
}

pub fn pass_on(worker: &Worker, reader: u64, key: Option<&[u8]>) {
    if let (EVERYBODY | NEAR_CACHE, Some(near)) = (reader, &worker.near) {
        near.borrow_mut().invalidate(key);
    }
    worker.node.trackers.tell(reader, EVERYBODY, key);
}

fn write_notice(out: &mut Vec<u8>, reader: u64, key: Option<&[u8]>) {
    let parts =
        [&NOTICE, &reader.to_le_bytes()[..], &[key.is_some().into()], key.unwrap_or_default()];
    out.extend((parts.map(<[u8]>::len).iter().sum::<usize>() as u32).to_le_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

impl Trackers {
    /// `beyond` is the reader at the other end, if the tracker is a link's.
    fn tell(&self, tracker: u64, beyond: u64, key: Option<&[u8]>) {
        let tell = |Entry { mailbox, .. }: &Entry| {
            mailbox.leave(key.map_or(0, <[u8]>::len), |out| {
                let Some(version) = mailbox.version else { return write_notice(out, beyond, key) };
                let mut reply = Reply { out, version };
                reply.push(2);
                reply.bulk(b"invalidate");
                key.inspect(|_| reply.array(1));
                reply.optional(key);
            });
        };
        let all = self.all.lock();
        match tracker {
            EVERYBODY => all.values().filter(|it| it.is_reader).for_each(tell),
            tracker => all.get(&tracker).into_iter().for_each(tell),
        }
    }
}

impl Tracker {
    pub fn of_client(node: &'static Node) -> Self {
        Self::new(node, Some(Version::Resp3), true)
    }

    pub fn of_link(node: &'static Node, lane: Lane) -> Self {
        Self::new(node, None, lane == Lane::Jobs)
    }

    fn new(node: &'static Node, version: Option<Version>, is_reader: bool) -> Self {
        let mailbox = Mailbox::new(version, &node.buffers, node.limits.mailbox_bytes);
        let id = node.trackers.last_id.fetch_add(1, Relaxed) + 1;
        node.trackers.all.lock().insert(id, Entry { mailbox: mailbox.clone(), is_reader });
        Self { node, id, mailbox }
    }

    /// They go before the link's answers. So a forwarder that has an answer has heard of every
    /// change before it, the client's own writes included.
    pub fn put_notices_first(&self, output: &mut Buffer) {
        let answers = output.len();
        output.append(|out| {
            if self.mailbox.take(out).is_err() {
                self.mailbox.reopen();
                write_notice(out, EVERYBODY, None);
            }
        });
        output.pending_mut().rotate_left(answers);
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.node.trackers.all.lock().remove(&self.id);
    }
}
