//! Keeps the nodes' certificate in step with the authorities, and moves those on.
//!
//! The authorities' Secret is the whole state. The nodes' Secret follows from it, so an operator may
//! die between any two writes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};
use ringcache_control::View;
use ringcache_control::renewal::{Step, awaited};
use ringcache_control::tls::Identity;

use super::Secrets;
use super::authority::StoredAuthorities;
use crate::apply::Applier;
use crate::children::secret::{self, IDENTITY_KEY};
use crate::cluster::Cluster;
use crate::crd::AuthorityStatus;
use crate::error::Error;
use crate::events;

/// Any change of a pod makes its kubelet refresh its volumes, which otherwise takes a minute.
const IDENTITY_ANNOTATION: &str = "ringcache.dev/identity";

/// Both Secrets, in agreement.
pub struct Certificates {
    stored: StoredAuthorities,
    identity: Secret,
    /// The nodes' Secret has just changed, as it does when an old authority is restored.
    is_rewritten: bool,
}

impl Certificates {
    /// With `nodes_exist`, a missing authority is replaced by a renewal. A new one at once would
    /// split the cluster into the nodes that have it and those that do not.
    pub async fn ensure(
        client: &Client,
        cluster: &Cluster,
        nodes_exist: bool,
    ) -> Result<Self, Error> {
        let secrets = &Secrets::new(client, cluster);
        // First, so that an operator that has read an earlier step loses the compare-and-swap.
        let name = cluster.identity_secret_name();
        let identity = secrets.get_own(&name).await?;
        let stored = match StoredAuthorities::read(secrets, cluster).await? {
            Some(stored) => stored,
            None if nodes_exist => {
                let bundle = identity.as_ref().and_then(|it| secret::value(it, IDENTITY_KEY));
                let bundle = bundle.ok_or_else(|| Error::authority_lost(cluster))?;
                let stored = StoredAuthorities::replace(secrets, cluster, bundle).await?;
                events::authority_lost(client, cluster).await;
                stored
            }
            None => StoredAuthorities::create(secrets, cluster).await?,
        };
        Self::agree(secrets, stored, identity.unwrap_or_else(|| secret::build(cluster, name))).await
    }

    /// Takes a step if one is due and safe.
    pub async fn renew(
        mut self,
        applier: &Applier<'_>,
        pods: &[Arc<Pod>],
        view: &View,
    ) -> Result<AuthorityStatus, Error> {
        let (client, cluster) = (applier.client, applier.cluster);
        let is_wanted = self.step() != Step::Done
            || self.stored.is_due(cluster.renewal_request.as_deref(), Timestamp::now());
        if !is_wanted && !self.is_rewritten {
            return Ok(self.status(Vec::new()));
        }
        // The first step takes nothing away from any node.
        let is_safe = self.step() == Step::Done
            || awaited(view, self.digest()?).is_some_and(|it| it.is_empty());
        if is_wanted && is_safe {
            let secrets = Secrets::new(client, cluster);
            let stored = self.stored.advance(&secrets, cluster).await?;
            self = Self::agree(&secrets, stored, self.identity).await?;
            events::renewal_advanced(client, cluster, self.step()).await;
        }
        let digest = self.digest()?;
        let mark = format!("{digest:016x}");
        for pod in pods.iter().filter(|it| it.annotations().get(IDENTITY_ANNOTATION) != Some(&mark))
        {
            applier.annotate(&**pod, IDENTITY_ANNOTATION, &mark).await?;
        }
        Ok(self.status(awaited(view, digest).unwrap_or_default()))
    }

    async fn agree(
        secrets: &Secrets<'_>,
        stored: StoredAuthorities,
        mut identity: Secret,
    ) -> Result<Self, Error> {
        let bundle = secret::value(&identity, IDENTITY_KEY);
        let is_rewritten = !bundle.is_some_and(|it| stored.authorities.have_issued(it));
        if is_rewritten {
            secret::set(&mut identity, IDENTITY_KEY, Some(stored.authorities.issue_node()?));
            identity = secrets.write(&identity).await?;
        }
        Ok(Self { stored, identity, is_rewritten })
    }

    fn step(&self) -> Step {
        self.stored.authorities.step
    }

    fn digest(&self) -> Result<u64, Error> {
        Ok(Identity::from_pem(secret::required(&self.identity, IDENTITY_KEY)?)?.digest())
    }

    fn status(&self, awaited: Vec<&str>) -> AuthorityStatus {
        AuthorityStatus {
            // A status holds whole seconds, and a difference would be written again and again.
            issued: Timestamp::from_second(self.stored.issued.as_second()).ok().map(Time),
            renewal: self.step().name().into(),
            awaited: awaited.into_iter().map(String::from).collect(),
            request: (self.step() == Step::Done).then(|| self.stored.request.clone()),
        }
    }
}
