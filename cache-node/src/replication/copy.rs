//! What a replica's keys are a copy of.

use std::time::Instant;

use parking_lot::Mutex;
use ringcache_control::BootId;
use ringcache_control::admin::Holding;

#[derive(Default)]
pub struct CopyState(Mutex<Option<Copied>>);

#[derive(Clone, Copy)]
struct Copied {
    source: BootId,
    /// `None` until the full sync has ended.
    offset: Option<u64>,
    heard: Instant,
    connected: bool,
}

impl CopyState {
    pub fn holding(&self) -> Holding {
        match *self.0.lock() {
            None => Holding::Nothing,
            Some(Copied { source, offset: None, .. }) => Holding::Partial { source },
            Some(Copied { source, offset: Some(offset), heard, connected }) => Holding::Whole {
                source,
                offset,
                silent_ms: heard.elapsed().as_millis() as u64,
                connected,
            },
        }
    }

    /// How far the copy has come, if it is a whole one of `source`.
    pub fn whole_offset(&self, source: BootId) -> Option<u64> {
        self.0.lock().filter(|copied| copied.source == source)?.offset
    }

    pub fn heard_from(&self, source: BootId, offset: Option<u64>) {
        *self.0.lock() = Some(Copied { source, offset, heard: Instant::now(), connected: true });
    }

    pub fn disconnect(&self) {
        if let Some(copied) = &mut *self.0.lock() {
            copied.connected = false;
        }
    }

    pub fn forget(&self) {
        *self.0.lock() = None;
    }
}
