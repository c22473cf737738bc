//! The commands, and what a connection has subscribed to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Hub, Topic, links};
use crate::commands::{Call, Command, Error, Wait, describe, glob, keyword, pattern};
use crate::execute::Stop;
use crate::limits::CHANNEL_BYTES;
use crate::mailbox::Mailbox;
use crate::session::Session;
use crate::worker::Worker;

/// A node that takes longer to confirm a subscription has failed.
const CONFIRMATION: Duration = Duration::from_secs(1);
const PREFIXES: [&str; 3] = ["", "p", "s"];

pub struct Subscriptions {
    hub: &'static Hub,
    pub mailbox: Arc<Mailbox>,
    /// By [`Topic`].
    names: [BTreeSet<Box<[u8]>>; 3],
    is_changed: bool,
}

impl Subscriptions {
    pub fn counts(&self) -> [usize; 3] {
        self.names.each_ref().map(BTreeSet::len)
    }
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        for (topic, names) in
            [Topic::Channel, Topic::Pattern, Topic::Shard].into_iter().zip(&self.names)
        {
            names.iter().for_each(|name| self.hub.listen(topic, name, &self.mailbox, 0));
        }
    }
}

pub fn admit(session: &Session, command: &'static Command) -> Result<&'static Command, Error> {
    let name = command.name;
    if !session.is_only_listening()
        || name.ends_with("subscribe")
        || matches!(name, "ping" | "quit" | "reset")
    {
        return Ok(command);
    }
    Err(format!("ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context").into())
}

pub fn subscribe(call: &mut Call, topic: Topic) -> Result<(), Error> {
    for name in call.args.from(1) {
        if topic == Topic::Pattern {
            pattern(name)?;
        } else if name.len() > CHANNEL_BYTES {
            return Err(format!("ERR a channel's name may have {CHANNEL_BYTES} bytes").into());
        }
    }
    if call.worker.node.buffers.is_exceeded() {
        return Err(Error::Stop(Stop::Wait(Wait::ForBuffers)));
    }
    call.need_for_reply(3 * call.args.raw().len() + call.args.len() * 512)?;
    call.args.from(1).for_each(|name| change(call, topic, Some(name), true));
    Ok(())
}

pub fn unsubscribe(call: &mut Call, topic: Topic) -> Result<(), Error> {
    let all = call.session.subscriptions.iter().flat_map(|it| &it.names[topic as usize]);
    let all: Vec<_> = all.filter(|_| call.args.len() == 1).cloned().collect();
    if call.args.len() == 1 && all.is_empty() {
        change(call, topic, None, false);
    }
    call.args
        .from(1)
        .chain(all.iter().map(|name| &name[..]))
        .for_each(|name| change(call, topic, Some(name), false));
    Ok(())
}

fn change(call: &mut Call, topic: Topic, name: Option<&[u8]>, is_wanted: bool) {
    let (hub, version) = (&call.worker.node.hub, call.reply.version);
    let subscriptions = call.session.subscriptions.get_or_insert_with(|| {
        Box::new(Subscriptions {
            hub,
            mailbox: hub.mailbox(Some(version)),
            names: Default::default(),
            is_changed: false,
        })
    });
    let names = &mut subscriptions.names[topic as usize];
    if let Some(name) =
        name.filter(|&name| if is_wanted { names.insert(name.into()) } else { names.remove(name) })
    {
        hub.listen(topic, name, &subscriptions.mailbox, is_wanted.into());
        subscriptions.is_changed = true;
    }
    // What came for it goes before the word that no more will. An overflow shows when it next waits.
    if !is_wanted && call.atomic.is_none() && !call.session.runs_in_place {
        let _ = subscriptions.mailbox.take(call.reply.out);
    }
    let [channels, patterns, shard_channels] = subscriptions.counts();
    call.reply.push(3);
    call.reply.bulk(
        [PREFIXES[topic as usize], if is_wanted { "" } else { "un" }, "subscribe"]
            .concat()
            .as_bytes(),
    );
    call.reply.optional(name);
    call.reply
        .integer(if topic == Topic::Shard { shard_channels } else { channels + patterns } as i64);
    describe(call.session);
}

/// Holds the replies back until every node knows of the change, so that none misses a message.
pub async fn settle(worker: &Worker, session: &mut Session) {
    let (node, began) = (worker.node, Instant::now());
    let is_changed =
        session.subscriptions.as_mut().is_some_and(|it| std::mem::take(&mut it.is_changed));
    let is_known =
        || links::others(node, &worker.routes()).all(|member| node.hub.is_known_to(member.boot));
    while is_changed && !is_known() && began.elapsed() < CONFIRMATION {
        worker.pause(began.elapsed()).await;
    }
    session.subscriptions.take_if(|it| it.counts() == [0; 3]);
}

pub fn publish(call: &mut Call, topic: Topic) -> Result<(), Error> {
    let (hub, channel, message) = (&call.worker.node.hub, call.args.at(1), call.args.at(2));
    let audience = hub.audience(topic, channel);
    if audience > 0 {
        let cost = hub.cost(channel.len() + message.len(), audience);
        if call.room_bytes == 0 && (cost > call.room() || call.store.store().budget().is_exceeded())
        {
            return Err(Error::NeedRoom(cost));
        }
        call.publish(topic, channel, message);
    }
    call.reply.integer(audience.into());
    Ok(())
}

impl Call<'_> {
    pub fn publish(&mut self, topic: Topic, channel: &[u8], message: &[u8]) {
        match &mut self.atomic {
            Some(atomic) => atomic.hold_message(topic, channel, message),
            None => _ = self.worker.node.hub.publish(topic, channel, message),
        }
    }
}

/// `PUBSUB`, about the whole cluster.
pub fn inspect(call: &mut Call) -> Result<(), Error> {
    let (hub, word) = (&call.worker.node.hub, keyword(call.args.at(1)));
    let (topic, question) =
        word.strip_prefix(b"shard").map_or((Topic::Channel, &word[..]), |it| (Topic::Shard, it));
    match (question, call.args.len()) {
        (b"channels", 2 | 3) => {
            let (wanted, mut names) = (pattern(call.args.get(2).unwrap_or(b"*"))?, Vec::new());
            hub.for_each_name(topic, |name| {
                names.extend(glob::matches(wanted, name).then(|| name.to_vec()))
            });
            call.need_for_reply(names.iter().map(|name| name.len() + 16).sum())?;
            call.reply.array(names.len());
            names.iter().for_each(|name| call.reply.bulk(name));
        }
        (b"numsub", words) => {
            call.need_for_reply(2 * call.args.raw().len())?;
            call.reply.array(2 * (words - 2));
            for name in call.args.from(2) {
                call.reply.bulk(name);
                call.reply.integer(hub.listeners(topic, name).into());
            }
        }
        (b"numpat", 2) if topic == Topic::Channel => {
            let mut count = 0;
            hub.for_each_name(Topic::Pattern, |_| count += 1);
            call.reply.integer(count);
        }
        _ => return Err(Error::subcommand("PUBSUB", call.args.at(1))),
    }
    Ok(())
}
