//! A client's connection, with TLS or without.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use ringcache_store::Charge;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;

use crate::buffer::Buffer;
use crate::limits::{HANDSHAKE, RETRY, TLS_CONNECTION_BYTES, TLS_HANDSHAKE_BYTES};
use crate::node::Node;
use crate::outlet::Outlet;

pub enum Socket {
    Plain(TcpStream),
    Tls(Box<(TlsStream<TcpStream>, Charge)>),
}

impl Socket {
    pub async fn accept(node: &Node, stream: TcpStream) -> io::Result<Self> {
        let Some(server) = &node.settings.tls else { return Ok(Self::Plain(stream)) };
        let shake_hands = async {
            stream.readable().await?;
            while node.buffers.is_exceeded() {
                sleep(RETRY).await;
            }
            let charge = node.store.budget().charge(TLS_CONNECTION_BYTES);
            let _handshake = node.buffers.charge(TLS_HANDSHAKE_BYTES);
            node.store.fit_budget(node.store_time()).map_err(io::Error::other)?;
            Ok(Self::Tls(Box::new((server.accept(stream).await?, charge))))
        };
        Box::pin(timeout(HANDSHAKE, shake_hands)).await?
    }

    /// Waits for it, and leaves it unread.
    pub async fn first_byte(&mut self) -> io::Result<Option<u8>> {
        let mut first = [0];
        Ok(match self {
            Self::Plain(stream) => (stream.peek(&mut first).await? > 0).then_some(first[0]),
            Self::Tls(tls) => tls.0.fill_buf().await?.first().copied(),
        })
    }

    /// It may be ready with nothing to read.
    #[inline]
    pub fn poll_read_ready(&self, cx: &mut Context) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(stream) => stream.poll_read_ready(cx),
            Self::Tls(_) => Poll::Ready(Ok(())),
        }
    }

    /// As [`Buffer::poll_fill`]. After a system call the CPU's caches are cold, so the usual read
    /// keeps clear of tokio's and libc's layers. After an error, they find the stream ended.
    #[inline(always)]
    pub fn poll_receive(&mut self, cx: &mut Context, input: &mut Buffer) -> Poll<io::Result<()>> {
        let before = input.len();
        if let Self::Plain(stream) = self
            && input.may_fill_at_once()
        {
            let receive = |bytes: &mut Vec<u8>| {
                recv(&*stream, spare_capacity(bytes), RecvFlags::empty())?;
                // A short read has emptied the socket, which this tells the event loop.
                if bytes.len() < bytes.capacity() {
                    Err(io::ErrorKind::WouldBlock.into())
                } else {
                    Ok(())
                }
            };
            let _ = stream.try_io(Interest::READABLE, || input.append(receive));
        }
        if input.len() > before { Poll::Ready(Ok(())) } else { input.poll_fill(cx, self) }
    }

    /// Says whether that was all. A socket nearly always has room, so the event loop is not asked.
    #[inline]
    pub fn send_what_fits(&mut self, output: &mut Buffer) -> io::Result<bool> {
        let Self::Plain(stream) = self else {
            return Ok(output
                .poll_drain(&mut Context::from_waker(Waker::noop()), self)?
                .is_ready());
        };
        if !output.is_empty() {
            // Rust programs ignore SIGPIPE, so no flag is needed against it.
            match send(stream, output.pending(), SendFlags::empty()) {
                Ok(sent) => output.consume(sent),
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(output.is_empty())
    }

    #[inline]
    pub fn outlet(&self) -> Option<Outlet<'_>> {
        let Self::Plain(stream) = self else { return None };
        Some(Outlet::new(stream.as_fd()))
    }

    /// It has taken bytes that it has not yet passed to the kernel.
    pub fn has_unsent(&self) -> bool {
        matches!(self, Self::Tls(tls) if tls.0.get_ref().1.wants_write())
    }
}

macro_rules! either {
    ($socket:ident . $($call:tt)+) => {
        match $socket.get_mut() {
            Socket::Plain(stream) => Pin::new(stream).$($call)+,
            Socket::Tls(tls) => Pin::new(&mut tls.0).$($call)+,
        }
    };
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        either!(self.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        either!(self.poll_shutdown(cx))
    }
}
