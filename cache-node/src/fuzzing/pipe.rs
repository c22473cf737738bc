//! A link in memory.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Longer inputs come in larger pieces, or splitting them would take all the time.
const MOST_READS: usize = 4096;

/// Gives its input `step` bytes at a time and then ends, and keeps what is written to it.
pub struct Pipe<'a> {
    input: &'a [u8],
    step: usize,
    pub output: Vec<u8>,
}

impl<'a> Pipe<'a> {
    pub fn new(input: &'a [u8], step: usize) -> Self {
        Self { input, step: step.max(input.len() / MOST_READS), output: Vec::new() }
    }
}

pub fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

impl AsyncRead for Pipe<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let piece;
        (piece, self.input) =
            self.input.split_at(self.step.min(self.input.len()).min(buffer.remaining()));
        buffer.put_slice(piece);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.output.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
