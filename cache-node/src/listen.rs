//! Listening sockets.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tracing::warn;

use crate::limits::SOCKET_UNSENT_BYTES;
use crate::node::Node;
use crate::worker::Worker;

/// The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;
/// Finds the connections of clients whose machine is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(120));
/// Accepting fails when descriptors run out, and would then fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Calls `accepted` with each connection, for as long as the process lives.
pub async fn accept_all(listener: TcpListener, mut accepted: impl FnMut(TcpStream)) {
    let listener = tokio::net::TcpListener::from_std(listener).expect("it is a listening socket");
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => accepted(stream),
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Hands the listener's connections to the workers in turn.
pub fn share_out(
    node: &'static Node,
    listener: TcpListener,
    serve: impl Fn(&'static Worker, TcpStream) + Copy + Send + 'static,
) {
    let mut workers = node.workers.iter().cycle();
    node.workers[0].spawn(move |_| {
        accept_all(listener, move |stream| {
            let worker = workers.next().expect("a node has a worker");
            worker.send(Box::new(move |worker| serve(worker, stream)));
        })
    });
}

/// Makes an accepted connection part of this thread's event loop.
pub fn adopt(stream: TcpStream) -> io::Result<tokio::net::TcpStream> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    SockRef::from(&stream).set_tcp_notsent_lowat(SOCKET_UNSENT_BYTES)?;
    tokio::net::TcpStream::from_std(stream)
}
