//! Reading a stream into the store.

use std::future::poll_fn;
use std::io;

use arrayvec::ArrayVec;
use ringcache_control::{Epoch, SlotSet};
use ringcache_store::{Access, Effect, Key, Lookahead, Replay};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tracing::warn;

use super::{END, HEARTBEAT, IMPORTED, NO_OFFSET, SILENCE, SYNCED};
use crate::buffer::Buffer;
use crate::clock::copy_time;
use crate::limits::REPLY_BATCH_BYTES;
use crate::node::Node;
use crate::peer::Stream;

/// Clients get their turn after this much.
const TURN_BYTES: usize = 4 * REPLY_BATCH_BYTES;

pub struct Incoming<'a, S> {
    node: &'static Node,
    stream: S,
    input: Buffer,
    replay: Replay,
    /// Changes to other slots are passed over.
    only: Option<&'a SlotSet>,
    /// `None` during a full sync.
    pub offset: Option<u64>,
    owes_answer: bool,
    needs_input: bool,
    turn_bytes: usize,
}

/// What the reader has to deal with itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Synced,
    Imported(Epoch),
    /// The source has been flushed. Only where the stream is read for some slots.
    Flushed,
    End,
}

impl<'a, S: Stream> Incoming<'a, S> {
    pub fn new(
        node: &'static Node,
        stream: S,
        only: Option<&'a SlotSet>,
        offset: Option<u64>,
    ) -> Self {
        let input = Buffer::new(node);
        Self {
            node,
            stream,
            input,
            replay: Replay::default(),
            only,
            offset,
            owes_answer: false,
            needs_input: true,
            turn_bytes: 0,
        }
    }

    /// Applies what has come, up to a mark. Nothing is awaited after the store has changed.
    pub async fn advance(&mut self) -> io::Result<Option<Mark>> {
        self.answer().await?;
        if self.turn_bytes >= TURN_BYTES {
            self.turn_bytes = 0;
            tokio::task::yield_now().await;
        }
        if self.needs_input {
            self.input.relax();
            if self.input.len() > self.node.limits.replica_lag_bytes {
                self.pass_over().await?;
                return Ok(None);
            }
            timeout(SILENCE, poll_fn(|cx| self.input.poll_fill(cx, &mut self.stream))).await??;
        }
        let mut rest = self.input.pending();
        let mut access = self.node.store.access(copy_time());
        let mark = loop {
            let before = rest.len();
            let number =
                rest.get(1..).and_then(<[u8]>::first_chunk).map(|it| u64::from_le_bytes(*it));
            let (len, mark) = match (rest.first(), number) {
                (Some(&HEARTBEAT), _) => (1, None),
                (Some(&END), _) => (1, Some(Mark::End)),
                (Some(&SYNCED), Some(offset)) => {
                    self.offset = Some(offset);
                    (9, Some(Mark::Synced))
                }
                (Some(&IMPORTED), Some(id)) => {
                    self.offset = self.offset.map(|offset| offset + 9);
                    (9, Some(Mark::Imported(Epoch(id))))
                }
                (None | Some(&SYNCED | &IMPORTED), _) => break None,
                _ => {
                    // A stream that cannot be read cannot be resumed either.
                    let offset = self.offset.take();
                    let mark = apply_effects(&mut self.replay, &mut access, self.only, &mut rest)?;
                    self.offset = offset.map(|offset| offset + (before - rest.len()) as u64);
                    if mark.is_some() || rest.len() == before {
                        break mark;
                    }
                    continue;
                }
            };
            (rest, self.owes_answer) = (&rest[len..], true);
            if mark.is_some() {
                break mark;
            }
        };
        let taken = self.input.len() - rest.len();
        self.input.consume(taken);
        (self.turn_bytes, self.needs_input) = (self.turn_bytes + taken, mark.is_none());
        Ok(mark)
    }

    /// Evicts a key that its source, which has more memory, could hold and this node cannot.
    async fn pass_over(&mut self) -> io::Result<()> {
        let (name, len) =
            Effect::measure(self.input.pending()).ok_or(io::ErrorKind::InvalidData)?;
        warn!(bytes = len, "evicting a value that is too large for this node");
        let mut rest = (&mut self.stream).take((len - self.input.len()) as u64);
        timeout(SILENCE, tokio::io::copy(&mut rest, &mut tokio::io::sink())).await??;
        if rest.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let key = self.node.store.named(name);
        if self.only.is_none_or(|slots| slots.contains(key.slot())) {
            self.replay.evict(&mut self.node.store.access(copy_time()), key);
        }
        self.input.consume(self.input.len());
        self.offset = self.offset.map(|offset| offset + len as u64);
        Ok(())
    }

    pub async fn answer(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.owes_answer) {
            self.stream.write_u64_le(self.offset.unwrap_or(NO_OFFSET)).await?;
            self.stream.flush().await?;
        }
        Ok(())
    }
}

fn apply_effects(
    replay: &mut Replay,
    access: &mut Access,
    only: Option<&SlotSet>,
    input: &mut &[u8],
) -> io::Result<Option<Mark>> {
    let mut window = ArrayVec::<(Key, Effect), { Lookahead::KEYS }>::new();
    let (mut lookahead, mut mark) = (Lookahead::default(), None);
    while !window.is_full() && !matches!(input.first(), Some(HEARTBEAT..=END)) {
        let Some(effect) = Effect::decode(input).map_err(io::Error::other)? else { break };
        let key = access.store().named(effect.name());
        if only.is_some() && matches!(effect, Effect::Flush { .. }) {
            mark = Some(Mark::Flushed);
            break;
        }
        if only.is_none_or(|slots| slots.contains(key.slot())) {
            lookahead.push(access, key.place());
            window.push((key, effect));
        }
    }
    lookahead.start(access);
    for &(key, effect) in &window {
        replay.apply(access, key.guessing(lookahead.step()), effect);
    }
    Ok(mark)
}
