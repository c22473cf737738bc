//! The open port.

use crate::support::{Client, MIB, Server, wait_until};

#[test]
fn health_and_metrics_need_no_password_and_show_no_key() {
    let server = Server::listening(Server::spawn(&[], &[("RINGCACHE_PASSWORD", "sesame")]));
    let mut client = server.client();
    for command in ["AUTH sesame", "SET secret-key secret-value"] {
        assert_eq!(client.call(command), "+OK");
    }
    client.call("secret-command");
    for path in ["/healthz", "/readyz", "/metrics"] {
        let (status, body) = server.http(&format!("GET {path}"));
        assert!(status == 200 && !body.contains("secret") && !body.contains("sesame"), "{body}");
    }
}

#[test]
fn metrics_count_what_clients_did() {
    let server = Server::start(&["--memory", "64Mi", "--workers", "2"]);
    // Connections go to the workers in turn, so both have something to add.
    for key in ["a", "b"] {
        let mut client = server.client();
        for command in ["SET ? x", "GET ?", "GET ?", "GET missing", "INCR ?"] {
            client.call(&command.replace('?', key));
        }
    }
    let expected = [
        ("keys", 2),
        ("hits_total", 4),
        ("misses_total", 2),
        ("commands_total{command=\"get\"}", 6),
        ("command_errors_total{command=\"get\"}", 0),
        ("command_errors_total{command=\"incr\"}", 2),
        ("connections_total{outcome=\"accepted\"}", 2),
        ("memory_limit_bytes", 64 * MIB),
        ("role{role=\"primary\"}", 1),
        ("role{role=\"replica\"}", 0),
    ];
    for (series, value) in expected {
        assert_eq!(server.metric(series), value, "{series}");
    }
    wait_until("the clients are counted out", || server.metric("connections") == 0);
}

#[test]
fn other_paths_and_methods_are_refused() {
    let server = Server::start(&[]);
    assert_eq!(server.http("GET /v1/topology").0, 404);
    assert_eq!(server.http("POST /metrics").0, 405);
    assert_eq!(server.http("HEAD /healthz"), (200, String::new()));
}

#[test]
fn latency_is_sampled_by_family() {
    let node = Server::start(&[]);
    let mut client = node.client();
    (0..1000).for_each(|_| _ = [client.call("GET a"), client.call("HGET b c")]);
    for family in ["strings", "hashes"] {
        let samples =
            node.metric(&format!("request_duration_seconds_count{{family=\"{family}\"}}"));
        assert!((1..200).contains(&samples), "{samples} of {family}");
    }
}

#[test]
fn idle_connections_keep_no_probe_out() {
    let node = Server::start(&[]);
    let _idle = Vec::from_iter((0..300).map(|_| Client::connect(node.metrics)));
    assert_eq!(node.http("GET /healthz").0, 200);
}
