//! The recent part of a primary's stream, and how far each replica has come in it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use ringcache_control::BootId;
use ringcache_store::{Budget, Charge, Subscriber};

use crate::limits::Limits;

/// Below the size at which the allocator would map each one afresh.
const CHUNK_BYTES: usize = 64 << 10;

pub struct Backlog {
    kept_bytes: u64,
    max_lag_bytes: u64,
    state: Mutex<State>,
}

struct State {
    is_open: bool,
    /// All full but the last. The first begins at `start`.
    chunks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    readers: BTreeMap<u64, Progress>,
    last_reader: u64,
    charge: Charge,
}

struct Progress {
    replica: BootId,
    sent: u64,
    /// `None` during a full sync.
    acknowledged: Option<u64>,
    /// Someone is waiting for its offset.
    is_urgent: bool,
    waker: Option<Waker>,
}

/// One replica's place in the stream.
pub struct Reader {
    backlog: Arc<Backlog>,
    id: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the replica fell too far behind, reconnected, or is no longer this node's")]
pub struct Dropped;

impl Backlog {
    pub fn new(budget: &Arc<Budget>, limits: &Limits) -> Self {
        let (chunks, readers, charge) = (VecDeque::new(), BTreeMap::new(), budget.charge(0));
        Self {
            kept_bytes: limits.backlog_bytes as u64,
            max_lag_bytes: limits.replica_lag_bytes as u64,
            state: Mutex::new(State {
                is_open: false,
                chunks,
                start: 0,
                end: 0,
                readers,
                last_reader: 0,
                charge,
            }),
        }
    }

    pub fn open(&self) {
        self.state.lock().is_open = true;
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_open = false;
        state.drop_readers(|_| true);
        state.chunks = VecDeque::new();
        state.charge.set(0);
        // Should this process be primary again, no offset of this stream may fit the next.
        state.end += 1;
        state.start = state.end;
    }

    /// `None` unless this node is a primary.
    pub fn offset(&self) -> Option<u64> {
        let state = self.state.lock();
        state.is_open.then_some(state.end)
    }

    /// For each connected replica, the bytes that it has not acknowledged; `None` while it syncs.
    pub fn replica_lags(&self) -> Vec<Option<u64>> {
        let state = self.state.lock();
        let lag =
            |reader: &Progress| reader.acknowledged.map(|offset| state.end.saturating_sub(offset));
        state.readers.values().map(lag).collect()
    }

    /// Has every replica report its offset without waiting for a heartbeat. Gives the stream's end.
    pub fn ask_for_acknowledgements(&self) -> u64 {
        let state = &mut *self.state.lock();
        for reader in state.readers.values_mut().filter(|it| it.acknowledged < Some(state.end)) {
            reader.is_urgent = true;
            reader.waker.take().into_iter().for_each(Waker::wake);
        }
        state.end
    }

    /// How many of the replicas that count have acknowledged `offset`.
    pub fn replicas_at(&self, offset: u64, counts: impl Fn(BootId) -> bool) -> usize {
        let state = self.state.lock();
        let has_it = |it: &&Progress| it.acknowledged >= Some(offset) && counts(it.replica);
        state.readers.values().filter(has_it).count()
    }

    /// From `offset` if that is still here, which the second value says, and otherwise from now.
    pub fn read_from(
        self: &Arc<Self>,
        replica: BootId,
        offset: Option<u64>,
    ) -> Result<(Reader, bool), Dropped> {
        let mut state = self.state.lock();
        if !state.is_open {
            return Err(Dropped);
        }
        state.drop_readers(|reader| reader.replica == replica);
        let acknowledged = offset.filter(|offset| (state.start..=state.end).contains(offset));
        let progress = Progress {
            replica,
            sent: acknowledged.unwrap_or(state.end),
            acknowledged,
            is_urgent: false,
            waker: None,
        };
        state.last_reader += 1;
        let id = state.last_reader;
        state.readers.insert(id, progress);
        Ok((Reader { backlog: self.clone(), id }, acknowledged.is_some()))
    }
}

impl Subscriber for Backlog {
    fn publish(&self, parts: [&[u8]; 2]) {
        let state = &mut *self.state.lock();
        parts.into_iter().for_each(|part| state.append(part));
        // A primary never waits for a replica, and never keeps more than this for one.
        let oldest_allowed = state.end.saturating_sub(self.max_lag_bytes);
        state.drop_readers(|reader| reader.sent < oldest_allowed);
        self.trim(state);
        state.readers.values_mut().filter_map(|reader| reader.waker.take()).for_each(Waker::wake);
    }
}

impl Backlog {
    fn trim(&self, state: &mut State) {
        let recent = state.end.saturating_sub(self.kept_bytes);
        let needed = state.readers.values().map(|reader| reader.sent).fold(recent, u64::min);
        while state.start + CHUNK_BYTES as u64 <= needed {
            state.chunks.pop_front();
            state.start += CHUNK_BYTES as u64;
        }
        state.charge.set(state.chunks.len() * CHUNK_BYTES);
    }
}

impl State {
    fn append(&mut self, mut bytes: &[u8]) {
        self.end += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.chunks.back().is_none_or(|chunk| chunk.len() == CHUNK_BYTES) {
                self.chunks.push_back(Vec::with_capacity(CHUNK_BYTES));
            }
            let chunk = self.chunks.back_mut().expect("there is one with room");
            let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - chunk.len()));
            chunk.extend_from_slice(fitting);
            bytes = rest;
        }
    }

    fn drop_readers(&mut self, is_dropped: impl Fn(&Progress) -> bool) {
        let dropped = self.readers.extract_if(.., |_, reader| is_dropped(reader));
        dropped.filter_map(|(_, reader)| reader.waker).for_each(Waker::wake);
    }
}

impl Reader {
    /// The end of the stream, which always lies between two effects.
    pub fn end(&self) -> u64 {
        self.backlog.state.lock().end
    }

    /// Ready when there is something to send, or the reader was dropped.
    pub fn poll_ready(&self, cx: &mut Context) -> Poll<()> {
        let state = &mut *self.backlog.state.lock();
        match state.readers.get_mut(&self.id) {
            Some(reader) if reader.sent == state.end && !reader.is_urgent => {
                reader.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }

    /// Copies out the next piece of the stream before `end`, and says whether more is left.
    pub fn copy_piece(&self, end: u64, out: &mut Vec<u8>) -> Result<bool, Dropped> {
        let state = &mut *self.backlog.state.lock();
        let reader = state.readers.get_mut(&self.id).ok_or(Dropped)?;
        if reader.sent < end {
            let at = (reader.sent - state.start) as usize;
            let rest = &state.chunks[at / CHUNK_BYTES][at % CHUNK_BYTES..];
            let piece = &rest[..rest.len().min((end - reader.sent) as usize)];
            out.extend_from_slice(piece);
            reader.sent += piece.len() as u64;
        }
        let has_more = reader.sent < end;
        self.backlog.trim(state);
        Ok(has_more)
    }

    /// Whether the replica's offset has been asked for since the last call.
    pub fn take_urgency(&self) -> bool {
        let mut state = self.backlog.state.lock();
        state.readers.get_mut(&self.id).is_some_and(|it| std::mem::take(&mut it.is_urgent))
    }

    pub fn acknowledge(&self, offset: u64) {
        if let Some(reader) = self.backlog.state.lock().readers.get_mut(&self.id) {
            reader.acknowledged = Some(offset);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let state = &mut *self.backlog.state.lock();
        state.readers.remove(&self.id);
        self.backlog.trim(state);
    }
}
