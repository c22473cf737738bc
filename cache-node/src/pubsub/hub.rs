//! Who listens to what, on this node and on the others.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use ringcache_control::BootId;
use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::{Budget, Charge};
use tokio::sync::Notify;

use super::links::Frame;
use crate::commands::glob;
use crate::limits::Limits;
use crate::mailbox::Mailbox;

/// Only subscriptions that begin so hear of keys, so that a pattern such as `*` is not flooded.
const EVENT_PREFIX: &[u8] = b"__key";
const SUBSCRIPTION_BYTES: usize = 384;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
    /// Only to publish on: a channel that tells of a key.
    Event,
}

pub struct Hub {
    buffers: Arc<Budget>,
    mailbox_bytes: usize,
    state: Mutex<State>,
    event_topics: AtomicUsize,
    /// A client has subscribed, so this node needs its links.
    pub(super) wanted: Notify,
}

struct State {
    /// By [`Topic`].
    topics: [HashMap<Box<[u8]>, Listeners>; 3],
    uplinks: BTreeMap<BootId, Uplink>,
    charge: Charge,
}

/// By their mailboxes' addresses, each with how many clients it stands for.
#[derive(Default)]
struct Listeners {
    all: BTreeMap<usize, (Arc<Mailbox>, u32)>,
    local: u32,
}

/// To a node that is told what this one's clients want.
struct Uplink {
    mailbox: Arc<Mailbox>,
    sent: u64,
    confirmed: u64,
}

impl Hub {
    pub fn new(buffers: &Arc<Budget>, limits: &Limits) -> Self {
        let state = State {
            topics: Default::default(),
            uplinks: BTreeMap::new(),
            charge: buffers.charge(0),
        };
        Self {
            buffers: buffers.clone(),
            mailbox_bytes: limits.mailbox_bytes,
            state: Mutex::new(state),
            event_topics: AtomicUsize::new(0),
            wanted: Notify::new(),
        }
    }

    pub(super) fn mailbox(&self, version: Option<Version>) -> Arc<Mailbox> {
        Mailbox::new(version, &self.buffers, self.mailbox_bytes)
    }

    #[inline]
    pub fn wants_events(&self) -> bool {
        self.event_topics.load(Relaxed) > 0
    }

    /// Says for how many clients the mailbox listens there.
    pub(super) fn listen(&self, topic: Topic, name: &[u8], mailbox: &Arc<Mailbox>, count: u32) {
        let State { topics, uplinks, charge } = &mut *self.state.lock();
        let topics = &mut topics[topic as usize];
        let (id, listeners) = (Arc::as_ptr(mailbox).addr(), topics.entry(name.into()).or_default());
        let before = listeners.all.len();
        let old = if count > 0 {
            listeners.all.insert(id, (mailbox.clone(), count))
        } else {
            listeners.all.remove(&id)
        };
        let bytes = 2 * name.len() + SUBSCRIPTION_BYTES;
        charge.set(charge.bytes() + listeners.all.len() * bytes - before * bytes);
        if name.starts_with(EVENT_PREFIX) {
            self.event_topics.fetch_add(listeners.all.len().wrapping_sub(before), Relaxed);
        }
        if mailbox.version.is_some() {
            listeners.local = listeners.local + count - old.map_or(0, |(_, count)| count);
            uplinks.values_mut().for_each(|link| link.tell(topic, name, listeners.local));
            self.wanted.notify_one();
        }
        if listeners.all.is_empty() {
            topics.remove(name);
        }
    }

    /// Gives the number of clients that will get it.
    pub fn publish(&self, topic: Topic, channel: &[u8], message: &[u8]) -> u32 {
        self.deliver(topic, channel, message, true)
    }

    pub(super) fn deliver(
        &self,
        topic: Topic,
        channel: &[u8],
        message: &[u8],
        to_nodes: bool,
    ) -> u32 {
        let (len, mut told) = (channel.len() + message.len(), Vec::new());
        self.for_each_listener(topic, channel, |pattern, mailbox| match mailbox.version {
            Some(version) => mailbox.leave(len, |out| {
                let mut reply = Reply { out, version };
                reply.push(3 + usize::from(pattern.is_some()));
                reply.bulk(match (pattern, topic) {
                    (Some(_), _) => b"pmessage",
                    (None, Topic::Shard) => b"smessage",
                    (None, _) => b"message",
                });
                pattern.into_iter().chain([channel, message]).for_each(|part| reply.bulk(part));
            }),
            None if to_nodes && !told.contains(&Arc::as_ptr(mailbox)) => {
                told.push(Arc::as_ptr(mailbox));
                Frame::Message { topic, channel, message }.leave_in(mailbox);
            }
            None => {}
        })
    }

    pub fn audience(&self, topic: Topic, channel: &[u8]) -> u32 {
        self.for_each_listener(topic, channel, |_, _| {})
    }

    /// The most that publishing so many bytes to so many clients can take.
    pub fn cost(&self, bytes: usize, audience: u32) -> usize {
        (bytes * audience as usize).min(self.buffers.limit().saturating_sub(self.buffers.used()))
    }

    fn for_each_listener(
        &self,
        topic: Topic,
        channel: &[u8],
        mut visit: impl FnMut(Option<&[u8]>, &Arc<Mailbox>),
    ) -> u32 {
        let [channels, patterns, shard_channels] = &self.state.lock().topics;
        let exact = if topic == Topic::Shard { shard_channels } else { channels }.get(channel);
        let matching = patterns.iter().filter(|(pattern, _)| match topic {
            Topic::Shard => false,
            Topic::Event if !pattern.starts_with(EVENT_PREFIX) => false,
            _ => glob::matches(pattern, channel),
        });
        let all = exact
            .map(|it| (None, it))
            .into_iter()
            .chain(matching.map(|(name, it)| (Some(&name[..]), it)));
        let each = all
            .flat_map(|(pattern, listeners)| listeners.all.values().map(move |it| (pattern, it)));
        each.inspect(|(pattern, (mailbox, _))| visit(*pattern, mailbox))
            .fold(0, |total, (_, listener)| add_clients(total, listener))
    }

    /// Each name that has listeners anywhere in the cluster.
    pub(super) fn for_each_name(&self, topic: Topic, visit: impl FnMut(&[u8])) {
        self.state.lock().topics[topic as usize].keys().map(|name| &name[..]).for_each(visit);
    }

    pub(super) fn listeners(&self, topic: Topic, name: &[u8]) -> u32 {
        let state = self.state.lock();
        state.topics[topic as usize].get(name).map_or(0, |it| it.all.values().fold(0, add_clients))
    }

    /// Another node's link has ended.
    pub(super) fn forget(&self, mailbox: &Arc<Mailbox>) {
        for topic in [Topic::Channel, Topic::Pattern, Topic::Shard] {
            let state = self.state.lock();
            let its = state.topics[topic as usize]
                .iter()
                .filter(|(_, it)| it.all.contains_key(&Arc::as_ptr(mailbox).addr()));
            let names: Vec<_> = its.map(|(name, _)| name.clone()).collect();
            drop(state);
            names.iter().for_each(|name| self.listen(topic, name, mailbox, 0));
        }
    }

    /// The mailbox gets all that this node's clients want, and each change from then on.
    pub(super) fn open_uplink(&self, to: BootId) -> Arc<Mailbox> {
        let (state, mailbox) = (&mut *self.state.lock(), self.mailbox(None));
        let mut link = Uplink { mailbox: mailbox.clone(), sent: 0, confirmed: 0 };
        for (topic, names) in
            [Topic::Channel, Topic::Pattern, Topic::Shard].into_iter().zip(&state.topics)
        {
            names
                .iter()
                .filter(|(_, it)| it.local > 0)
                .for_each(|(name, it)| link.tell(topic, name, it.local));
        }
        state.uplinks.insert(to, link);
        mailbox
    }

    pub(super) fn confirm(&self, by: BootId) {
        self.state.lock().uplinks.entry(by).and_modify(|link| link.confirmed += 1);
    }

    pub(super) fn close_uplink(&self, to: BootId) {
        self.state.lock().uplinks.remove(&to);
    }

    /// That node knows all that this one's clients want.
    pub(super) fn is_known_to(&self, node: BootId) -> bool {
        self.state.lock().uplinks.get(&node).is_some_and(|link| link.confirmed == link.sent)
    }
}

/// A link may claim any number.
fn add_clients(total: u32, (_, count): &(Arc<Mailbox>, u32)) -> u32 {
    total.saturating_add(*count)
}

impl Uplink {
    fn tell(&mut self, topic: Topic, name: &[u8], count: u32) {
        self.sent += 1;
        Frame::Listen { topic, name, count }.leave_in(&self.mailbox);
    }
}
