//! Where the control loop probes and pushes, and primaries ask for leases. See [`ringcache_control::admin`].

use std::net::TcpStream;
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use ringcache_control::Topology;
use ringcache_control::admin::{EPOCH_PATH, LEASE_PATH, STATUS_PATH, TOPOLOGY_PATH};
use ringcache_control::http::{Response, respond, serve_connection, text};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::limits::HANDSHAKE;
use crate::listen;
use crate::node::Node;

const MAX_BODY_BYTES: usize = 1 << 20;
/// A push is answered once it has taken effect, or after this with the epoch still in force.
const TAKE_EFFECT: Duration = Duration::from_millis(100);

type BadRequest = Box<dyn std::error::Error + Send + Sync>;

pub async fn serve(node: &'static Node, stream: TcpStream) {
    let (Some(identity), Ok(stream)) = (&node.settings.identity, listen::adopt(stream)) else {
        return;
    };
    if let Ok(Ok(stream)) = timeout(HANDSHAKE, identity.accept(stream)).await {
        // In a task of its own it is no longer among those that strangers can push out.
        tokio::task::spawn_local(serve_connection(stream, |request| handle(node, request)));
    }
}

async fn handle(node: &Node, request: Request<Incoming>) -> Response {
    match (request.method(), request.uri().path()) {
        _ if node.fence.is_stalled() => text(StatusCode::SERVICE_UNAVAILABLE, "a worker hangs"),
        (&Method::POST, LEASE_PATH) => match read_json(request.into_body()).await {
            Ok(ask) => json(&node.fence.with(|leases, now| leases.grant(ask, now))),
            Err(reason) => text(StatusCode::BAD_REQUEST, reason),
        },
        (&Method::GET, STATUS_PATH) => {
            *node.probed_at.lock() = Instant::now();
            json(&node.status())
        }
        (&Method::GET, EPOCH_PATH) => {
            json(&node.orders.borrow().topology.as_ref().map(|it| it.epoch))
        }
        (&Method::GET, TOPOLOGY_PATH) => match &node.orders.borrow().topology {
            Some(topology) => json(&**topology),
            None => text(StatusCode::NOT_FOUND, "this node has no topology yet"),
        },
        (&Method::PUT, TOPOLOGY_PATH) => match take_topology(node, request.into_body()).await {
            Ok(()) => json(&node.status()),
            Err(reason) => text(StatusCode::CONFLICT, reason),
        },
        _ => text(StatusCode::NOT_FOUND, "no such request"),
    }
}

async fn take_topology(node: &Node, body: Incoming) -> Result<(), BadRequest> {
    let topology: Topology = read_json(body).await?;
    let epoch = Some(topology.epoch);
    node.offer(topology)?;
    let _ = timeout(TAKE_EFFECT, node.acted_on.subscribe().wait_for(|it| *it >= epoch)).await;
    Ok(())
}

async fn read_json<T: DeserializeOwned>(body: Incoming) -> Result<T, BadRequest> {
    Ok(serde_json::from_slice(&Limited::new(body, MAX_BODY_BYTES).collect().await?.to_bytes())?)
}

fn json(message: &impl Serialize) -> Response {
    respond(
        StatusCode::OK,
        "application/json",
        serde_json::to_vec(message).expect("it has only string keys"),
    )
}
