//! A primary gets the keys of slots that are moving to it. See [`ringcache_control::Move`].

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ringcache_control::Member;
use ringcache_control::admin::Import;
use ringcache_control::duty::Intake;
use tokio::time::sleep;
use tracing::info;

use super::RECONNECT_AFTER;
use super::incoming::{Incoming, Mark};
use crate::node::Node;
use crate::peer::{self, Purpose};
use crate::sweep::empty_slots;

/// For replicas to catch up, after each read. One that takes longer has failed, and is left behind.
const REPLICA_WAIT: Duration = Duration::from_millis(100);

/// Returns when the slots are this node's to serve.
pub async fn import(node: &'static Node, intake: Intake, source: Option<Member>) {
    let mut last_error = String::new();
    loop {
        // They may hold keys from an earlier try, or from when they were last here.
        empty_slots(node, &intake.slots).await;
        let Some(source) = &source else { break };
        match copy(node, &intake, source).await.map_err(|error| error.to_string()) {
            Ok(()) => break,
            Err(error) if error == last_error => {}
            Err(error) => {
                info!(%error, source = source.name, "not getting the keys of a move");
                last_error = error;
            }
        }
        sleep(RECONNECT_AFTER).await;
    }
    node.backlog.mark_imported(intake.id, || node.copy.set_imported(intake.id));
    node.review_duty();
}

async fn copy(node: &'static Node, intake: &Intake, source: &Member) -> io::Result<()> {
    let (link, _) = peer::connect(node, source, Purpose::Import { id: intake.id }).await?;
    let _importing = Importing(node);
    let flushes = node.flushes.load(Relaxed);
    let mut incoming = Incoming::new(node, link, Some(&intake.slots), None);
    loop {
        let mark = incoming.advance().await?;
        if node.flushes.load(Relaxed) != flushes {
            return Err(io::Error::other("this node was flushed"));
        }
        match mark {
            Some(Mark::Synced) => {
                let offset = node.backlog.offset().unwrap_or_default();
                node.copy.set_import(Some(Import { id: intake.id, source: source.boot, offset }));
            }
            Some(Mark::Flushed) => return Err(io::Error::other("the source was flushed")),
            Some(Mark::End) => return Ok(()),
            // Otherwise a fast copy would leave them so far behind that they are dropped.
            None if incoming.offset.is_none() => await_replicas(node).await,
            Some(Mark::Imported(_)) | None => {}
        }
    }
}

async fn await_replicas(node: &Node) {
    let began = Instant::now();
    while !node.backlog.lagging().is_empty() && began.elapsed() < REPLICA_WAIT {
        sleep(Duration::from_millis(1)).await;
    }
}

struct Importing(&'static Node);

impl Drop for Importing {
    fn drop(&mut self) {
        self.0.copy.set_import(None);
    }
}
