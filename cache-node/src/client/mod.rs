//! Clients' connections.

mod connection;
mod registry;
mod workspace;

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use connection::Connection;
use futures_util::future::Abortable;
pub use registry::{Client, Clients};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
pub use workspace::{Spares, Workspace};

use crate::limits::HOLD;
use crate::listen;
use crate::peer::door;
use crate::protocol::Protocol;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Cluster clients assume CRC16, and would send every key to the wrong node.
const NO_CLUSTER_PORT: &[u8] =
    b"-ERR Range partitioning has no cluster port; use the redis port\r\n";

pub async fn serve(worker: &'static Worker, stream: TcpStream, port: Port, protocol: Protocol) {
    let mut refusal = Vec::new();
    protocol.write_error(&mut refusal, None, "ERR max number of clients reached");
    let serve = async |mut stream: tokio::net::TcpStream, client| {
        if protocol == Protocol::Resp && door::is_knocking(&stream).await {
            return Box::pin(door::serve(worker, stream)).await;
        } else if port == Port::Cluster && worker.node.settings.is_ranged {
            let _ = stream.write_all(NO_CLUSTER_PORT).await;
            let _ = stream.shutdown().await;
            // Closing with the request unread would reset the connection.
            let _ = timeout(HOLD, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
            return;
        }
        let session =
            Session::client(port, protocol, worker.node.settings.password.is_none(), client);
        // However it ends, there is nobody left to tell.
        let _ = Connection::new(worker, stream, session).run().await;
    };
    admit(worker, stream, refusal, serve).await;
}

/// Serves a connection until it ends or is killed, unless the node has too many.
pub async fn admit(
    worker: &'static Worker,
    mut stream: TcpStream,
    refusal: Vec<u8>,
    serve: impl AsyncFnOnce(tokio::net::TcpStream, Arc<Client>),
) {
    let (Ok(address), Ok(local)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let node = worker.node;
    let Some((admission, aborted)) = node.clients.admit(node.limits.connections, address, local)
    else {
        worker.stats.rejected_connections.add(1);
        let _ = stream.write_all(&refusal);
        return;
    };
    drop(refusal);
    if let Ok(stream) = listen::adopt(stream) {
        worker.stats.accepted_connections.add(1);
        let _ = Abortable::new(serve(stream, admission.client.clone()), aborted).await;
    }
}

/// Keeps the process from exiting while it lasts.
pub struct Busy(&'static Worker);

impl Busy {
    #[inline]
    pub fn new(worker: &'static Worker) -> Self {
        worker.busy_connections.update(|count| count + 1);
        Self(worker)
    }
}

impl Drop for Busy {
    #[inline]
    fn drop(&mut self) {
        self.0.busy_connections.update(|count| count - 1);
    }
}
