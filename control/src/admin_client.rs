//! The calling side of [`admin`](crate::admin).

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::admin::{Ask, EPOCH_PATH, Grant, LEASE_PATH, NodeStatus, STATUS_PATH, TOPOLOGY_PATH};
use crate::tls::Identity;
use crate::{Epoch, FailoverTimeout, Topology, timing};

/// No topology is larger: it has to fit in a ConfigMap.
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Spaces out the handshakes of the whole process. On a slow CPU, hundreds at once would all time
/// out and all start again, for ever. No turn waits on a node, so a slow one delays no other.
static HANDSHAKE_TURN: Mutex<()> = Mutex::const_new(());

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("cannot connect: {0}")]
    Connect(#[from] io::Error),
    #[error("the connection failed: {0}")]
    Http(Box<dyn Error + Send + Sync>),
    #[error("the node answered {status}: {reason}")]
    Refused { status: StatusCode, reason: String },
    #[error("the node's answer is not understood: {0}")]
    Json(#[from] serde_json::Error),
}

/// Calls one node over one connection, which it opens again after any failure.
pub struct AdminClient {
    identity: Identity,
    address: SocketAddr,
    link: Option<Link>,
    /// For one request, with its handshake.
    limit: Duration,
}

struct Link {
    sender: SendRequest<Full<Bytes>>,
    /// Dropping this closes the socket, even to a node that hangs.
    _io: JoinSet<hyper::Result<()>>,
}

impl AdminClient {
    pub fn new(identity: Identity, address: SocketAddr) -> Self {
        Self { identity, address, link: None, limit: FailoverTimeout::default().silence() }
    }

    pub fn set_timeout(&mut self, timeout: FailoverTimeout) {
        self.limit = timeout.silence();
    }

    pub async fn ask(&mut self, ask: Ask) -> Result<Grant, AdminError> {
        self.call(Method::POST, LEASE_PATH, serde_json::to_vec(&ask)?.into()).await
    }

    pub async fn status(&mut self) -> Result<NodeStatus, AdminError> {
        self.call(Method::GET, STATUS_PATH, Bytes::new()).await
    }

    pub async fn epoch(&mut self) -> Result<Option<Epoch>, AdminError> {
        self.call(Method::GET, EPOCH_PATH, Bytes::new()).await
    }

    pub async fn topology(&mut self) -> Result<Topology, AdminError> {
        self.call(Method::GET, TOPOLOGY_PATH, Bytes::new()).await
    }

    /// `document` is a [`Topology`] as JSON, encoded once for all the nodes.
    pub async fn push(&mut self, document: Bytes) -> Result<NodeStatus, AdminError> {
        self.call(Method::PUT, TOPOLOGY_PATH, document).await
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<T, AdminError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, self.address.to_string())
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .map_err(http)?;
        let limit = self.limit;
        let exchange = tokio::time::timeout(limit, self.exchange(request));
        match exchange.await.map_err(|_| AdminError::Timeout(limit))?? {
            (StatusCode::OK, body) => Ok(serde_json::from_slice(&body)?),
            (status, body) => {
                let reason = String::from_utf8_lossy(&body).trim().to_owned();
                Err(AdminError::Refused { status, reason })
            }
        }
    }

    /// The link is put back only after a whole exchange, so no answer meets the wrong request.
    async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), AdminError> {
        let mut link = match self.link.take() {
            Some(link) if !link.sender.is_closed() => link,
            _ => self.connect().await?,
        };
        link.sender.ready().await.map_err(http)?;
        let (head, body) = link.sender.send_request(request).await.map_err(http)?.into_parts();
        let body =
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(AdminError::Http)?;
        self.link = Some(link);
        Ok((head.status, body.to_bytes()))
    }

    async fn connect(&self) -> Result<Link, AdminError> {
        let stream = TcpStream::connect(self.address).await?;
        {
            let _turn = HANDSHAKE_TURN.lock().await;
            tokio::time::sleep(timing::HANDSHAKE_SPACING).await;
        }
        let stream = self.identity.connect_over(stream).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(http)?;
        let mut io = JoinSet::new();
        io.spawn(connection);
        Ok(Link { sender, _io: io })
    }
}

fn http(error: impl Error + Send + Sync + 'static) -> AdminError {
    AdminError::Http(error.into())
}
