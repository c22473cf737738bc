//! The Secret that holds a cluster's authorities, and how far their renewal has come.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use ringcache_control::renewal::{Authorities, Other, Step};
use ringcache_control::tls::Authority;
use serde::{Deserialize, Serialize};

use super::Secrets;
use crate::children::secret;
use crate::cluster::Cluster;
use crate::error::Error;

const SIGNER_KEY: &str = "authority.pem";
const OTHER_KEY: &str = "other-authority.pem";
const ORPHAN_KEY: &str = "orphaned-identity.pem";
const RECORD_KEY: &str = "renewal.json";

const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(90 * 24);

pub struct StoredAuthorities {
    pub authorities: Authorities,
    /// Of the newest authority.
    pub issued: Timestamp,
    /// The last that has begun a renewal.
    pub request: String,
    secret: Secret,
}

/// Missing until the first renewal.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    step: Step,
    issued: Option<Timestamp>,
    request: String,
}

impl StoredAuthorities {
    pub async fn read(secrets: &Secrets<'_>, cluster: &Cluster) -> Result<Option<Self>, Error> {
        secrets.get_own(&cluster.ca_secret_name()).await?.map(Self::decode).transpose()
    }

    pub async fn create(secrets: &Secrets<'_>, cluster: &Cluster) -> Result<Self, Error> {
        Self::decode(secrets.write(&first_secret(cluster)?).await?)
    }

    /// In place of a Secret that is lost, with a renewal under way that needs only the nodes' bundle.
    pub async fn replace(
        secrets: &Secrets<'_>,
        cluster: &Cluster,
        bundle: &str,
    ) -> Result<Self, Error> {
        Self::decode(secrets.write(&replacement(cluster, bundle, Timestamp::now())?).await?)
    }

    /// Fails if another operator has taken a step since this was read.
    pub async fn advance(self, secrets: &Secrets<'_>, cluster: &Cluster) -> Result<Self, Error> {
        let next = self.next_secret(cluster.renewal_request.as_deref(), Timestamp::now())?;
        Self::decode(secrets.write(&next).await?)
    }

    /// A date far ahead counts as old, or one wrong clock would put renewals off for ever.
    pub fn is_due(&self, request: Option<&str>, now: Timestamp) -> bool {
        request.is_some_and(|it| it != self.request)
            || now.duration_since(self.issued).abs() >= RENEW_AFTER
    }

    fn decode(secret: Secret) -> Result<Self, Error> {
        let damaged = || Error::AuthorityDamaged(secret.name_any());
        let authority = |pem| Authority::from_pem(pem).map_err(|_| damaged());
        let record = secret::value(&secret, RECORD_KEY).map(serde_json::from_str).transpose();
        let Record { step, issued, request } = record.map_err(|_| damaged())?.unwrap_or_default();
        let signer = authority(secret::value(&secret, SIGNER_KEY).ok_or_else(damaged)?)?;
        let other = match [OTHER_KEY, ORPHAN_KEY].map(|key| secret::value(&secret, key)) {
            [Some(pem), _] => Some(Other::Authority(Box::new(authority(pem)?))),
            [None, orphan] => orphan.map(|it| Other::Orphan(it.into())),
        };
        let issued = issued.or(secret.creation_timestamp().map(|it| it.0)).unwrap_or_default();
        Ok(Self { authorities: Authorities { step, signer, other }, issued, request, secret })
    }

    fn next_secret(self, wanted: Option<&str>, now: Timestamp) -> Result<Secret, Error> {
        let Self { authorities, mut issued, mut request, secret } = self;
        if authorities.step == Step::Done {
            (issued, request) = (now, wanted.map_or(request, String::from));
        }
        Ok(encode(secret, authorities.next()?, issued, request))
    }
}

fn encode(
    mut secret: Secret,
    authorities: Authorities,
    issued: Timestamp,
    request: String,
) -> Secret {
    let Authorities { step, signer, other } = authorities;
    let (other, orphan) = match other {
        None => (None, None),
        Some(Other::Authority(other)) => (Some(other.to_pem()), None),
        Some(Other::Orphan(bundle)) => (None, Some(bundle)),
    };
    let record = serde_json::json!(Record { step, issued: Some(issued), request });
    secret::set(&mut secret, SIGNER_KEY, Some(signer.to_pem()));
    secret::set(&mut secret, OTHER_KEY, other);
    secret::set(&mut secret, ORPHAN_KEY, orphan);
    secret::set(&mut secret, RECORD_KEY, Some(record.to_string()));
    secret
}

fn replacement(cluster: &Cluster, bundle: &str, now: Timestamp) -> Result<Secret, Error> {
    let name = cluster.ca_secret_name();
    let authorities =
        Authorities::succeeding(bundle).map_err(|_| Error::authority_lost(cluster))?;
    let request = cluster.renewal_request.clone().unwrap_or_default();
    Ok(encode(secret::build(cluster, name), authorities, now, request))
}

fn first_secret(cluster: &Cluster) -> Result<Secret, Error> {
    let mut secret = secret::build(cluster, cluster.ca_secret_name());
    secret::set(&mut secret, SIGNER_KEY, Some(Authority::generate()?.to_pem()));
    Ok(secret)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)
    }

    fn created_on(number: i64) -> StoredAuthorities {
        let mut secret = first_secret(&Cluster::example()).unwrap();
        secret.metadata.creation_timestamp = Some(Time(day(number)));
        StoredAuthorities::decode(secret).unwrap()
    }

    #[test]
    fn a_renewal_is_due_by_age_and_after_a_clock_that_ran_ahead() {
        let stored = created_on(1000);
        let due = [910, 999, 1089, 1090].map(|it| stored.is_due(None, day(it)));
        assert_eq!(due, [true, false, false, true]);
    }

    #[test]
    fn a_replacement_is_read_back_at_each_step_and_ends_with_no_trace_of_the_lost_one() {
        let bundle = created_on(0).authorities.issue_node().unwrap();
        let mut secret = replacement(&Cluster::example(), &bundle, day(1)).unwrap();
        for (step, is_old) in
            [(Step::TrustingNew, true), (Step::UsingNew, false), (Step::DroppingOld, false)]
        {
            let stored = StoredAuthorities::decode(secret).unwrap();
            assert_eq!(stored.authorities.step, step);
            assert_eq!(stored.authorities.issue_node().unwrap().starts_with(&bundle), is_old);
            secret = stored.next_secret(None, day(1)).unwrap();
        }
        assert_eq!(Vec::from_iter(secret.data.unwrap().into_keys()), [SIGNER_KEY, RECORD_KEY]);
    }

    #[test]
    fn a_damaged_secret_is_named_with_the_way_out() {
        for key in [SIGNER_KEY, OTHER_KEY, RECORD_KEY] {
            let mut secret = created_on(0).secret;
            secret::set(&mut secret, key, Some("damaged".into()));
            let message = StoredAuthorities::decode(secret).err().unwrap().to_string();
            assert!(message.contains("demo-ca") && message.contains("delete it"), "{message}");
        }
    }

    #[test]
    fn each_step_is_read_back_and_a_request_in_the_middle_is_not_taken_as_met() {
        let mut stored = created_on(0);
        let old = stored.authorities.signer.to_pem();
        assert!(stored.is_due(Some("first"), day(0)));
        for (request, step, is_old) in [
            ("first", Step::TrustingNew, true),
            ("second", Step::UsingNew, false),
            ("second", Step::DroppingOld, false),
            ("second", Step::Done, false),
        ] {
            let secret = stored.next_secret(Some(request), day(100)).unwrap();
            stored = StoredAuthorities::decode(secret).unwrap();
            assert_eq!(stored.authorities.step, step);
            assert_eq!(stored.authorities.signer.to_pem() == old, is_old);
        }
        assert!(stored.authorities.other.is_none());
        let due = [None, Some("first"), Some("second")].map(|it| stored.is_due(it, day(101)));
        assert_eq!(due, [false, false, true]);
    }
}
