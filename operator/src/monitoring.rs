//! The operator's `/metrics` and `/readyz`.

use std::sync::LazyLock;
use std::time::Duration;

use hyper::StatusCode;
use prometheus::{IntCounterVec, IntGauge, TextEncoder};
use prometheus::{register_int_counter_vec, register_int_gauge};
use ringcache_control::Event;
use ringcache_control::http::{Response, respond, serve_connection, text};
use tokio::net::TcpListener;

use crate::cluster::Cluster;

/// Accepting fails when the process is out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

static FAILOVERS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "ringcache_operator_failovers_total",
        "Failed primaries that this operator deposed.",
        &["cache_namespace", "cache", "primary", "evidence", "keys"]
    )
    .expect("the names are valid")
});

pub static LEADS: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("ringcache_operator_leader", "1 while this operator applies manifests.")
        .expect("the name is valid")
});

pub fn count(cluster: &Cluster, event: &Event) {
    let (primary, evidence, keys) = match event {
        Event::Promoted { from, evidence, .. } => (from, evidence, "kept"),
        Event::Lost { name, evidence, .. } => (name, evidence, "lost"),
        _ => return,
    };
    let labels: [&str; 5] = [&cluster.namespace, &cluster.name, primary, evidence.name(), keys];
    FAILOVERS.with_label_values(&labels).inc();
}

pub async fn serve(listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve_connection(stream, |request| {
                std::future::ready(answer(request.uri().path()))
            }))),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

fn answer(path: &str) -> Response {
    match path {
        "/metrics" => match TextEncoder.encode_to_string(&prometheus::gather()) {
            Ok(metrics) => respond(StatusCode::OK, prometheus::TEXT_FORMAT, metrics),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error),
        },
        "/readyz" => text(StatusCode::OK, "ok"),
        _ => text(StatusCode::NOT_FOUND, "try /metrics or /readyz"),
    }
}
