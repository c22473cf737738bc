//! The way in for a caller that has only the clients' password: a link that begins on a RESP port.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use ringcache_control::BootId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tracing::debug;

use super::{Hello, Host, Purpose, Stream, VERSIONS, Welcome, frame, hear, oblige, refuse, say};
use crate::client::{Client, Socket};
use crate::commands::is_password;
use crate::credentials::{read_password, read_text, tls};
use crate::limits::HANDSHAKE;
use crate::worker::Worker;

/// No request in RESP begins so.
const KNOCK: u8 = 0x01;

/// What a caller needs to get in. The files are read for each link, so they may change.
#[derive(clap::Args)]
pub struct Keys {
    /// A file that holds the cluster's password. Without one, RINGCACHE_PASSWORD is used if it is set.
    #[arg(long)]
    password_file: Option<PathBuf>,
    /// Use TLS, and trust the authorities in this PEM file. Every node's certificate must be valid for HOST.
    #[arg(long)]
    ca_file: Option<PathBuf>,
}

impl Keys {
    pub fn check(&self) -> anyhow::Result<()> {
        self.ca_file.as_deref().map(read_text).transpose()?;
        read_password(self.password_file.as_deref()).map(drop)
    }

    /// The password is sent only once the other end has said that it is the process `to`, since an
    /// address may have passed to any pod. A wrong or missing one is `PermissionDenied`. Gives the
    /// address that it has reached, too.
    pub async fn knock(
        &self,
        host: &Host,
        to: Option<(SocketAddr, BootId)>,
        purpose: Purpose,
    ) -> io::Result<(Box<dyn Stream>, IpAddr)> {
        let failed = |error: anyhow::Error| io::Error::other(format!("{error:#}"));
        let greet = async {
            let stream = match to {
                Some((address, _)) => TcpStream::connect(address).await?,
                None => TcpStream::connect(host.address()).await?,
            };
            stream.set_nodelay(true)?;
            let ip = stream.peer_addr()?.ip();
            let mut stream: Box<dyn Stream> = match &self.ca_file {
                Some(file) => {
                    Box::new(tls::connect(stream, &host.name, file).await.map_err(failed)?)
                }
                None => Box::new(stream),
            };
            stream.write_u8(KNOCK).await?;
            let hello =
                Hello { versions: VERSIONS, from: None, to: to.map(|(_, boot)| boot), purpose };
            if let Welcome::Password = say(&mut stream, &hello).await? {
                let denied = |reason| io::Error::new(io::ErrorKind::PermissionDenied, reason);
                let password = read_password(self.password_file.as_deref()).map_err(failed)?;
                let password = password.ok_or_else(|| {
                    denied("it needs a password: give --password-file, or set RINGCACHE_PASSWORD")
                })?;
                if let Welcome::Password = say(&mut stream, &password).await? {
                    return Err(denied("the password is wrong"));
                }
            }
            Ok((stream, ip))
        };
        timeout(HANDSHAKE, greet).await?
    }
}

/// Waits for the first byte, and leaves it unread.
pub async fn is_knocking(socket: &mut Socket) -> bool {
    socket.first_byte().await.is_ok_and(|first| first == Some(KNOCK))
}

pub async fn serve(worker: &'static Worker, mut stream: Socket, client: &Client) {
    let node = worker.node;
    let greet = async {
        stream.read_u8().await?;
        let hello = hear(node, &mut stream).await?;
        if node.settings.passwords.is_some() {
            frame::send_json(&mut stream, &Welcome::Password).await?;
            let given: String = frame::receive_greeting(&mut stream).await?;
            if !is_password(node, given.as_bytes()) {
                frame::send_json(&mut stream, &Welcome::Password).await?;
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        client.set_authenticated(true);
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
