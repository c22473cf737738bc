//! A connection to a server, with TLS or without.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::server::client::Client;

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub password: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { address, password: None, tls: None }
    }
}

impl Endpoint {
    /// The stream is past any greeting, and does not block.
    pub fn open(&self) -> Result<Box<dyn Stream>> {
        let Self { address, password, tls } = self;
        let mut stream =
            TcpStream::connect(address).with_context(|| format!("connecting to {address}"))?;
        stream.set_nodelay(true)?;
        if let Some(password) = password {
            Client::over(stream.try_clone()?)?.authenticate(password)?;
        }
        let Some(config) = tls else {
            stream.set_nonblocking(true)?;
            return Ok(Box::new(stream));
        };
        let mut session = ClientConnection::new(config.clone(), address.ip().into())?;
        session.complete_io(&mut stream).context("shaking hands")?;
        stream.set_nonblocking(true)?;
        Ok(Box::new(StreamOwned::new(session, stream)))
    }
}
