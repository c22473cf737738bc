//! Mutual TLS for the admin and peer ports.
//!
//! Each cluster has its own [`Authority`], so holding a certificate means belonging to the cluster,
//! and a process of another cluster that has taken over an address fails the handshake.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;
use rapidhash::v3::rapidhash_v3;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

/// Every node's certificate has this name, because addresses change and proxies hide them.
const NODE_NAME: &str = "node.ringcache.internal";
const CONTROL_NAME: &str = "control.ringcache.internal";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read the PEM bundle: {0}")]
    Pem(#[from] pem::Error),
    #[error("the PEM bundle has {found} certificates, but needs {needed}")]
    Certificates { found: usize, needed: &'static str },
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("the certificates or the key are not usable: {0}")]
    Unusable(#[from] rustls::Error),
    #[error("the authority's certificate is not usable: {0}")]
    Verifier(#[from] VerifierBuilderError),
}

/// A cluster's certificate authority.
pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn generate() -> Result<Self, TlsError> {
        let (params, key) = (authority_params(), new_key()?);
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { certificate, issuer: Issuer::new(params, key) })
    }

    /// Reads what [`to_pem`](Self::to_pem) wrote.
    pub fn from_pem(bundle: &str) -> Result<Self, TlsError> {
        let key = KeyPair::try_from(&PrivateKeyDer::from_pem_slice(bundle.as_bytes())?)?;
        if let found @ (0 | 2..) = certificates(bundle)?.len() {
            return Err(TlsError::Certificates { found, needed: "the authority's alone" });
        }
        let certificate = certificate_texts(bundle).next().ok_or(pem::Error::NoItemsFound)?;
        Ok(Self { certificate, issuer: Issuer::new(authority_params(), key) })
    }

    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// The certificate and the private key.
    pub fn to_pem(&self) -> String {
        format!("{}{}", self.certificate, self.issuer.key().serialize_pem())
    }

    /// A bundle for [`Identity::from_pem`] that can both accept and connect.
    pub fn issue_node(&self) -> Result<String, TlsError> {
        use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
        self.issue(NODE_NAME, vec![ServerAuth, ClientAuth])
    }

    /// A bundle for [`Identity::from_pem`] that can only connect.
    pub fn issue_control(&self) -> Result<String, TlsError> {
        self.issue(CONTROL_NAME, vec![ExtendedKeyUsagePurpose::ClientAuth])
    }

    fn issue(&self, name: &str, usages: Vec<ExtendedKeyUsagePurpose>) -> Result<String, TlsError> {
        let mut params = params_for(name);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into()?)];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = usages;
        let key = new_key()?;
        let leaf = params.signed_by(&key, &self.issuer)?;
        Ok(format!("{}{}{}", leaf.pem(), self.certificate, key.serialize_pem()))
    }
}

/// With P-384, rcgen's default, a handshake takes milliseconds, and each node makes one a second.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Constant, so that an authority read back from PEM signs under the name in its certificate.
fn authority_params() -> CertificateParams {
    let mut params = params_for("ringcache cluster authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn params_for(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // Neither a wrong clock nor the passing of time may split a cluster.
    params.not_before = rcgen::date_time_ymd(2000, 1, 1);
    params.not_after = rcgen::date_time_ymd(2200, 1, 1);
    params
}

pub fn certificates(bundle: &str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    Ok(CertificateDer::pem_slice_iter(bundle.as_bytes()).collect::<Result<_, _>>()?)
}

/// Each in PEM, without the keys between them.
pub(crate) fn certificate_texts(bundle: &str) -> impl Iterator<Item = String> {
    let parts = bundle.split_inclusive("-----END CERTIFICATE-----");
    parts.filter_map(|it| Some(format!("{}\n", &it[it.find("-----BEGIN CERTIFICATE-----")?..])))
}

/// A process's proof that it belongs to a cluster, and its means to demand the same of others.
#[derive(Clone)]
pub struct Identity(Arc<Mutex<Loaded>>);

struct Loaded {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    digest: u64,
}

impl Loaded {
    fn from_pem(bundle: &str) -> Result<Self, TlsError> {
        let all = certificates(bundle)?;
        let [leaf, _, ..] = &all[..] else {
            return Err(TlsError::Certificates {
                found: all.len(),
                needed: "its own and then an authority's",
            });
        };
        let (leaf, key) = (leaf.clone(), PrivateKeyDer::from_pem_slice(bundle.as_bytes())?);
        let mut roots = RootCertStore::empty();
        all[1..].iter().try_for_each(|authority| roots.add(authority.clone()))?;
        let (roots, provider) = (Arc::new(roots), Arc::new(provider()));

        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![leaf.clone()], key.clone_key())?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![leaf], key)?;
        // Links are long-lived, and all nodes share a name, so tickets would go to the wrong one.
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();

        let digest = rapidhash_v3(&all.iter().flat_map(|it| it.to_vec()).collect::<Vec<_>>());
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into(), digest })
    }
}

impl Identity {
    /// Reads one bundle: its own certificate, then those of the authorities that it trusts, and its
    /// private key.
    pub fn from_pem(bundle: &str) -> Result<Self, TlsError> {
        Ok(Self(Arc::new(Mutex::new(Loaded::from_pem(bundle)?))))
    }

    /// For it and its clones, from the next handshake on.
    pub fn reload(&self, bundle: &str) -> Result<(), TlsError> {
        *self.0.lock() = Loaded::from_pem(bundle)?;
        Ok(())
    }

    /// Of its certificates, which are no secret.
    pub fn digest(&self) -> u64 {
        self.0.lock().digest
    }

    /// Requires a client certificate from the same authority. The caller sets the time limit.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        stream.set_nodelay(true)?;
        let acceptor = self.0.lock().acceptor.clone();
        acceptor.accept(stream).await
    }

    /// Requires a node's certificate from the same authority. The caller sets the time limit.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<client::TlsStream<TcpStream>> {
        self.connect_over(TcpStream::connect(address).await?).await
    }

    pub(crate) async fn connect_over(
        &self,
        stream: TcpStream,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        stream.set_nodelay(true)?;
        let name = ServerName::try_from(NODE_NAME).map_err(io::Error::other)?;
        let connector = self.0.lock().connector.clone();
        connector.connect(name, stream).await
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and builds anywhere"
)]
pub fn client_port_provider() -> CryptoProvider {
    ring::default_provider()
}

/// Replication runs over these links, so the fastest cipher comes first.
fn provider() -> CryptoProvider {
    use ring::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256};
    CryptoProvider {
        cipher_suites: vec![TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256],
        ..client_port_provider()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use rustls::CipherSuite;
    use tokio::net::TcpListener;

    use super::*;

    /// The cipher that the server agreed to, if it accepted the client.
    pub async fn handshake(server: &str, client: &str) -> io::Result<CipherSuite> {
        let [server, client] = [server, client].map(|pem| Identity::from_pem(pem).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let accept = async { server.accept(listener.accept().await?.0).await };
        let (accepted, _) = tokio::join!(accept, client.connect(listener.local_addr()?));
        Ok(accepted?.get_ref().1.negotiated_cipher_suite().unwrap().suite())
    }

    #[tokio::test]
    async fn a_node_accepts_nodes_and_control_from_a_reloaded_authority() {
        let authority = Authority::generate().unwrap();
        let reloaded = Authority::from_pem(&authority.to_pem()).unwrap();
        assert_eq!(reloaded.to_pem(), authority.to_pem());
        for client in [reloaded.issue_node(), reloaded.issue_control()] {
            let cipher = handshake(&authority.issue_node().unwrap(), &client.unwrap()).await;
            assert_eq!(cipher.unwrap(), CipherSuite::TLS13_AES_128_GCM_SHA256);
        }
    }

    #[tokio::test]
    async fn another_cluster_is_refused_by_either_side() {
        let [ours, theirs] = [(); 2].map(|()| Authority::generate().unwrap());
        let (node, stranger) = (ours.issue_node().unwrap(), theirs.issue_node().unwrap());
        // It trusts our authority, so any refusal is ours.
        let stranger = stranger.replace(&theirs.certificate, &ours.certificate);
        assert!(handshake(&node, &stranger).await.is_err());
        assert!(handshake(&stranger, &node).await.is_err());
    }

    #[tokio::test]
    async fn control_cannot_stand_in_for_a_node() {
        let authority = Authority::generate().unwrap();
        let (control, node) = (authority.issue_control().unwrap(), authority.issue_node().unwrap());
        assert!(handshake(&control, &node).await.is_err());
    }

    #[test]
    fn the_wrong_bundle_is_an_error() {
        let authority = Authority::generate().unwrap();
        assert!(Identity::from_pem("").is_err());
        assert!(Identity::from_pem(&authority.to_pem()).is_err());
        assert!(Authority::from_pem(&authority.issue_node().unwrap()).is_err());
    }
}
