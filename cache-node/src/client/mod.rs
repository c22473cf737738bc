//! Clients' connections.

mod connection;
mod crowd;
mod registry;
mod socket;
mod workspace;

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use connection::Connection;
pub use crowd::Crowd;
pub use registry::{Client, Clients};
use ringcache_store::Charge;
pub use socket::Socket;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tracing::debug;
pub use workspace::{Spares, Workspace};

use crate::limits::{CONNECTION_BYTES, HOLD};
use crate::listen;
use crate::node::Node;
use crate::peer::door;
use crate::protocol::Protocol;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Cluster clients assume CRC16, and would send every key to the wrong node.
const NO_CLUSTER_PORT: &[u8] =
    b"-ERR Range partitioning has no cluster port; use the redis port\r\n";

/// A sidecar uses that port all the same, and speaks at once.
const KNOCK_WITHIN: Duration = Duration::from_secs(1);

pub fn serve(worker: &'static Worker, stream: TcpStream, port: Port, protocol: Protocol) {
    let (settings, mut refusal) = (&worker.node.settings, Vec::new());
    protocol.write_error(&mut refusal, None, "ERR max number of clients reached");
    let is_open =
        settings.passwords.is_none() || (protocol == Protocol::Text && settings.is_memcached_open);
    let serve = async move |mut socket: Socket, client: Arc<Client>| {
        client.set_authenticated(is_open);
        let is_shut = port == Port::Cluster && settings.is_ranged;
        let patience = if is_shut { KNOCK_WITHIN } else { Duration::MAX };
        if protocol == Protocol::Resp
            && timeout(patience, door::is_knocking(&mut socket)).await == Ok(true)
        {
            return Box::pin(door::serve(worker, socket, &client)).await;
        } else if is_shut {
            return Box::pin(turn_away(socket, NO_CLUSTER_PORT)).await;
        }
        let session = Session::client(port, protocol, is_open, client);
        // However it ends, there is nobody left to tell.
        let _ = Connection::new(worker, socket, session).run().await;
    };
    admit(worker, stream, &refusal, serve);
}

/// Has a connection served until it ends or is killed, unless the node has too many.
pub fn admit(
    worker: &'static Worker,
    stream: TcpStream,
    refusal: &[u8],
    serve: impl AsyncFnOnce(Socket, Arc<Client>) + 'static,
) {
    let node = worker.node;
    let is_counted = node.clients.count() >= node.limits.prepaid_connections;
    let admitted =
        node.clients.admit(node.limits.connections, stream, |stream, admission| async move {
            let Ok(stream) = listen::adopt(stream) else { return };
            worker.stats.accepted_connections.add(1);
            let _extra = is_counted.then(|| ExtraConnection::new(node));
            let _ = node.store.fit_budget(node.store_time());
            match Socket::accept(node, stream).await {
                Ok(socket) => serve(socket, admission.client.clone()).await,
                Err(error) => debug!(%error, "a client's TLS handshake failed"),
            }
            drop(admission);
        });
    if let Err(mut stream) = admitted {
        worker.stats.rejected_connections.add(1);
        let _ = stream.write_all(refusal);
    }
}

/// The memory of a connection beyond those that the budget has set aside for.
struct ExtraConnection {
    node: &'static Node,
    _charge: Charge,
}

impl ExtraConnection {
    fn new(node: &'static Node) -> Self {
        Self { node, _charge: node.store.budget().charge(CONNECTION_BYTES) }
    }
}

impl Drop for ExtraConnection {
    fn drop(&mut self) {
        self.node.store.note_freed(self.node.limits.connection_bytes);
    }
}

/// Closing with the request unread would reset the connection, and the reason would be lost.
async fn turn_away(mut socket: Socket, reason: &[u8]) {
    let farewell = async {
        socket.write_all(reason).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(HOLD, farewell).await;
}
