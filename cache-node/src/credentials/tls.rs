//! TLS on the clients' ports.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use ringcache_control::client_tls::server_config;
use ringcache_control::tls::{certificates, client_port_provider};
use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use super::read_text;
use crate::limits::TLS_UNSENT_BYTES;

pub struct Server(Mutex<TlsAcceptor>);

impl Server {
    pub fn new(directory: &Path) -> anyhow::Result<Self> {
        let [chain, key] = read_pair(directory)?;
        let acceptor = acceptor(&chain, &key)
            .with_context(|| format!("cannot use {}", directory.display()))?;
        Ok(Self(Mutex::new(acceptor)))
    }

    pub(super) fn reload(&self, chain: &str, key: &str) -> anyhow::Result<()> {
        *self.0.lock() = acceptor(chain, key)?;
        Ok(())
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        let acceptor = self.0.lock().clone();
        acceptor.accept_with(stream, |tls| tls.set_buffer_limit(Some(TLS_UNSENT_BYTES))).await
    }
}

/// By the names in a Secret of the type `kubernetes.io/tls`.
pub(super) fn read_pair(directory: &Path) -> anyhow::Result<[String; 2]> {
    Ok([read_text(&directory.join("tls.crt"))?, read_text(&directory.join("tls.key"))?])
}

fn acceptor(chain: &str, key: &str) -> anyhow::Result<TlsAcceptor> {
    let mut config = server_config(chain, key)?;
    // The next connection reaches another node.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(Arc::new(config).into())
}

/// The server must have a certificate for `name` from an authority in the file.
pub async fn connect(
    stream: TcpStream,
    name: &str,
    authorities: &Path,
) -> anyhow::Result<client::TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&read_text(authorities)?)?);
    ensure!(!roots.is_empty(), "{} has no certificate in PEM", authorities.display());
    let config = ClientConfig::builder_with_provider(client_port_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = ServerName::try_from(name.to_owned())?;
    Ok(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)
}
