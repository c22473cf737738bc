//! Following a primary.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use arrayvec::ArrayVec;
use ringcache_control::Member;
use ringcache_store::{Access, Effect, Key, Lookahead};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::{HEARTBEAT, NO_OFFSET, SILENCE, SYNCED};
use crate::buffer::Buffer;
use crate::limits::REPLY_BATCH_BYTES;
use crate::node::Node;
use crate::peer::{self, Purpose, Welcome};

const RECONNECT_AFTER: Duration = Duration::from_millis(50);

/// Runs until it is cancelled.
pub async fn follow(node: &'static Node, source: Member) {
    let mut last_error = String::new();
    loop {
        let Err(error) = Follower { node, source: &source, offset: None }.run().await;
        let error = error.to_string();
        if error != last_error {
            info!(%error, primary = source.name, "not following the primary");
            last_error = error;
        }
        sleep(RECONNECT_AFTER).await;
    }
}

struct Follower<'a> {
    node: &'static Node,
    source: &'a Member,
    /// `None` during a full sync.
    offset: Option<u64>,
}

impl Follower<'_> {
    async fn run(mut self) -> io::Result<std::convert::Infallible> {
        let (node, source) = (self.node, self.source.boot);
        self.offset = node.copy.whole_offset(source);
        let (mut stream, welcome) =
            peer::connect(node, self.source, Purpose::Replicate { offset: self.offset }).await?;
        // Only now that the primary has answered is it safe to give up the old copy.
        if matches!(welcome, Welcome::FullSync) {
            self.offset = None;
            node.copy.heard_from(source, None);
            node.store.access(0).clear();
        }
        let (mut input, mut turn_bytes) = (Buffer::new(node), 0);
        loop {
            input.relax();
            if input.len() > node.limits.replica_lag_bytes {
                return Err(io::Error::other(
                    "a value of the primary's is too large for this node",
                ));
            }

            timeout(SILENCE, poll_fn(|cx| input.poll_fill(cx, &mut stream))).await??;
            let mut rest = input.pending();
            let owes_answer = self.apply(&mut rest)?;
            turn_bytes += input.len() - rest.len();
            input.consume(input.len() - rest.len());
            // Before any `await`, at which this may be cancelled.
            node.copy.heard_from(source, self.offset);
            if owes_answer {
                stream.write_u64_le(self.offset.unwrap_or(NO_OFFSET)).await?;
                stream.flush().await?;
            }
            if turn_bytes >= 8 * REPLY_BATCH_BYTES {
                turn_bytes = 0;
                tokio::task::yield_now().await;
            }
        }
    }

    /// Takes all that is complete off `input`, and says whether the primary wants the offset.
    fn apply(&mut self, input: &mut &[u8]) -> io::Result<bool> {
        let mut access = self.node.store.access(self.node.store_time());
        let mut owes_answer = false;
        loop {
            let before = input.len();
            match *input {
                [HEARTBEAT, rest @ ..] => (*input, owes_answer) = (rest, true),
                [SYNCED, rest @ ..] => {
                    if let Some((offset, rest)) = rest.split_first_chunk() {
                        (*input, owes_answer, self.offset) =
                            (rest, true, Some(u64::from_le_bytes(*offset)));
                        info!(primary = self.source.name, "holding a whole copy");
                    }
                }
                _ => {
                    // A stream that cannot be read cannot be resumed either.
                    self.apply_effects(&mut access, input)
                        .inspect_err(|_| self.node.copy.heard_from(self.source.boot, None))?;
                    self.offset = self.offset.map(|offset| offset + (before - input.len()) as u64);
                }
            }
            if input.len() == before {
                return Ok(owes_answer);
            }
        }
    }

    fn apply_effects(&self, access: &mut Access, input: &mut &[u8]) -> io::Result<()> {
        let mut window = ArrayVec::<(Key, Effect), { Lookahead::KEYS }>::new();
        let mut lookahead = Lookahead::default();
        while !window.is_full() && !matches!(input.first(), Some(&HEARTBEAT | &SYNCED)) {
            let Some(effect) = Effect::decode(input).map_err(io::Error::other)? else { break };
            let key = self.node.store.key(effect.key());
            lookahead.push(access, key.place());
            window.push((key, effect));
        }
        lookahead.start(access);
        for &(key, effect) in &window {
            lookahead.step();
            access.apply(key, effect);
        }
        Ok(())
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.node.copy.disconnect();
    }
}
