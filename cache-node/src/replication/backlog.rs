//! The recent part of a primary's stream, and how far each reader has come in it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use ringcache_control::{BootId, Epoch};
use ringcache_store::{Budget, Charge, Store, Subscriber};

use super::{IMPORTED, Position, StreamId, mark};
use crate::limits::Limits;

/// Below the size at which the allocator would map each one afresh.
const CHUNK_BYTES: usize = 64 << 10;

/// Takes a reader a few milliseconds.
const LAGGING_BYTES: u64 = 1 << 20;

pub struct Backlog {
    kept_bytes: u64,
    max_lag_bytes: u64,
    state: Mutex<State>,
}

struct State {
    mode: Mode,
    stream: StreamId,
    /// Where the stream of the primary before it ended, if this one goes on from there.
    sequel_to: Option<Position>,
    /// The move whose slots it has stopped serving.
    yielded: Option<Epoch>,
    /// All full but the last. The first begins at `start`.
    chunks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    readers: BTreeMap<u64, Progress>,
    last_reader: u64,
    charge: Charge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Closed,
    /// A primary that nobody follows spends nothing on a stream.
    Unheard,
    Recording,
    /// It has handed over, and keeps the end of its stream for those that have yet to read it.
    Sealed,
}

struct Progress {
    node: BootId,
    /// The move that it reads for. `None` for a replica.
    import: Option<Epoch>,
    sent: u64,
    /// `None` during a full sync.
    acknowledged: Option<u64>,
    /// Someone is waiting for its offset.
    is_urgent: bool,
    waker: Option<Waker>,
}

/// One node's place in the stream.
pub struct Reader {
    backlog: Arc<Backlog>,
    id: u64,
    pub stream: StreamId,
    /// It goes on from the position that was asked for.
    pub resumes: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the reader fell too far behind, reconnected, or is no longer this node's")]
pub struct Dropped;

impl Backlog {
    pub fn new(budget: &Arc<Budget>, limits: &Limits) -> Self {
        Self {
            kept_bytes: limits.backlog_bytes as u64,
            max_lag_bytes: limits.replica_lag_bytes as u64,
            state: Mutex::new(State {
                mode: Mode::Closed,
                stream: StreamId::default(),
                sequel_to: None,
                yielded: None,
                chunks: VecDeque::new(),
                start: 0,
                end: 0,
                readers: BTreeMap::new(),
                last_reader: 0,
                charge: budget.charge(0),
            }),
        }
    }

    /// Begins a primary's stream. The store must hold exactly what `after` stands for, if that is
    /// given: copies that are at the same position then need no full sync.
    pub fn open(self: &Arc<Self>, store: &Store, is_followed: bool, after: Option<Position>) {
        store.set_subscriber(is_followed.then(|| self.clone() as _));
        self.state.lock().restart(if is_followed { Mode::Recording } else { Mode::Unheard }, after);
    }

    pub fn is_recording(&self) -> bool {
        self.state.lock().mode == Mode::Recording
    }

    pub fn close(&self, store: &Store) {
        store.set_subscriber(None);
        self.state.lock().restart(Mode::Closed, None);
    }

    /// Ends the stream. `keep` gets its last position while the node still counts as a primary.
    pub fn seal(&self, store: &Store, keep: impl FnOnce(Position)) {
        store.set_subscriber(None);
        let mut state = self.state.lock();
        keep(Position { stream: state.stream, offset: state.end });
        state.mode = Mode::Sealed;
        // A walk would go on through keys that the next primary is changing.
        state.drop_readers(|reader| reader.acknowledged.is_none() || reader.import.is_some());
        state.wake_readers();
    }

    pub fn is_sealed(&self) -> bool {
        self.state.lock().mode == Mode::Sealed
    }

    /// Ends the stream for the target of that move.
    pub fn yield_slots(&self, id: Epoch) {
        let mut state = self.state.lock();
        state.yielded = Some(id);
        state.wake_readers();
    }

    /// Tells the replicas that a move has ended. Nobody sees the effect of `note` before the mark.
    pub fn mark_imported(&self, id: Epoch, note: impl FnOnce()) {
        let mut state = self.state.lock();
        note();
        if state.mode == Mode::Recording {
            state.append(&mark(IMPORTED, id.0));
            state.wake_readers();
        }
    }

    /// `None` unless this node is a primary.
    pub fn offset(&self) -> Option<u64> {
        let state = self.state.lock();
        matches!(state.mode, Mode::Unheard | Mode::Recording).then_some(state.end)
    }

    /// For each connected replica, the bytes that it has not acknowledged; `None` while it syncs.
    pub fn replica_lags(&self) -> Vec<Option<u64>> {
        let state = self.state.lock();
        let lag =
            |reader: &Progress| reader.acknowledged.map(|offset| state.end.saturating_sub(offset));
        state.readers.values().filter(|reader| reader.import.is_none()).map(lag).collect()
    }

    /// The readers for which much is waiting to be sent.
    pub fn lagging(&self) -> Vec<BootId> {
        let state = self.state.lock();
        let lagging = state.readers.values().filter(|it| state.end - it.sent > LAGGING_BYTES);
        lagging.map(|reader| reader.node).collect()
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
        let has_it = |it: &&Progress| it.acknowledged >= Some(offset) && counts(it.node);
        state.readers.values().filter(has_it).count()
    }

    /// From `position` if that is still here, and otherwise from now.
    pub fn read_from(
        self: &Arc<Self>,
        node: BootId,
        position: Option<Position>,
        import: Option<Epoch>,
    ) -> Option<Reader> {
        let mut state = self.state.lock();
        let position =
            position.filter(|it| it.stream == state.stream || Some(*it) == state.sequel_to);
        let acknowledged = position
            .map(|it| it.offset)
            .filter(|offset| (state.start..=state.end).contains(offset));
        let resumes = acknowledged.is_some();
        if !(state.mode == Mode::Recording || state.mode == Mode::Sealed && resumes) {
            return None;
        }
        state.drop_readers(|reader| reader.node == node);
        let sent = acknowledged.unwrap_or(state.end);
        state.last_reader += 1;
        let id = state.last_reader;
        let progress = Progress { node, import, sent, acknowledged, is_urgent: false, waker: None };
        state.readers.insert(id, progress);
        Some(Reader { backlog: self.clone(), id, stream: state.stream, resumes })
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
        state.wake_readers();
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
    fn restart(&mut self, mode: Mode, after: Option<Position>) {
        self.drop_readers(|_| true);
        (self.mode, self.stream) = (mode, StreamId(rand::random()));
        (self.sequel_to, self.yielded, self.chunks) = (after, None, VecDeque::new());
        self.end = after.map_or(self.end, |position| position.offset);
        self.start = self.end;
        self.charge.set(0);
    }

    fn wake_readers(&mut self) {
        self.readers.values_mut().filter_map(|reader| reader.waker.take()).for_each(Waker::wake);
    }

    fn has_ended_for(&self, id: u64) -> bool {
        let import = self.readers.get(&id).and_then(|reader| reader.import);
        self.mode == Mode::Sealed || import.is_some() && import == self.yielded
    }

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

    /// Nothing that it needs will come after the present end.
    pub fn has_ended(&self) -> bool {
        self.backlog.state.lock().has_ended_for(self.id)
    }

    /// Ready when there is something to send, or the reader was dropped.
    pub fn poll_ready(&self, cx: &mut Context) -> Poll<()> {
        let state = &mut *self.backlog.state.lock();
        let has_ended = state.has_ended_for(self.id);
        match state.readers.get_mut(&self.id) {
            Some(reader) if reader.sent == state.end && !reader.is_urgent && !has_ended => {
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
