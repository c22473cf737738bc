//! What a node's keys are a copy of.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_control::admin::{Holding, Import};
use ringcache_control::duty::Received;
use ringcache_control::{BootId, Epoch};

use super::Position;

#[derive(Default)]
pub struct CopyState(Mutex<State>);

#[derive(Default)]
struct State {
    copied: Option<Copied>,
    /// The store's count of evictions when it last had just what the stream stands for.
    evicted: u64,
    import: Option<Import>,
    imported: Epoch,
}

#[derive(Clone, Copy)]
struct Copied {
    source: BootId,
    /// `None` until the full sync has ended.
    position: Option<Position>,
    heard: Instant,
    link: Link,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    OpenSince(Instant),
    Broken,
    Ended,
}

impl CopyState {
    pub fn holding(&self) -> Holding {
        match self.0.lock().copied {
            None => Holding::Nothing,
            Some(Copied { source, position: None, .. }) => Holding::Partial { source },
            Some(Copied { source, position: Some(position), heard, link }) => Holding::Whole {
                source,
                offset: position.offset,
                silent_ms: heard.elapsed().as_millis() as u64,
                connected: matches!(link, Link::OpenSince(_)),
            },
        }
    }

    /// It is whole, and has heard from that primary within `silence`.
    pub fn is_current(&self, primary: BootId, silence: Duration) -> bool {
        self.0.lock().copied.is_some_and(|Copied { source, position, heard, link }| {
            let is_open = matches!(link, Link::OpenSince(_));
            source == primary && position.is_some() && is_open && heard.elapsed() < silence
        })
    }

    pub fn following_ms(&self) -> u64 {
        match self.0.lock().copied {
            Some(Copied { link: Link::OpenSince(since), .. }) => since.elapsed().as_millis() as u64,
            _ => 0,
        }
    }

    pub fn received(&self) -> Received {
        let state = self.0.lock();
        let ended = state.copied.filter(|copied| copied.link == Link::Ended);
        Received { end_of: ended.map(|copied| copied.source), imported: state.imported }
    }

    /// How far the copy has come, if it is whole.
    pub fn position(&self) -> Option<Position> {
        self.0.lock().copied?.position
    }

    /// The same, unless keys were evicted here alone: other
    /// copies would keep those, and no delete of them would ever be sent.
    pub fn exact_position(&self, evicted: u64) -> Option<Position> {
        let state = self.0.lock();
        state.copied?.position.filter(|_| state.evicted == evicted)
    }

    /// The store is about to be emptied for a full sync.
    pub fn begin(&self, source: BootId, evicted: u64) {
        *self.0.lock() = State { evicted, ..State::default() };
        self.heard_from(source, None);
    }

    /// A primary's own keys become a copy of its stream, which has ended.
    pub fn demote(&self, source: BootId, position: Position, evicted: u64) {
        let state = &mut *self.0.lock();
        let (position, heard) = (Some(position), Instant::now());
        (state.copied, state.evicted) =
            (Some(Copied { source, position, heard, link: Link::Ended }), evicted);
    }

    pub fn heard_from(&self, source: BootId, position: Option<Position>) {
        let (copied, heard) = (&mut self.0.lock().copied, Instant::now());
        let open = copied.map(|it| it.link).filter(|link| matches!(link, Link::OpenSince(_)));
        *copied =
            Some(Copied { source, position, heard, link: open.unwrap_or(Link::OpenSince(heard)) });
    }

    pub fn reach_end(&self) {
        self.0.lock().copied.iter_mut().for_each(|copied| copied.link = Link::Ended);
    }

    pub fn disconnect(&self) {
        let copied = &mut self.0.lock().copied;
        copied.iter_mut().filter(|it| it.link != Link::Ended).for_each(|it| it.link = Link::Broken);
    }

    /// The keys stay, as a primary's own.
    pub fn forget_source(&self) {
        self.0.lock().copied = None;
    }

    /// The keys are gone.
    pub fn forget(&self) {
        *self.0.lock() = State::default();
    }

    pub fn import(&self) -> Option<Import> {
        self.0.lock().import
    }

    pub fn set_import(&self, import: Option<Import>) {
        self.0.lock().import = import;
    }

    pub fn set_imported(&self, id: Epoch) {
        self.0.lock().imported = id;
    }
}
