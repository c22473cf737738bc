//! The operator's `/metrics` and `/readyz`.

pub mod counters;
pub mod gauges;

use std::time::Duration;

use hyper::StatusCode;
use prometheus::TextEncoder;
use prometheus::proto::MetricFamily;
use ringcache_control::http::{Response, respond, serve_connection, text};
use tokio::net::TcpListener;

/// Accepting fails when the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Not `namespace`, which Prometheus sets to the operator's own.
const CACHE_LABELS: [&str; 2] = ["cache_namespace", "cache"];

type Gauges = prometheus::Result<Vec<MetricFamily>>;

fn labelled<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&CACHE_LABELS[..], more].concat()
}

pub async fn serve(
    listener: TcpListener,
    gauges: impl Fn() -> Gauges + Clone + Send + Sync + 'static,
) {
    loop {
        let gauges = gauges.clone();
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve_connection(stream, move |request| {
                std::future::ready(answer(request.uri().path(), &gauges))
            }))),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

fn answer(path: &str, gauges: impl Fn() -> Gauges) -> Response {
    let page = || TextEncoder.encode_to_string(&[gauges()?, prometheus::gather()].concat());
    match path {
        "/metrics" => match page() {
            Ok(metrics) => respond(StatusCode::OK, prometheus::TEXT_FORMAT, metrics),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
        },
        "/readyz" => text(StatusCode::OK, "ok"),
        _ => text(StatusCode::NOT_FOUND, "try /metrics or /readyz"),
    }
}
