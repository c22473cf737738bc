//! Why a cluster could not be reconciled. Each message goes into its status.

use ringcache_control::tls::TlsError;

use crate::cluster::Cluster;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the manifest is not valid: {0}")]
    InvalidSpec(String),
    #[error(
        "{kind} {name} exists and does not belong to this CacheCluster; \
         delete it, or give the CacheCluster another name"
    )]
    NameTaken { kind: String, name: String },
    #[error(
        "Secret {0} is missing or damaged, and running nodes depend on what it held; \
         restore it, or delete the CacheCluster and apply it again"
    )]
    SecretLost(String),
    #[error(
        "Secrets {authority} and {identity} are both lost, so an operator that restarts cannot fail \
         this cluster over; restore either, or delete the CacheCluster and apply it again"
    )]
    AuthorityLost { authority: String, identity: String },
    #[error("Secret {0} holds no usable authority; delete it, and the operator makes a new one")]
    AuthorityDamaged(String),
    #[error("spec.passwordSecret: Secret {name} {fault}")]
    NoPassword { name: String, fault: String },
    #[error("spec.tls: Secret {name} {fault}")]
    NoCertificate { name: String, fault: String },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot {action}: {cause}")]
    Api { action: String, cause: String },
}

impl Error {
    /// For `map_err`.
    pub fn api(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |error| Self::Api {
            action: action.into(),
            cause: match error {
                kube::Error::Api(status) => status.message,
                other => other.to_string(),
            },
        }
    }

    pub fn authority_lost(cluster: &Cluster) -> Self {
        let (authority, identity) = (cluster.ca_secret_name(), cluster.identity_secret_name());
        Self::AuthorityLost { authority, identity }
    }

    /// For a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::NameTaken { .. } => "NameTaken",
            Self::SecretLost(_) | Self::AuthorityLost { .. } => "SecretLost",
            Self::NoPassword { .. } => "NoPassword",
            Self::NoCertificate { .. } => "NoCertificate",
            Self::Tls(_) | Self::AuthorityDamaged(_) => "CertificateFailed",
            Self::Api { .. } => "ApplyFailed",
        }
    }
}
