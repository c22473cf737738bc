//! What a command is given.

use ringcache_protocol::resp::Reply;
use ringcache_store::{Access, Item, Key, Kind, Lookahead, MAX_KEY_BYTES, Millis};

use super::{Error, Executor, Wait, reply_too_large};
use crate::batch::Args;
use crate::execute::Stop;
use crate::limits::Limits;
use crate::outlet::Outlet;
use crate::routes::Routes;
use crate::session::Session;
use crate::transaction::Atomic;
use crate::worker::Worker;

pub struct Call<'a> {
    pub args: &'a Args<'a>,
    /// They stay locked throughout.
    pub keys: &'a [Key<'a>],
    pub reply: Reply<'a>,
    pub store: &'a mut Access<'static>,
    pub session: &'a mut Session,
    pub worker: &'static Worker,
    pub routes: &'a Routes,
    pub atomic: Option<&'a mut Atomic>,
    pub outlet: Option<&'a Outlet<'a>>,
    /// What was reserved after an earlier run of this call returned [`Error::NeedRoom`].
    pub room_bytes: usize,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn key(&self) -> Key<'a> {
        self.keys[0]
    }

    #[inline]
    pub fn limits(&self) -> &'static Limits {
        &self.worker.node.limits
    }

    /// A key that is given such an expiry is deleted instead.
    #[inline]
    pub fn has_passed(&self, expiry: Option<Millis>) -> bool {
        expiry.is_some_and(|expiry| expiry <= self.store.now())
    }

    /// For running other commands, with the output that they add to.
    pub fn executor(&mut self) -> (Executor<'_>, &mut Vec<u8>) {
        let Self { worker, routes, session, store, atomic, reply, .. } = self;
        (
            Executor {
                worker,
                routes,
                session,
                store,
                atomic: atomic.as_deref_mut(),
                outlet: None,
            },
            reply.out,
        )
    }

    /// Counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub fn read(&mut self, key: Key, kind: Kind) -> Result<Option<Item<'_>>, Error> {
        self.read_into_reply(key, kind).map(|(item, _)| item)
    }

    /// The same, for a caller that writes the reply while it has the item.
    #[inline(always)]
    pub fn read_into_reply(
        &mut self,
        key: Key,
        kind: Kind,
    ) -> Result<(Option<Item<'_>>, &mut Reply<'a>), Error> {
        // The first run has counted the hit.
        let item = self.store.read(key, self.room_bytes == 0);
        Ok((of_kind(item, kind)?, &mut self.reply))
    }

    #[inline]
    pub fn peek(&mut self, key: Key, kind: Kind) -> Result<Option<Item<'_>>, Error> {
        of_kind(self.store.peek(key), kind)
    }

    #[inline(always)]
    pub fn put(&mut self, key: Key, value: &[u8], expiry: Option<Millis>) -> Result<(), Error> {
        self.put_item(key, Item::string(value, expiry))
    }

    #[inline(always)]
    pub fn put_item(&mut self, key: Key, item: Item) -> Result<(), Error> {
        check_key(key)?;
        Ok(self.store.put(key, item)?)
    }

    /// Says whether the key existed, and tells those who listen for that.
    #[inline]
    pub fn delete(&mut self, key: Key) -> bool {
        let existed = self.store.delete(key);
        if existed && self.worker.node.hub.wants_events() {
            for (channel, message) in crate::pubsub::events("del", key.name()) {
                self.publish(crate::pubsub::Topic::Event, &channel, &message);
            }
        }
        existed
    }

    /// Visits the command's keys in order.
    #[inline]
    pub fn for_each_key(
        &mut self,
        mut visit: impl FnMut(&mut Self, Key<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut lookahead = Lookahead::default();
        for keys in self.keys.chunks(Lookahead::KEYS) {
            lookahead.start_with(self.store, keys);
            for &key in keys {
                visit(self, key.guessing(lookahead.step()))?;
            }
        }
        Ok(())
    }

    /// Replies with the key's string, or null, and says whether it exists.
    #[inline(always)]
    pub fn reply_with_value(&mut self, key: Key) -> Result<bool, Error> {
        let len = self.reply_if_shorter(key, self.room())?;
        self.need_for_reply(len.unwrap_or(0))?;
        Ok(len.is_some())
    }

    /// Like `reply_with_value`, but skips a value above `room`. Gives its length.
    #[inline(always)]
    pub fn reply_if_shorter(&mut self, key: Key, room: usize) -> Result<Option<usize>, Error> {
        let (item, reply) = self.read_into_reply(key, Kind::String)?;
        let value = item.map(|item| item.value);
        if value.is_none_or(|value| value.len() <= room) {
            reply.optional(value);
        }
        Ok(value.map(<[u8]>::len))
    }

    /// What the command may allocate, beyond what its own request takes to store.
    #[inline]
    pub fn room(&self) -> usize {
        self.room_bytes.max(Access::UNRESERVED_BYTES)
    }

    #[inline]
    pub fn need_room(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.room() { Ok(()) } else { Err(Error::NeedRoom(bytes)) }
    }

    /// Fails unless there is room for a reply of this size.
    #[inline]
    pub fn need_for_reply(&self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.room() { Ok(()) } else { Err(self.lack_of_room(bytes)) }
    }

    #[cold]
    fn lack_of_room(&self, bytes: usize) -> Error {
        let (limits, buffers) = (self.limits(), &self.worker.node.buffers);
        let growth = (self.reply.out.len() + bytes).saturating_sub(self.reply.out.capacity());
        if bytes > limits.reply_bytes {
            reply_too_large(limits).into()
        } else if growth > 0 && buffers.used() + growth > buffers.limit() {
            Error::Stop(Stop::Wait(Wait::ForBuffers))
        } else {
            // With a margin, or a reply that differs from run to run could start over and over.
            Error::NeedRoom((bytes + bytes / 16).min(limits.reply_bytes))
        }
    }
}

#[inline(always)]
fn of_kind(item: Option<Item>, kind: Kind) -> Result<Option<Item>, Error> {
    match item {
        Some(item) if item.kind() != kind => Err(Error::WRONG_TYPE),
        _ => Ok(item),
    }
}

#[inline]
pub fn check_key(key: Key) -> Result<(), Error> {
    if key.bytes().len() <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(format!("ERR a key may have {MAX_KEY_BYTES} bytes").into())
}
