//! Changes to a stored rope, which replicas then repeat by position.
//!
//! ```text
//! a splice: index │ removed │ the inserted entries, as one entry
//! ```

use crate::journal::Journal;
use crate::watches::Watches;
use crate::{Effect, Key, Rope, packed};

const RECORD_FROM_BYTES: usize = 16 << 10;

pub struct Editor<'a> {
    rope: &'a mut Rope,
    key: Key<'a>,
    journal: &'a mut Journal,
    watches: &'a mut Watches,
    /// The total that includes the rope's bytes. While it is being edited, they are left out.
    total_bytes: &'a mut usize,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(
        rope: &'a mut Rope,
        key: Key<'a>,
        journal: &'a mut Journal,
        watches: &'a mut Watches,
        total_bytes: &'a mut usize,
    ) -> Self {
        *total_bytes -= rope.bytes();
        Self { rope, key, journal, watches, total_bytes }
    }

    pub fn rope(&self) -> &Rope {
        self.rope
    }

    /// As [`Rope::splice`].
    pub fn splice(&mut self, index: usize, removed: usize, inserted: &[u8]) {
        self.rope.splice(index, removed, inserted);
        self.watches.note_change(self.key.place);
        if self.journal.subscriber.is_some() {
            let splices = &mut self.journal.splices;
            packed::push_number(splices, index);
            packed::push_number(splices, removed);
            packed::push(splices, &[inserted]);
        }
    }

    /// Says that the rope makes sense as it is now. A copy only ever shows it at such points.
    pub fn checkpoint(&mut self) {
        if self.journal.splices.len() >= RECORD_FROM_BYTES {
            self.record();
        }
    }

    pub(crate) fn repeat(&mut self, mut splices: &[u8]) {
        while let Some(index) = packed::take_number(&mut splices)
            && let Some(removed) = packed::take_number(&mut splices)
            && let Some(inserted) = packed::take(&mut splices)
        {
            self.splice(index, removed, inserted);
        }
    }

    fn record(&mut self) {
        let mut splices = std::mem::take(&mut self.journal.splices);
        self.journal.record(Effect::Splice { name: self.key.name(), splices: &splices });
        splices.clear();
        splices.shrink_to(2 * RECORD_FROM_BYTES);
        self.journal.splices = splices;
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        *self.total_bytes += self.rope.bytes();
        if !self.journal.splices.is_empty() {
            self.record();
        }
    }
}
