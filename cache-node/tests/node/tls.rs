//! TLS on the clients' ports.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rcgen::{CertifiedKey, KeyPair};
use ringcache_control::tls::client_port_provider;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use tempfile::TempDir;

use crate::support::{
    Client, Local, MIB, Process, Reply, Server, Sidecar, request, throughout, wait_until,
};

type Pair = CertifiedKey<KeyPair>;

struct Secure(BufReader<StreamOwned<ClientConnection, TcpStream>>);

fn install(directory: &TempDir) -> Pair {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(directory.path().join("tls.crt"), pair.cert.pem()).unwrap();
    std::fs::write(directory.path().join("tls.key"), pair.signing_key.serialize_pem()).unwrap();
    pair
}

fn flag(directory: &TempDir) -> String {
    format!("--tls-dir={}", directory.path().display())
}

impl Secure {
    fn connect(
        address: SocketAddr,
        trusted: &Pair,
        version: &'static SupportedProtocolVersion,
    ) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.cert.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(client_port_provider().into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tls = ClientConnection::new(Arc::new(config), address.ip().into()).unwrap();
        let mut socket = Client::connect(address).stream().try_clone()?;
        tls.complete_io(&mut socket)?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    fn call(&mut self, command: &str) -> Reply {
        self.send(&Client::encode_line(command));
        Reply::read(&mut self.0).unwrap()
    }
}

#[test]
fn every_client_port_speaks_tls_and_nothing_else() {
    let directory = TempDir::new().unwrap();
    let pair = install(&directory);
    let local = Local::three_shards(&[&flag(&directory)]);
    let node = &local.nodes[0];
    let exchanges = [
        (node.redis, "SET cash 1\r\n", "+OK"),
        (node.cluster, "PING\r\n", "+PONG"),
        (node.memcached, "get cash\r\n", "VALUE cash 0 1"),
        (node.http, "GET /v1/keys/cash HTTP/1.1\r\n\r\n", "HTTP/1.1 200"),
    ];
    for (address, request, reply) in exchanges {
        for version in [&TLS12, &TLS13] {
            let (mut client, mut got) =
                (Secure::connect(address, &pair, version).unwrap(), vec![0; reply.len()]);
            client.send(request.as_bytes());
            client.0.read_exact(&mut got).unwrap();
            assert_eq!(String::from_utf8_lossy(&got), reply);
        }
        let (mut plain, mut got) = (Client::connect(address), Vec::new());
        plain.send(request.as_bytes());
        let _ = plain.stream().read_to_end(&mut got);
        assert!(!got.starts_with(reply.as_bytes()));
    }
}

#[test]
fn large_values_long_pipelines_and_messages_pass() {
    let directory = TempDir::new().unwrap();
    let pair = install(&directory);
    let node = Server::start(&[&flag(&directory)]);
    let [mut client, mut subscriber] =
        [(); 2].map(|()| Secure::connect(node.redis, &pair, &TLS13).unwrap());
    subscriber.call("SUBSCRIBE news");
    assert_eq!(client.call("PUBLISH news hi"), ":1");
    assert_eq!(Reply::read(&mut subscriber.0).unwrap(), "*3|$7|message|$4|news|$2|hi");
    for len in [1, 8191, 16_384, 100_000, 3 * MIB] {
        let (value, count) = (vec![b'x'; len], (12 * MIB / len).min(3000));
        client.send(&[request!["SET", "a", value], request!["GET", "a"].repeat(count)].concat());
        assert_eq!(Reply::read(&mut client.0).unwrap(), "+OK");
        (0..count).for_each(|_| {
            assert_eq!(Reply::read(&mut client.0).unwrap(), Reply::bulk(Some(&value)))
        });
    }
}

#[test]
fn a_new_certificate_is_used_with_no_restart_and_a_broken_one_is_not() {
    let directory = TempDir::new().unwrap();
    let first = install(&directory);
    let node = Server::start(&[&flag(&directory)]);
    let mut client = Secure::connect(node.redis, &first, &TLS13).unwrap();
    throughout([|| assert_eq!(client.call("PING"), "+PONG")], || {
        std::fs::write(directory.path().join("tls.key"), "secret").unwrap();
        let warning =
            node.process.lines().find(|line| line.contains("keeping the credentials")).unwrap();
        assert!(warning.contains("tls.key has no") && !warning.contains("secret"), "{warning}");
        assert!(Secure::connect(node.redis, &first, &TLS13).is_ok());
        let second = install(&directory);
        wait_until("it has the new certificate", || {
            Secure::connect(node.redis, &second, &TLS13).is_ok()
        });
    });
}

#[test]
fn a_sidecar_checks_the_nodes_certificates() {
    let [directory, other] = [(); 2].map(|()| TempDir::new().unwrap());
    let _ = [&directory, &other].map(install);
    let trusting = |it: &TempDir| format!("--ca-file={}", it.path().join("tls.crt").display());
    let local = Local::three_shards(&[&flag(&directory)]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[&trusting(&directory)]);
    assert_eq!(sidecar.client().call("MSET cash 1 loan 2 bank 3"), "+OK");

    let host = local.nodes[0].redis.to_string();
    let refusal = |args: &[&str]| {
        Process::spawn(&[&["hot-keys", &host], args].concat(), &[]).outcome().unwrap_err()
    };
    assert!(refusal(&[&trusting(&other)]).contains("invalid peer certificate"));
    assert!(refusal(&[]).contains("needs TLS"));
}
