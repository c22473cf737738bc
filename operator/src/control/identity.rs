//! The certificate with which an operator reaches a cluster's nodes. Each issues its own.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::Client;
use ringcache_control::View;
use ringcache_control::tls::Identity;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::children::secret::{self, IDENTITY_KEY};
use crate::cluster::Cluster;
use crate::credentials::Secrets;
use crate::credentials::authority::StoredAuthorities;

/// A new cluster's authority is there before its pods are, so this wait adds nothing to a start.
const RETRY: Duration = Duration::from_secs(1);
const COMPLAIN_AFTER: u64 = 10;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// A node may be silent because this operator has missed a whole renewal.
const WHILE_ANY_IS_SILENT: Duration = Duration::from_secs(5);

pub async fn first(client: &Client, cluster: &Cluster) -> Identity {
    issue(client, cluster, |bundle| Identity::from_pem(bundle).ok()).await
}

/// Secrets are not watched, but the nodes show each step of a renewal, a step before it matters.
pub async fn follow(
    client: &Client,
    cluster: &Cluster,
    identity: &Identity,
    mut view: watch::Receiver<View>,
) {
    let digests = |view: &View| view.nodes.iter().map(|it| it.identity).collect::<BTreeSet<_>>();
    let mut seen = BTreeSet::new();
    loop {
        let patience = if seen.contains(&None) { WHILE_ANY_IS_SILENT } else { Duration::MAX };
        if let Ok(Err(_)) = timeout(patience, view.wait_for(|it| digests(it) != seen)).await {
            return;
        }
        seen = digests(&view.borrow());
        issue(client, cluster, |bundle| identity.reload(bundle).ok()).await;
    }
}

/// Tries until it works. The reconciler makes the authority, and says in the status why it cannot.
async fn issue<T>(client: &Client, cluster: &Cluster, load: impl Fn(&str) -> Option<T>) -> T {
    let (secrets, mut failures) = (Secrets::new(client, cluster), 0);
    loop {
        if let Ok(Some(bundle)) = timeout(READ_TIMEOUT, bundle(&secrets, cluster)).await
            && let Some(loaded) = load(&bundle)
        {
            return loaded;
        }
        failures += 1;
        if failures == COMPLAIN_AFTER {
            let (namespace, secret) = (&cluster.namespace, cluster.ca_secret_name());
            tracing::warn!(namespace, secret, "cannot read the authority, which failover needs");
        }
        sleep(RETRY).await;
    }
}

/// Without the authority it borrows the nodes' own, so that failover need not wait for a new one.
async fn bundle(secrets: &Secrets<'_>, cluster: &Cluster) -> Option<String> {
    if let Ok(Some(stored)) = StoredAuthorities::read(secrets, cluster).await {
        return stored.authorities.issue_control().ok();
    }
    let nodes = secrets.get_own(&cluster.identity_secret_name()).await.ok()??;
    secret::value(&nodes, IDENTITY_KEY).map(String::from)
}
