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
use futures_util::future::Abortable;
pub use registry::{Client, Clients};
pub use socket::Socket;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tracing::debug;
pub use workspace::{Spares, Workspace};

use crate::limits::{CONNECTION_BYTES, HOLD};
use crate::listen;
use crate::peer::door;
use crate::protocol::Protocol;
use crate::session::{Port, Session};
use crate::worker::Worker;

/// Cluster clients assume CRC16, and would send every key to the wrong node.
const NO_CLUSTER_PORT: &[u8] =
    b"-ERR Range partitioning has no cluster port; use the redis port\r\n";

/// A sidecar uses that port all the same, and speaks at once.
const KNOCK_WITHIN: Duration = Duration::from_secs(1);

pub async fn serve(worker: &'static Worker, stream: TcpStream, port: Port, protocol: Protocol) {
    let (settings, mut refusal) = (&worker.node.settings, Vec::new());
    protocol.write_error(&mut refusal, None, "ERR max number of clients reached");
    let is_open =
        settings.passwords.is_none() || (protocol == Protocol::Text && settings.is_memcached_open);
    let serve = async |mut socket: Socket, client: Arc<Client>| {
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
    admit(worker, stream, refusal, serve).await;
}

/// Serves a connection until it ends or is killed, unless the node has too many.
pub async fn admit(
    worker: &'static Worker,
    mut stream: TcpStream,
    refusal: Vec<u8>,
    serve: impl AsyncFnOnce(Socket, Arc<Client>),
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
    let Ok(stream) = listen::adopt(stream) else { return };
    worker.stats.accepted_connections.add(1);
    let is_counted = node.clients.count() > node.limits.prepaid_connections;
    let _charge = node.store.budget().charge(if is_counted { CONNECTION_BYTES } else { 0 });
    let _ = node.store.fit_budget(node.store_time());
    match Socket::accept(node, stream).await {
        Ok(socket) => _ = Abortable::new(serve(socket, admission.client.clone()), aborted).await,
        Err(error) => debug!(%error, "a client's TLS handshake failed"),
    }
    if is_counted {
        node.store.note_freed(node.limits.connection_bytes);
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
