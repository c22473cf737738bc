//! Picks the operator that applies manifests, by a Lease. No promise rests on there being only one.
//!
//! Not `kube-lease-manager`, which keeps leading while it is cut off, and never recovers from a
//! hung request or a deleted Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

const LEASE_NAME: &str = "ringcache-operator";
const DURATION: Duration = Duration::from_secs(15);
/// With one more round, still less than `DURATION`: a leader stops before another starts.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_secs(2);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The Lease's version and since when it has been seen, so that clocks need not agree.
    seen: Option<(Option<String>, Instant)>,
    leads: watch::Sender<bool>,
}

impl Election {
    pub fn new(client: Client, identity: String) -> (Self, watch::Receiver<bool>) {
        let (leads, receiver) = watch::channel(false);
        (Self { api: Api::default_namespaced(client), identity, seen: None, leads }, receiver)
    }

    /// Runs until it is cancelled.
    pub async fn run(&mut self) {
        let mut held_at = None;
        loop {
            let began = Instant::now();
            match timeout(ROUND, self.try_to_hold()).await {
                Ok(Ok(holds)) => held_at = holds.then_some(began),
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => tracing::warn!(%error, "cannot use the leader's Lease"),
                Err(error) => tracing::warn!(%error, "cannot use the leader's Lease"),
            }
            let leads = held_at.is_some_and(|at| at.elapsed() < GIVE_UP_AFTER);
            if self.leads.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
                tracing::info!(leads, "leadership changed");
            }
            sleep(ROUND).await;
        }
    }

    /// Spares the next leader the wait. If it fails, the Lease runs out instead.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.api.get(LEASE_NAME).await.ok()?;
            lease.spec.as_mut()?.holder_identity.take_if(|holder| *holder == self.identity)?;
            self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(ROUND, release).await;
    }

    async fn try_to_hold(&mut self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        let params = PostParams::default();
        let Some(lease) = self.api.get_opt(LEASE_NAME).await? else {
            let metadata = ObjectMeta { name: Some(LEASE_NAME.into()), ..Default::default() };
            return self.api.create(&params, &Lease { metadata, spec }).await.map(|_| true);
        };
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.clone(), Instant::now()));
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder.is_some_and(|holder| *holder != self.identity) && since.elapsed() < DURATION {
            return Ok(false);
        }
        self.api.replace(LEASE_NAME, &params, &Lease { spec, ..lease }).await.map(|_| true)
    }
}
