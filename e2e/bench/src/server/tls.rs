//! A certificate for loopback, and a client that trusts it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ringcache_control::tls::client_port_provider;
use rustls::{ClientConfig, RootCertStore};

/// Writes `tls.crt` and `tls.key`.
pub fn certify(directory: &Path) -> Result<Arc<ClientConfig>> {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    std::fs::write(directory.join("tls.crt"), pair.cert.pem())?;
    std::fs::write(directory.join("tls.key"), pair.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(pair.cert.der().clone())?;
    let builder = ClientConfig::builder_with_provider(client_port_provider().into());
    Ok(Arc::new(
        builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    ))
}
