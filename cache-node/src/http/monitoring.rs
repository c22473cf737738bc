//! The open port: `/metrics`, `/healthz` and `/readyz`.

use std::net::TcpStream;

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use ringcache_control::http::{Response, respond, serve_connection, text};

use super::{browser, metrics};
use crate::listen;
use crate::node::Node;
use crate::role::finish_batches;

pub async fn serve(node: &'static Node, stream: TcpStream) {
    if let Ok(stream) = listen::adopt(stream) {
        serve_connection(stream, |request| handle(node, request)).await;
    }
}

async fn handle(node: &'static Node, request: Request<Incoming>) -> Response {
    if let Some(refusal) = browser::refusal(&node.settings, request.headers()) {
        return refusal;
    }
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    }
    match request.uri().path() {
        "/metrics" => {
            // On a worker, since this thread must never wait for a lock of the store.
            let stats = node.workers[0].call(|worker| worker.node.store.access(0).stats()).await;
            match metrics::render(node, &stats) {
                Ok(metrics) => respond(StatusCode::OK, prometheus::TEXT_FORMAT, metrics),
                Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
            }
        }
        "/healthz" => {
            finish_batches(node).await;
            text(StatusCode::OK, "ok")
        }
        "/readyz" if node.is_ready() => text(StatusCode::OK, "ok"),
        "/readyz" => {
            text(StatusCode::SERVICE_UNAVAILABLE, "neither a primary nor an in-sync replica")
        }
        _ => text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
    }
}
