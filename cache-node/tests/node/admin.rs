//! Whom a node takes its topology from.

use std::io::Read;

use ringcache_control::admin::Holding;
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{AdminClient, AdminError, ClusterId, Epoch, Ring, Topology};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Client, Cluster, Managed, block_on};

/// A primary at epoch 5 with one key, and a node to which a topology could give its place.
fn primary_and_rival(cluster: &Cluster) -> (Managed, Managed) {
    let (primary, rival) = (cluster.start("primary", &[]), cluster.start("rival", &[]));
    primary.follow(&Cluster::topology(5, &primary, &[]));
    assert_eq!(primary.client().call("SET key kept"), "+OK");
    (primary, rival)
}

fn assert_unmoved(primary: &Managed) {
    assert_eq!(primary.topology().unwrap(), Cluster::topology(5, primary, &[]));
    assert_eq!(primary.client().call("GET key"), "$4|kept");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(answer: Result<T, AdminError>, code: u16, words: &str) {
    let Err(AdminError::Refused { status, reason }) = answer else { panic!("{answer:?}") };
    assert!(status == code && reason.contains(words), "{status}: {reason}");
}

#[test]
fn a_new_node_holds_requests_until_it_has_a_topology() {
    let node = Cluster::new().start("node", &[]);
    let status = node.status();
    assert_eq!((&*status.name, status.epoch, status.holding), ("node", None, Holding::Nothing));
    assert_refused(node.topology(), 404, "no topology");
    assert_eq!([node.http("GET /healthz").0, node.http("GET /readyz").0], [200, 503]);

    let mut client = node.client();
    client.send(b"PING\r\nINCR count\r\n");
    assert_eq!(client.read(), "+PONG");
    node.follow(&Cluster::topology(1, &node, &[]));
    assert_eq!(client.read(), ":1");
    assert!(node.is_ready());
}

#[test]
fn only_a_newer_epoch_changes_the_topology() {
    let (primary, rival) = primary_and_rival(&Cluster::new());
    for epoch in [4, 5] {
        assert_refused(primary.push(&Cluster::topology(epoch, &rival, &[])), 409, "epoch 5");
    }
    // The control loop sends it again when an answer was lost.
    assert_eq!(primary.push(&Cluster::topology(5, &primary, &[])).unwrap().epoch, Some(Epoch(5)));
    assert_unmoved(&primary);

    primary.follow(&Cluster::topology(6, &rival, &[]));
    assert!(primary.cluster_client().call("GET key").starts_with("-MOVED"));
}

#[test]
fn a_topology_of_another_cluster_or_a_broken_one_is_refused() {
    let (primary, rival) = primary_and_rival(&Cluster::new());
    let newer = || Cluster::topology(6, &rival, &[]);
    let cases = [
        (Topology { cluster: ClusterId("other".into()), ..newer() }, "belongs to cluster"),
        (Topology { format: 99, ..newer() }, "format 99"),
        (Topology { ring: Ring::balanced(2), ..newer() }, "shard 1"),
    ];
    for (topology, words) in cases {
        assert_refused(primary.push(&topology), 409, words);
    }
    assert_refused(primary.push_document(b"{}"), 409, "missing field");
    assert_unmoved(&primary);
}

#[test]
fn a_certificate_of_another_cluster_gets_nowhere() {
    let cluster = Cluster::new();
    let (primary, rival) = primary_and_rival(&cluster);
    // A bundle is a certificate, its authority's and a key. With our authority in the middle the
    // stranger trusts the node, so any refusal is the node's.
    let [ours, theirs] = [&cluster.authority, &Authority::generate().unwrap()]
        .map(|authority| authority.issue_node().unwrap());
    let [ours, theirs] = [&ours, &theirs]
        .map(|bundle| Vec::from_iter(bundle.split_inclusive("-----END CERTIFICATE-----")));
    let stranger = Identity::from_pem(&[theirs[0], ours[1], theirs[2]].concat()).unwrap();

    block_on(async {
        let document = serde_json::to_vec(&Cluster::topology(6, &rival, &[])).unwrap();
        let mut client = AdminClient::new(stranger.clone(), primary.member.admin);
        assert!(client.push(document.into()).await.is_err());
        for port in [primary.member.admin, primary.member.peer] {
            // In TLS 1.3 a client learns that it was refused only when it reads.
            let mut stream = stranger.connect(port).await.unwrap();
            stream.flush().await.unwrap();
            let error = stream.read_u8().await.unwrap_err();
            assert!(error.to_string().contains("alert"), "{error}");
        }
    });
    assert_unmoved(&primary);
}

#[test]
fn a_caller_without_a_certificate_gets_nowhere() {
    let cluster = Cluster::new();
    let (primary, rival) = primary_and_rival(&cluster);
    let document = serde_json::to_string(&Cluster::topology(6, &rival, &[])).unwrap();
    let head = format!("PUT /v1/topology HTTP/1.1\r\nContent-Length: {}\r\n\r\n", document.len());
    for (port, request) in
        [(primary.member.admin, head + &document), (primary.member.peer, "FLUSHALL\r\n".into())]
    {
        let (mut client, mut answer) = (Client::connect(port), Vec::new());
        client.send(request.as_bytes());
        let _ = client.stream().read_to_end(&mut answer);
        // 21 begins a TLS alert.
        assert!(matches!(answer[..], [] | [21, ..]), "{}", answer.escape_ascii());
    }

    for port in [primary.member.admin, primary.member.peer] {
        let error = block_on(read_anonymously(&cluster.authority, port)).unwrap_err();
        assert!(error.to_string().contains("CertificateRequired"), "{error}");
    }
    assert_unmoved(&primary);
}

#[test]
fn a_peer_of_a_later_release_is_served_if_it_still_speaks_this_ones_version() {
    let cluster = Cluster::new();
    let (primary, _) = primary_and_rival(&cluster);
    let identity = Identity::from_pem(&cluster.authority.issue_node().unwrap()).unwrap();
    for (oldest, expected) in [(1, "proceed"), (2, "speaks versions 1..=1")] {
        let versions = serde_json::json!({"start": oldest, "end": 2});
        let hello = serde_json::json!({
            "versions": versions, "from": 1, "to": primary.member.boot, "purpose": "subscribe", "new": 1,
        });
        let welcome = block_on(async {
            let (mut stream, hello) =
                (identity.connect(primary.member.peer).await?, hello.to_string());
            stream.write_u32_le(hello.len() as u32).await?;
            stream.write_all(hello.as_bytes()).await?;
            let mut welcome = vec![0; stream.read_u32_le().await? as usize];
            stream.read_exact(&mut welcome).await.map(|_| String::from_utf8(welcome).unwrap())
        });
        assert!(welcome.as_ref().unwrap().contains(expected), "{welcome:?}");
    }
}

/// Over TLS, as a client that trusts the node and has nothing to show for itself.
async fn read_anonymously(
    authority: &Authority,
    port: std::net::SocketAddr,
) -> std::io::Result<u8> {
    use tokio_rustls::rustls::pki_types::CertificateDer;
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::{ClientConfig, RootCertStore};

    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.to_pem().as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the node has")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config));
    let name = "node.ringcache.internal".try_into().unwrap();
    connector.connect(name, tokio::net::TcpStream::connect(port).await?).await?.read_u8().await
}
