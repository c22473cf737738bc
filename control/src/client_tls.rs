//! TLS for the client ports. The operator tries a pair as the nodes will, to say why they would fail.

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::tls::{certificates, client_port_provider};

/// Holds no parser's error, which could quote the key.
#[derive(Debug, thiserror::Error)]
pub enum UnusablePair {
    #[error("tls.crt has no certificate in PEM")]
    NoCertificate,
    #[error("tls.key has no unencrypted private key in PEM")]
    NoKey,
    #[error("tls.key is not the key of the first certificate in tls.crt")]
    Mismatch,
    #[error("tls.crt and tls.key are refused: {0}")]
    Refused(rustls::Error),
}

pub fn server_config(chain: &str, key: &str) -> Result<ServerConfig, UnusablePair> {
    let chain = certificates(chain).ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or(UnusablePair::NoCertificate)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| UnusablePair::NoKey)?;
    ServerConfig::builder_with_provider(client_port_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => UnusablePair::Mismatch,
            other => UnusablePair::Refused(other),
        })
}
