//! The way in for a caller that has only the clients' password: a link that begins on a RESP port.

use std::io;

use ringcache_control::BootId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::timeout;
use tracing::debug;

use super::{Hello, Purpose, VERSIONS, Welcome, frame, hear, oblige, refuse, say};
use crate::commands::is_password;
use crate::limits::HANDSHAKE;
use crate::worker::Worker;

/// No request in RESP begins so.
const KNOCK: u8 = 0x01;

/// The password is sent only once the other end has said that it is the process `to`, since an
/// address may have passed to any pod. A wrong or missing one is `PermissionDenied`.
pub async fn knock(
    address: impl ToSocketAddrs,
    to: Option<BootId>,
    purpose: Purpose,
    password: Option<&str>,
) -> io::Result<TcpStream> {
    let greet = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_u8(KNOCK).await?;
        let hello = Hello { versions: VERSIONS, from: None, to, purpose };
        if let Welcome::Password = say(&mut stream, &hello).await? {
            let denied = |reason| io::Error::new(io::ErrorKind::PermissionDenied, reason);
            let password = password.ok_or_else(|| {
                denied("it needs a password: give --password-file, or set RINGCACHE_PASSWORD")
            })?;
            if let Welcome::Password = say(&mut stream, &password).await? {
                return Err(denied("the password is wrong"));
            }
        }
        Ok(stream)
    };
    timeout(HANDSHAKE, greet).await?
}

/// Waits for the first byte, and leaves it unread.
pub async fn is_knocking(stream: &TcpStream) -> bool {
    let mut first = [0];
    stream.peek(&mut first).await.is_ok() && first == [KNOCK]
}

pub async fn serve(worker: &'static Worker, mut stream: TcpStream) {
    let node = worker.node;
    let greet = async {
        stream.read_u8().await?;
        let hello = hear(node, &mut stream).await?;
        if node.settings.password.is_some() {
            frame::send_json(&mut stream, &Welcome::Password).await?;
            let given: String = frame::receive_greeting(&mut stream).await?;
            if !is_password(node, given.as_bytes()) {
                frame::send_json(&mut stream, &Welcome::Password).await?;
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        io::Result::Ok(hello.purpose)
    };
    let result = match timeout(HANDSHAKE, greet).await {
        Ok(Ok(purpose)) => oblige(worker, Box::new(stream), purpose, None).await,
        Ok(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
        _ => refuse(&mut stream, "that is no greeting").await,
    };
    if let Err(error) = result {
        debug!(%error, "a sidecar's link ended");
    }
}
