//! Bytes on their way in or out, counted in the node's memory.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use ringcache_store::{Access, Budget, Charge};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::node::Node;

/// The capacity of a buffer in ordinary use. The allocator maps a block this large by itself, so
/// only the pages that are written take memory, and all of it is returned when the block is freed.
const ORDINARY_BYTES: usize = 256 << 10;
/// A read is charged after the fact, so it must not be large.
const READ_BYTES: usize = 64 << 10;
const PAGE_BYTES: usize = 4096;

/// A queue of bytes.
pub struct Buffer {
    node: &'static Node,
    bytes: Vec<u8>,
    start: usize,
    /// The pages that were ever written.
    touched: Charge,
}

impl Buffer {
    pub fn new(node: &'static Node) -> Self {
        Self::with_capacity(node, ORDINARY_BYTES)
    }

    pub fn with_capacity(node: &'static Node, capacity: usize) -> Self {
        let touched = node.buffers.charge(capacity.min(PAGE_BYTES));
        Self { node, bytes: Vec::with_capacity(capacity), start: 0, touched }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn charged_bytes(&self) -> usize {
        self.touched.bytes()
    }

    /// One read may fill it, and so pass the usual bound, since it has not grown and there is room.
    #[inline]
    pub fn may_fill_at_once(&self) -> bool {
        self.bytes.capacity() <= ORDINARY_BYTES && !self.node.are_buffers_scarce()
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn pending_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.is_empty() {
            self.bytes.clear();
            self.start = 0;
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.start + len);
    }

    /// Lets `write` add to the end. It may hold no lock of the store when it returns.
    #[inline]
    pub fn append<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.start > self.len() {
            self.compact();
        }
        let result = write(&mut self.bytes);
        self.charge(self.bytes.len());
        result
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        if bytes.len() > Access::UNRESERVED_BYTES {
            self.charge(self.bytes.len() + bytes.len());
        }
        self.append(|out| out.extend_from_slice(bytes));
    }

    /// If it is empty and has grown beyond the ordinary, gives that memory back.
    #[inline]
    pub fn relax(&mut self) {
        if self.is_empty() && self.charged_bytes() > ORDINARY_BYTES {
            *self = Self::new(self.node);
        }
    }

    /// Reads once. The end of the stream is an error.
    #[inline]
    pub fn poll_fill(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<()>> {
        if self.start > self.len() {
            self.compact();
        }
        self.bytes.reserve(READ_BYTES);
        let read =
            ready!(pin!(stream.read_buf(&mut (&mut self.bytes).limit(READ_BYTES))).poll(cx))?;
        self.charge(self.bytes.len());
        Poll::Ready(if read == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    /// Ready when all is written.
    #[inline]
    pub fn poll_drain(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        while !self.is_empty() {
            match ready!(Pin::new(&mut *stream).poll_write(cx, self.pending()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.consume(written),
            }
        }
        Pin::new(stream).poll_flush(cx)
    }

    pub async fn drain(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        poll_fn(|cx| self.poll_drain(cx, stream)).await
    }

    fn compact(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.start));
    }

    #[inline]
    fn charge(&mut self, touched: usize) {
        if touched > self.touched.bytes() {
            self.touched.set(touched.next_multiple_of(PAGE_BYTES));
            // With nothing left to evict, writes are refused until buffers have drained.
            let _ = self.node.store.fit_budget(self.node.store_time());
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.pending()
    }
}

/// Bytes that are kept for a client. Unlike a [`Buffer`] it never evicts, so that it can grow while
/// the store is locked.
pub struct Held {
    bytes: Vec<u8>,
    charge: Charge,
}

impl Held {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { bytes: Vec::new(), charge: budget.charge(0) }
    }

    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.charge.set(self.bytes.len().next_multiple_of(256));
    }

    pub fn clear(&mut self) {
        self.append(|bytes| *bytes = Vec::new());
    }
}

impl std::ops::Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
