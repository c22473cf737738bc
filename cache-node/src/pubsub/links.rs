//! The links on which subscriptions go one way and messages the other.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use ringcache_control::{BootId, Member};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::Topic;
use crate::buffer::Buffer;
use crate::limits::{CHANNEL_BYTES, PATTERN_BYTES};
use crate::mailbox::Mailbox;
use crate::node::Node;
use crate::peer::{self, Purpose, Stream, frame};
use crate::routes::Routes;

const RECONNECT_AFTER: Duration = Duration::from_millis(100);
/// A node that has lost its role may serve its clients for some seconds more.
const LINGER: Duration = Duration::from_secs(10);

/// `kind and topic 1 │ number 4 │ bytes`
pub enum Frame<'a> {
    Listen {
        topic: Topic,
        name: &'a [u8],
        count: u32,
    },
    /// Answers each `Listen`.
    Confirm,
    Message {
        topic: Topic,
        channel: &'a [u8],
        message: &'a [u8],
    },
}

impl<'a> Frame<'a> {
    pub fn leave_in(&self, mailbox: &Mailbox) {
        let (first, number, bytes) = match *self {
            Self::Listen { topic, name, count } => (topic as u8, count, [name, &[]]),
            Self::Confirm => (0x10, 0, [&[][..]; 2]),
            Self::Message { topic, channel, message } => {
                (0x20 | topic as u8, channel.len() as u32, [channel, message])
            }
        };
        let len = 5 + bytes[0].len() + bytes[1].len();
        let parts =
            [&(len as u32).to_le_bytes()[..], &[first], &number.to_le_bytes(), bytes[0], bytes[1]];
        mailbox.leave(len, |out| parts.iter().for_each(|part| out.extend_from_slice(part)));
    }

    fn read(frame: &'a [u8]) -> Option<Self> {
        let (&[first, number @ ..], bytes) = frame.split_first_chunk::<5>()?;
        let number = u32::from_le_bytes(number);
        let topic =
            [Topic::Channel, Topic::Pattern, Topic::Shard, Topic::Event][usize::from(first & 3)];
        let most_bytes = if topic == Topic::Pattern { PATTERN_BYTES } else { CHANNEL_BYTES };
        match first >> 4 {
            0 if topic != Topic::Event && bytes.len() <= most_bytes => {
                Some(Self::Listen { topic, name: bytes, count: number })
            }
            1 => Some(Self::Confirm),
            2 => bytes.split_at_checked(number as usize).map(|(channel, message)| Self::Message {
                topic,
                channel,
                message,
            }),
            _ => None,
        }
    }
}

pub fn others<'r>(node: &Node, routes: &'r Routes) -> impl Iterator<Item = &'r Member> {
    let members = routes.topology().into_iter().flat_map(|topology| topology.members());
    members.filter(|member| member.name != node.settings.name)
}

/// From the first subscription on.
pub async fn keep_links(node: &'static Node) {
    node.hub.wanted.notified().await;
    let (mut links, mut updates) =
        (BTreeMap::<BootId, JoinHandle<()>>::new(), node.routes.subscribe());
    loop {
        links.retain(|_, task| !task.is_finished());
        for member in others(node, &updates.borrow_and_update()) {
            links.entry(member.boot).or_insert_with(|| spawn_local(follow(node, member.clone())));
        }
        let _ = timeout(RECONNECT_AFTER, updates.changed()).await;
    }
}

async fn follow(node: &'static Node, member: Member) {
    let Ok((stream, _)) = peer::connect(node, &member, Purpose::Subscribe).await else { return };
    let mailbox = node.hub.open_uplink(member.boot);
    let _ = exchange(node, stream, Some(member.boot), &mailbox, |frame| match frame {
        Frame::Message { topic, channel, message } => {
            let mut reservation = node.store.access(node.store_time());
            let _ = reservation
                .make_room(node.hub.cost(message.len(), node.hub.audience(topic, channel)));
            node.hub.deliver(topic, channel, message, false);
        }
        _ => node.hub.confirm(member.boot),
    })
    .await;
    node.hub.close_uplink(member.boot);
}

/// A sidecar is in no topology, so its link is from `None`.
pub async fn serve_link(
    node: &'static Node,
    stream: impl Stream,
    from: Option<BootId>,
) -> io::Result<()> {
    let mailbox = node.hub.mailbox(None);
    let result = exchange(node, stream, from, &mailbox, |frame| {
        if let Frame::Listen { topic, name, count } = frame {
            // Another node has counted its own clients' subscriptions against the same limit.
            if from.is_none() && count > 0 && node.are_buffers_overrun() {
                return mailbox.close();
            }
            node.hub.listen(topic, name, &mailbox, count);
            let _ = node.store.fit_budget(node.store_time());
            Frame::Confirm.leave_in(&mailbox);
        }
    })
    .await;
    node.hub.forget(&mailbox);
    result
}

async fn exchange(
    node: &'static Node,
    mut stream: impl Stream,
    peer: Option<BootId>,
    mailbox: &Mailbox,
    mut handle: impl FnMut(Frame),
) -> io::Result<()> {
    let (mut input, mut output) = (Buffer::with_capacity(node, 0), Buffer::with_capacity(node, 0));
    let traffic = poll_fn(|cx| {
        loop {
            while frame::take(&mut input, |frame| Frame::read(frame).map(&mut handle)).is_some() {}
            mailbox.check(cx)?;
            if output.is_empty() {
                output.relax();
                output.append(|out| mailbox.take(out))?;
            }
            let is_drained = output.poll_drain(cx, &mut stream)?.is_ready();
            let has_read =
                frame::poll_fill(cx, &mut stream, &mut input, 2 * node.limits.mailbox_bytes)?
                    .is_ready();
            if !(has_read || is_drained && mailbox.poll_ready(cx).is_ready()) {
                return Poll::Pending;
            }
        }
    });
    let departure = async {
        let has_left = |routes: &Routes| {
            peer.is_some_and(|peer| others(node, routes).all(|member| member.boot != peer))
        };
        loop {
            let _ = node.routes.subscribe().wait_for(has_left).await;
            sleep(LINGER).await;
            if has_left(&node.routes.borrow()) {
                break;
            }
        }
    };
    tokio::select! {
        result = traffic => result,
        () = departure => Ok(()),
    }
}
