//! Serving small HTTP requests: a node's admin port, and the metrics of nodes and operators.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::timing::REQUEST_HEAD;

/// The least that hyper allows, and more than any request here needs for its head.
const BUFFER_BYTES: usize = 8 << 10;

pub type Response = hyper::Response<Full<Bytes>>;

pub async fn serve_connection<F: Future<Output = Response>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let response = handle(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(REQUEST_HEAD).max_buf_size(BUFFER_BYTES);
    // The caller sees any failure on its own side.
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn text(status: StatusCode, message: impl std::fmt::Display) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}
