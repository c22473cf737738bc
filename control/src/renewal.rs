//! Replaces a cluster's authority in steps, so that nodes one step apart accept each other.

use serde::{Deserialize, Serialize};

use crate::tls::{Authority, Identity, TlsError, certificate_texts, certificates};
use crate::{NodeView, View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// No renewal is under way.
    #[default]
    Done,
    /// The old authority signs, and the new one is trusted too.
    TrustingNew,
    /// The new one signs, and the old one is still trusted.
    UsingNew,
    /// Only the new one is trusted, though some nodes may not know yet.
    DroppingOld,
}

impl Step {
    /// As a status shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::TrustingNew => "TrustingNew",
            Self::UsingNew => "UsingNew",
            Self::DroppingOld => "DroppingOld",
        }
    }
}

/// Those that a cluster trusts at one step.
pub struct Authorities {
    pub step: Step,
    pub signer: Authority,
    pub other: Option<Other>,
}

pub enum Other {
    Authority(Box<Authority>),
    /// The nodes' bundle, which stands in for an old authority whose key is lost. The signer is then
    /// the new authority from the first step on, but signs nothing until the second.
    Orphan(String),
}

impl Authorities {
    /// Begins a renewal from the nodes' bundle alone, at whichever step that was issued.
    pub fn succeeding(orphan: &str) -> Result<Self, TlsError> {
        Identity::from_pem(orphan)?;
        let other = Some(Other::Orphan(format!("{}\n", orphan.trim_end())));
        Ok(Self { step: Step::TrustingNew, signer: Authority::generate()?, other })
    }

    /// Safe only once no node is [`awaited`].
    pub fn next(self) -> Result<Self, TlsError> {
        let whole = |authority| Some(Other::Authority(Box::new(authority)));
        let (step, signer, other) = match (self.step, self.signer, self.other) {
            (Step::TrustingNew, old, Some(Other::Authority(new))) => {
                (Step::UsingNew, *new, whole(old))
            }
            (Step::TrustingNew, new, orphan @ Some(_)) => (Step::UsingNew, new, orphan),
            (Step::Done | Step::TrustingNew, old, _) => {
                (Step::TrustingNew, old, whole(Authority::generate()?))
            }
            (Step::UsingNew, new, _) => (Step::DroppingOld, new, None),
            (Step::DroppingOld, new, _) => (Step::Done, new, None),
        };
        Ok(Self { step, signer, other })
    }

    pub fn issue_node(&self) -> Result<String, TlsError> {
        self.issue(Authority::issue_node)
    }

    pub fn issue_control(&self) -> Result<String, TlsError> {
        self.issue(Authority::issue_control)
    }

    /// Whether a bundle is of this step. Its signer comes first among those that it trusts.
    pub fn have_issued(&self, bundle: &str) -> bool {
        let (own, other) = (self.signer.certificate(), self.other_certificates());
        let trusted = if self.orphan_in_use().is_some() { [&other, own] } else { [own, &other] };
        let trusted = certificates(&trusted.concat());
        matches!((certificates(bundle), trusted), (Ok(all), Ok(it)) if all.get(1..) == Some(&it))
    }

    fn issue(&self, sign: fn(&Authority) -> Result<String, TlsError>) -> Result<String, TlsError> {
        Ok(match self.orphan_in_use() {
            Some(orphan) => [orphan, self.signer.certificate()].concat(),
            None => sign(&self.signer)? + &self.other_certificates(),
        })
    }

    fn orphan_in_use(&self) -> Option<&str> {
        match (self.step, &self.other) {
            (Step::TrustingNew, Some(Other::Orphan(bundle))) => Some(bundle),
            _ => None,
        }
    }

    fn other_certificates(&self) -> String {
        match &self.other {
            None => String::new(),
            Some(Other::Authority(other)) => other.certificate().into(),
            Some(Other::Orphan(bundle)) => certificate_texts(bundle).skip(1).collect(),
        }
    }
}

/// The nodes that have yet to take the bundle with this digest, or `None` if that is unknown.
///
/// Silence excuses only a node on which nothing depends: this loop may be the one that is cut off.
/// Such a node catches up from its file, which needs no link to the others.
pub fn awaited(view: &View, digest: u64) -> Option<Vec<&str>> {
    let is_behind = |node: &&NodeView| node.identity.map_or(!node.fenced, |its| its != digest);
    let is_known = view.informed && view.shards.iter().any(|shard| shard.serving);
    is_known.then(|| view.nodes.iter().filter(is_behind).map(|node| &*node.name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tls::tests::handshake;
    use crate::{ShardId, ShardView};

    #[tokio::test]
    async fn neighbouring_steps_accept_each_other_and_the_last_refuses_the_first() {
        let mut authorities =
            Authorities { step: Step::Done, signer: Authority::generate().unwrap(), other: None };
        let issue = |it: &Authorities| [it.issue_node().unwrap(), it.issue_control().unwrap()];
        let first = issue(&authorities);
        for step in [Step::TrustingNew, Step::UsingNew, Step::DroppingOld, Step::Done] {
            let before = issue(&authorities);
            authorities = authorities.next().unwrap();
            let after = issue(&authorities);
            assert_eq!(authorities.step, step);
            assert!(authorities.have_issued(&after[0]));
            assert_eq!(authorities.have_issued(&before[0]), step == Step::Done);
            for (servers, clients) in [(&before, &after), (&after, &before)] {
                for client in clients {
                    handshake(&servers[0], client).await.unwrap();
                }
            }
        }
        // It trusts the new authority, so the refusal is the server's.
        let old = first[0].clone() + authorities.signer.certificate();
        assert!(handshake(&authorities.issue_node().unwrap(), &old).await.is_err());
    }

    #[tokio::test]
    async fn an_authority_that_is_lost_at_any_step_is_replaced_with_no_refusal() {
        let issue = |it: &Authorities| [it.issue_node().unwrap(), it.issue_control().unwrap()];
        let mut lost =
            Authorities { step: Step::Done, signer: Authority::generate().unwrap(), other: None };
        for _ in 0..4 {
            let lagging = issue(&lost);
            lost = lost.next().unwrap();
            let last = issue(&lost);
            let mut authorities = Authorities::succeeding(&last[0]).unwrap();
            assert!(!authorities.have_issued(&last[0]));
            let mut earlier = vec![lagging, last.clone()];
            while authorities.step != Step::Done {
                let now = issue(&authorities);
                assert!(authorities.have_issued(&now[0]));
                for before in &earlier {
                    for (servers, clients) in [(before, &now), (&now, before)] {
                        for client in clients {
                            handshake(&servers[0], client).await.unwrap();
                        }
                    }
                }
                (earlier, authorities) = (vec![now], authorities.next().unwrap());
            }
            let old = last[0].clone() + authorities.signer.certificate();
            assert!(handshake(&authorities.issue_node().unwrap(), &old).await.is_err());
        }
        assert!(Authorities::succeeding("damaged").is_err());
    }

    #[test]
    fn only_a_silent_node_on_which_nothing_depends_is_passed_over() {
        let node = |name: &str, identity: Option<u64>, fenced| NodeView {
            name: name.into(),
            shard: ShardId(0),
            role: None,
            reachable: identity.is_some(),
            epoch: None,
            identity,
            fenced,
        };
        let shard = ShardView {
            primary: "current".into(),
            serving: true,
            replicas_in_sync: 0,
            slots: 1,
            data_bytes: Default::default(),
            memory_bytes: None,
        };
        let nodes = vec![
            node("current", Some(2), false),
            node("behind", Some(1), true),
            node("silent", None, false),
            node("given up", None, true),
        ];
        let mut view = View { informed: true, nodes, shards: vec![shard], ..View::default() };
        assert_eq!(awaited(&view, 2), Some(vec!["behind", "silent"]));
        view.shards[0].serving = false;
        assert_eq!(awaited(&view, 2), None);
    }
}
