//! What a job has done to the copies of its keys.

use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_store::{Budget, Effect, Subscriber};

use super::databases::Databases;
use crate::buffer::Held;

/// The owners first empty these databases, and then apply the effects.
pub struct Changes {
    pub flushed: Databases,
    pub effects: Held,
}

/// Listens to a scratch store.
pub struct Recorder {
    buffers: Arc<Budget>,
    pub most_bytes: usize,
    /// `None` between runs, and once they are too many to send.
    changes: Mutex<Option<Changes>>,
}

impl Changes {
    pub fn none(buffers: &Arc<Budget>) -> Self {
        Self { flushed: Databases::default(), effects: Held::new(buffers) }
    }
}

impl Recorder {
    pub fn new(buffers: &Arc<Budget>, most_bytes: usize) -> Self {
        Self { buffers: buffers.clone(), most_bytes, changes: Mutex::new(None) }
    }

    pub fn begin(&self) {
        *self.changes.lock() = Some(Changes::none(&self.buffers));
    }

    pub fn flushed(&self) -> Databases {
        self.changes.lock().as_ref().map(|changes| changes.flushed).unwrap_or_default()
    }

    pub fn finish(&self) -> Option<Changes> {
        self.changes.lock().take()
    }

    /// What was done to those databases before it no longer matters.
    fn note_flush(&self, changes: &mut Changes, flushed: Databases) {
        changes.flushed.0 |= flushed.0;
        let earlier = std::mem::replace(&mut changes.effects, Held::new(&self.buffers));
        let mut rest = &earlier[..];
        while let Ok(Some(effect)) = Effect::decode(&mut rest) {
            if !flushed.has(effect.name().space) {
                changes.effects.append(|out| effect.encode(out));
            }
        }
    }
}

impl Subscriber for Recorder {
    fn publish(&self, parts: [&[u8]; 2]) {
        let changes = &mut *self.changes.lock();
        changes.take_if(|it| it.effects.len() + parts[0].len() + parts[1].len() > self.most_bytes);
        let Some(changes) = changes else { return };
        // The store publishes a flush by itself.
        match Effect::decode(&mut &parts[0][..]) {
            Ok(Some(Effect::Flush { spaces })) => self.note_flush(changes, Databases(spaces)),
            _ => {
                changes.effects.append(|out| parts.iter().for_each(|it| out.extend_from_slice(it)))
            }
        }
    }
}
