//! Bytes that any thread may leave for one connection to send.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use ringcache_protocol::resp::Version;
use ringcache_store::{Access, Budget};

use crate::buffer::Held;

pub struct Mailbox {
    /// The client's protocol, or `None` for another node.
    pub version: Option<Version>,
    buffers: Arc<Budget>,
    most_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has overflowed. Its connection is then closed, so that the gap shows.
    bytes: Option<Held>,
    waker: Option<Waker>,
}

impl Mailbox {
    pub fn new(version: Option<Version>, buffers: &Arc<Budget>, most_bytes: usize) -> Arc<Self> {
        let state = Mutex::new(State { bytes: Some(Held::new(buffers)), waker: None });
        Arc::new(Self { version, buffers: buffers.clone(), most_bytes, state })
    }

    /// `write` adds about `len` bytes.
    pub fn leave(&self, len: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let state = &mut *self.state.lock();
        let is_scarce = self.buffers.used() + len > self.buffers.limit();
        let most = if is_scarce { Access::UNRESERVED_BYTES / 8 } else { self.most_bytes };
        state.bytes.take_if(|bytes| bytes.len() + len > most);
        if let Some(bytes) = &mut state.bytes {
            bytes.append(write);
        }
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Ready when it has something, or has overflowed.
    pub fn poll_ready(&self, cx: &mut Context) -> Poll<()> {
        let state = &mut *self.state.lock();
        state.waker = Some(cx.waker().clone());
        if state.bytes.as_ref().is_some_and(|it| it.is_empty()) {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    /// For a connection that cannot take anything yet: it is woken to fail if this overflows.
    pub fn check(&self, cx: &mut Context) -> io::Result<()> {
        let _ = self.poll_ready(cx);
        self.state.lock().bytes.as_ref().map(drop).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// As if it had overflowed.
    pub fn close(&self) {
        self.state.lock().bytes = None;
    }

    /// For a connection that has a way to tell of a gap.
    pub fn reopen(&self) {
        self.state.lock().bytes = Some(Held::new(&self.buffers));
    }

    pub fn take(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let state = &mut *self.state.lock();
        let bytes = state.bytes.as_mut().ok_or(io::ErrorKind::OutOfMemory)?;
        out.extend_from_slice(bytes);
        bytes.clear();
        Ok(())
    }
}
