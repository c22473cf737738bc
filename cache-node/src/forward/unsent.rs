//! The reads that wait to go out on a link. One that is just like another takes that one's reply.
//!
//! The other has not been sent, so it runs after both were asked for, and its reply is not old.
//! A client's reads still run in its order, so one never takes the reply to a read that goes out
//! before the client's last.

use std::ops::Range;

use super::{Flight, header};
use crate::buffer::Buffer;

/// A read that finds its bucket taken by another key only loses its chance.
const BUCKETS: usize = 256;

pub struct Unsent {
    /// By the key's hash.
    reads: Box<[Read; BUCKETS]>,
    /// The frames of reads, each with the place of its header in the link's output.
    frames: Vec<(Flight, usize)>,
    /// Counts the times that the link has written. Reads of an earlier round have gone out.
    round: u64,
    /// Where in the output the last read of the frame that is being written lies, merged or not.
    last_at: u32,
    /// Of the frame that is being written.
    count: u16,
}

#[derive(Clone, Default)]
struct Read {
    round: u64,
    id: u64,
    /// In the link's output.
    bytes: Range<u32>,
    frame: u32,
    nth: u16,
}

/// The reply that a merged read is to have.
pub struct Ride {
    pub flight: Flight,
    pub nth: usize,
}

impl Unsent {
    pub fn new() -> Self {
        let reads = Box::new(std::array::from_fn(|_| Read::default()));
        Self { reads, frames: Vec::new(), round: 1, last_at: 0, count: 0 }
    }

    pub fn begin_reads(&mut self, flight: &Flight, header_at: usize) {
        self.frames.push((flight.clone(), header_at));
        (self.count, self.last_at) = (0, 0);
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.round += 1;
    }

    /// Takes back the read that `out` has from `start` on, if it can ride with another. `id` is its
    /// key's, if its reply may be shared.
    #[inline]
    pub fn merge(&mut self, out: &mut Buffer, start: usize, id: Option<u64>) -> Option<Ride> {
        let (bytes, frame, nth) = (out.pending(), self.frames.len() - 1, self.count);
        if let Some(id) = id {
            let read = &mut self.reads[id as usize % BUCKETS];
            let header = |frame: usize| &bytes[self.frames[frame].1..][..header::BYTES];
            let other = read.frame as usize;
            if (read.round, read.id) == (self.round, id)
                && read.bytes.start >= self.last_at
                && bytes[read.bytes.start as usize..read.bytes.end as usize] == bytes[start..]
                && header(other) == header(frame)
            {
                out.truncate(start);
                self.last_at = read.bytes.start;
                return Some(Ride { flight: self.frames[other].0.clone(), nth: read.nth.into() });
            }
            let bytes = start as u32..bytes.len() as u32;
            *read = Read { round: self.round, id, bytes, frame: frame as u32, nth };
        }
        (self.count, self.last_at) = (self.count + 1, start as u32);
        None
    }
}
