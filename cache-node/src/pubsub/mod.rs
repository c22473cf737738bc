//! Publish and subscribe, across the cluster.
//!
//! A node with subscribers has a link to every other node, and tells each what it wants. So any
//! node can publish by itself, and knows how many will hear. A message arrives at most once.

mod commands;
mod hub;
mod links;

pub use commands::{Subscriptions, admit, inspect, publish, settle, subscribe, unsubscribe};
pub use hub::{Hub, Topic};
pub use links::serve_link;
use ringcache_store::Name;

use crate::node::Node;

pub fn start(node: &'static Node) {
    node.workers[0].spawn(|worker| links::keep_links(worker.node));
    // A replica's keys expire by its primary's deletes, so only the owner tells of it.
    node.store.set_expiry_listener(move |name| {
        if node.hub.wants_events() && node.routes.borrow().serves(node.store.named(name).slot()) {
            events("expired", name)
                .iter()
                .for_each(|(to, text)| _ = node.hub.publish(Topic::Event, to, text));
        }
    });
}

/// The channels and messages that tell of something that happened to a key.
pub fn events(event: &str, key: Name) -> [(Vec<u8>, Vec<u8>); 2] {
    let channel = |kind: &str, about: &[u8]| {
        [format!("__{kind}@{}__:", key.space.number()).as_bytes(), about].concat()
    };
    [
        (channel("keyspace", key.bytes), event.into()),
        (channel("keyevent", event.as_bytes()), key.bytes.into()),
    ]
}
