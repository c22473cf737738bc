//! The last commands that took long on this node.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_protocol::resp::Reply;

use crate::batch::Args;
use crate::clock::now;
use crate::session::Session;

pub const SLOW: Duration = Duration::from_millis(10);
pub const ENTRIES: usize = 128;
const WORDS: usize = 32;
const WORD_BYTES: usize = 128;
/// More than an entry takes in a reply.
pub const ENTRY_BYTES: usize = WORDS * 2 * WORD_BYTES;

#[derive(Default)]
pub struct SlowLog(Mutex<State>);

#[derive(Default)]
struct State {
    /// The newest first.
    entries: VecDeque<Entry>,
    count: i64,
}

struct Entry {
    id: i64,
    at_seconds: i64,
    took: Duration,
    words: Vec<Vec<u8>>,
    address: String,
    name: Box<[u8]>,
}

impl SlowLog {
    #[inline]
    pub fn consider(&self, took: Duration, args: &Args, session: &Session) {
        if took >= SLOW {
            self.add(took, args, session);
        }
    }

    pub fn len(&self) -> usize {
        self.0.lock().entries.len()
    }

    pub fn reset(&self) {
        self.0.lock().entries.clear();
    }

    pub fn write(&self, most: usize, reply: &mut Reply) {
        let state = self.0.lock();
        reply.array(state.entries.len().min(most));
        for entry in state.entries.iter().take(most) {
            reply.array(6);
            reply.integer(entry.id);
            reply.integer(entry.at_seconds);
            reply.integer(entry.took.as_micros() as i64);
            reply.array(entry.words.len());
            entry.words.iter().for_each(|word| reply.bulk(word));
            reply.bulk(entry.address.as_bytes());
            reply.bulk(&entry.name);
        }
    }

    #[cold]
    fn add(&self, took: Duration, args: &Args, session: &Session) {
        let shorten = |word: &[u8]| match word.len().checked_sub(WORD_BYTES) {
            Some(more @ 1..) => {
                [&word[..WORD_BYTES], format!("... ({more} more bytes)").as_bytes()].concat()
            }
            _ => word.to_vec(),
        };
        let mut words: Vec<_> = args.from(0).take(WORDS).map(shorten).collect();
        if args.len() > WORDS {
            words[WORDS - 1] = format!("... ({} more arguments)", args.len() + 1 - WORDS).into();
        }
        let client = session.client.as_ref();
        let address = client.map(|client| client.address.to_string()).unwrap_or_default();
        let name = client.and_then(|client| client.about.lock().name.clone()).unwrap_or_default();
        let state = &mut *self.0.lock();
        let (id, at_seconds) = (state.count, (now() / 1000) as i64);
        state.entries.truncate(ENTRIES - 1);
        state.entries.push_front(Entry { id, at_seconds, took, words, address, name });
        state.count += 1;
    }
}
