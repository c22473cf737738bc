//! Replaces a cluster's authority in steps, so that nodes one step apart accept each other.

use serde::{Deserialize, Serialize};

use crate::tls::{Authority, TlsError, certificates};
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

/// Those that a cluster trusts at one step.
pub struct Authorities {
    pub step: Step,
    pub signer: Authority,
    pub other: Option<Authority>,
}

impl Authorities {
    /// Safe only once no node is [`awaited`].
    pub fn next(self) -> Result<Self, TlsError> {
        let (step, signer, other) = match (self.step, self.signer, self.other) {
            (Step::TrustingNew, old, Some(new)) => (Step::UsingNew, new, Some(old)),
            (Step::Done | Step::TrustingNew, old, _) => {
                (Step::TrustingNew, old, Some(Authority::generate()?))
            }
            (Step::UsingNew, new, _) => (Step::DroppingOld, new, None),
            (Step::DroppingOld, new, _) => (Step::Done, new, None),
        };
        Ok(Self { step, signer, other })
    }

    pub fn issue_node(&self) -> Result<String, TlsError> {
        Ok(self.signer.issue_node()? + self.other_certificate())
    }

    pub fn issue_control(&self) -> Result<String, TlsError> {
        Ok(self.signer.issue_control()? + self.other_certificate())
    }

    /// Whether a bundle is of this step. Its signer comes first among those that it trusts.
    pub fn have_issued(&self, bundle: &str) -> bool {
        let trusted = certificates(&[self.signer.certificate(), self.other_certificate()].concat());
        matches!((certificates(bundle), trusted), (Ok(all), Ok(it)) if all.get(1..) == Some(&it))
    }

    fn other_certificate(&self) -> &str {
        self.other.as_ref().map_or("", Authority::certificate)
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
