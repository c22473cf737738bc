//! Following a primary.

use std::io;

use ringcache_control::Member;
use tokio::time::sleep;
use tracing::info;

use super::incoming::{Incoming, Mark};
use super::{Position, RECONNECT_AFTER};
use crate::node::Node;
use crate::peer::{self, Purpose, Welcome};

/// Runs until it is cancelled.
pub async fn follow(node: &'static Node, source: Member) {
    let mut last_error = String::new();
    loop {
        if let Err(error) = follow_link(node, &source).await.map_err(|error| error.to_string())
            && error != last_error
        {
            info!(%error, primary = source.name, "not following the primary");
            last_error = error;
        }
        sleep(RECONNECT_AFTER).await;
    }
}

async fn follow_link(node: &'static Node, source: &Member) -> io::Result<()> {
    let position = node.copy.position();
    let (link, welcome) = peer::connect(node, source, Purpose::Replicate { position }).await?;
    let Welcome::Stream { stream, resumes } = welcome else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let _connected = Connected(node);
    // Only now that the primary has answered is it safe to give up the old copy.
    if !resumes {
        let mut access = node.store.access(0);
        node.copy.begin(source.boot, access.stats().evicted);
        access.clear();
    }
    let offset = position.filter(|_| resumes).map(|position| position.offset);
    let mut incoming = Incoming::new(node, link, None, offset);
    loop {
        let advanced = incoming.advance().await;
        // Before any `await`, at which this may be cancelled.
        if advanced.is_ok() || incoming.offset.is_none() {
            node.copy
                .heard_from(source.boot, incoming.offset.map(|offset| Position { stream, offset }));
        }
        match advanced? {
            Some(Mark::Synced) => info!(primary = source.name, "holding a whole copy"),
            Some(Mark::Imported(id)) => node.copy.set_imported(id),
            Some(Mark::End) => {
                node.copy.reach_end();
                node.review_duty();
                return incoming.answer().await;
            }
            Some(Mark::Flushed) | None => {}
        }
    }
}

struct Connected(&'static Node);

impl Drop for Connected {
    fn drop(&mut self) {
        self.0.copy.disconnect();
    }
}
