//! Bytes on their way in or out, counted in the node's memory.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use ringcache_store::{Access, Charge};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::node::Node;

/// What a buffer that reads has, unless a request needs more.
pub const READ_BYTES: usize = 64 << 10;
/// A read is charged after the fact, so it must not be large.
const MAX_READ_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 4096;

/// A queue of bytes.
pub struct Buffer {
    node: &'static Node,
    bytes: Vec<u8>,
    start: usize,
    /// The pages that were ever written, in the store's budget. So a length that is only announced
    /// costs no key.
    touched: Charge,
    /// In the budget for buffers, once it is above the ordinary.
    capacity: Charge,
}

impl Buffer {
    pub fn new(node: &'static Node) -> Self {
        let (touched, capacity) = (node.store.budget().charge(0), node.buffers.charge(0));
        Self { node, bytes: Vec::new(), start: 0, touched, capacity }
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
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// What it takes from the budget for buffers.
    #[inline]
    pub fn large_bytes(&self) -> usize {
        self.capacity.bytes()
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

    /// Makes it able to hold `len` bytes in all, unless buffers already have their share of memory.
    #[inline]
    pub fn try_reserve(&mut self, len: usize) -> bool {
        let growth = len.saturating_sub(self.capacity());
        let budget = &self.node.buffers;
        if growth > 0 && len > READ_BYTES && budget.used() + growth > budget.limit() {
            return false;
        }
        self.reserve(len);
        true
    }

    #[inline]
    pub fn reserve(&mut self, len: usize) {
        if self.start + len > self.capacity() {
            self.compact();
            self.bytes.reserve_exact(len.saturating_sub(self.bytes.len()));
            self.charge(0);
        }
    }

    /// Gives back all memory beyond `capacity`, or beyond its contents if those are longer.
    pub fn shrink_to(&mut self, capacity: usize) {
        if self.capacity() > capacity {
            self.compact();
            // Shrinking in place would leave the heap full of holes too small to use.
            let mut smaller = Vec::with_capacity(capacity.max(self.len()));
            smaller.extend_from_slice(&self.bytes);
            self.bytes = smaller;
            self.touched.set(0);
            self.charge(self.bytes.len());
        }
    }

    /// Reads into the room that was reserved. The end of the stream is an error.
    #[inline]
    pub fn poll_fill(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<()>> {
        let room = (self.capacity() - self.bytes.len()).min(MAX_READ_BYTES);
        debug_assert!(room > 0);
        let read = ready!(pin!(stream.read_buf(&mut (&mut self.bytes).limit(room))).poll(cx))?;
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
        self.capacity.set(if self.capacity() > READ_BYTES { self.capacity() } else { 0 });
        if touched > self.touched.bytes() {
            self.touched.set(touched.next_multiple_of(PAGE_BYTES));
            // With nothing left to evict, writes are refused until buffers have drained.
            let _ = self.node.store.fit_budget(self.node.store_time());
        }
    }
}
