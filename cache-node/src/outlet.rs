//! Sends a long value to its client straight from the store, which spares copying it.

use std::cell::Cell;
use std::io::IoSlice;
use std::os::fd::BorrowedFd;

use ringcache_protocol::resp::Reply;

use crate::node::Node;

/// A client's socket, for one run of a batch. Only that run's first reply can use it.
pub struct Outlet<'a> {
    socket: BorrowedFd<'a>,
    /// The length of the output with the rest of that reply, once it has.
    rest_end: Cell<Option<usize>>,
}

impl<'a> Outlet<'a> {
    #[inline]
    pub fn new(socket: BorrowedFd<'a>) -> Self {
        Self { socket, rest_end: Cell::new(None) }
    }

    /// The reply was checked against the lease when it was sent, and cannot be taken back.
    #[inline]
    pub fn rest_end(&self) -> Option<usize> {
        self.rest_end.get()
    }

    /// Only what the socket does not take at once goes into the output.
    pub fn bulk(&self, node: &Node, reply: &mut Reply, value: &[u8]) {
        if !reply.out.is_empty() || self.rest_end().is_some() || node.fence.remaining().is_none() {
            return reply.bulk(value);
        }
        let head = format!("${}\r\n", value.len());
        let mut parts = &mut [head.as_bytes(), value, b"\r\n"].map(IoSlice::new)[..];
        // An error comes again when the output is sent.
        let sent = rustix::io::writev(self.socket, parts).unwrap_or(0);
        IoSlice::advance_slices(&mut parts, sent);
        reply.out.reserve(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| reply.out.extend_from_slice(part));
        self.rest_end.set(Some(reply.out.len()));
    }
}
