//! Clients' connections.

mod connection;
mod workspace;

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;

use connection::Connection;
pub use workspace::{Spares, Workspace};

use crate::listen;
use crate::session::{Port, Session};
use crate::worker::Worker;

pub async fn serve(worker: &'static Worker, mut stream: TcpStream, port: Port) {
    let node = worker.node;
    if node.connections.fetch_add(1, Relaxed) >= node.limits.connections {
        worker.stats.rejected_connections.add(1);
        let _ = stream.write_all(b"-ERR max number of clients reached\r\n");
    } else if let (Ok(local), Ok(stream)) = (stream.local_addr(), listen::adopt(stream)) {
        worker.stats.accepted_connections.add(1);
        let session = Session::client(port, node.settings.password.is_none(), local.ip());
        // However it ends, there is nobody left to tell.
        let _ = Connection::new(worker, stream, session).run().await;
    }
    node.connections.fetch_sub(1, Relaxed);
}

/// Cluster clients assume CRC16, and would send every key to the wrong node.
pub async fn refuse_cluster_client(mut stream: TcpStream) {
    let _ =
        stream.write_all(b"-ERR Range partitioning has no cluster port; use the redis port\r\n");
}

/// Keeps the process from exiting while it lasts.
struct Busy(&'static Worker);

impl Busy {
    #[inline]
    fn new(worker: &'static Worker) -> Self {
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
