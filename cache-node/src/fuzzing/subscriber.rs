//! Frames on the link by which a sidecar subscribes.

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, duplex, join, sink};
use tokio::task::coop::unconstrained;

use super::pipe::{Pipe, framed};
use super::{Choices, rig};
use crate::pubsub::{self, Topic};

const NAMES: [&[u8]; 4] = [b"a", b"*", b"__keyspace@0__:*", b"[a-"];
const TOPICS: [Topic; 3] = [Topic::Channel, Topic::Shard, Topic::Event];

pub fn check(mut choices: Choices, step: usize) {
    let mut input = Vec::new();
    while choices.has_more() {
        let (kind, count) = (choices.byte() & 0x33, (choices.number() as u32).to_le_bytes());
        input.extend(match choices.byte() % 16 {
            0..12 => framed(&[&[kind][..], &count, choices.pick(&NAMES)].concat()),
            12..15 => framed(&[&[kind][..], &count, &choices.bytes(31)].concat()),
            _ => choices.bytes(31),
        });
    }
    assert_eq!(audiences(input.clone(), step), audiences(input, usize::MAX));
}

/// Of messages on the channel `a`, after `input`. The link must leave nothing behind.
pub fn audiences(input: Vec<u8>, step: usize) -> [u32; 3] {
    rig::on_primary(async move |worker| {
        let (hub, (far_end, silence)) = (&worker.node.hub, duplex(1));
        let stream = join(Pipe::new(&input, step).chain(silence), sink());
        let mut link = Box::pin(unconstrained(pubsub::serve_link(worker.node, stream, None)));
        let is_open = (&mut link).now_or_never().is_none();
        let audiences = TOPICS.map(|topic| hub.publish(topic, b"a", b"message"));
        drop(far_end);
        if is_open {
            let _ = link.await;
        }
        assert_eq!(TOPICS.map(|topic| hub.audience(topic, b"a")), [0; 3]);
        assert!(!hub.wants_events());
        audiences
    })
}
