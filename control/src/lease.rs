//! One process's leases: those that it holds as a primary, and those that it grants as a guard.
//!
//! ```text
//! primary   ask ──────────── lease ────────────┤ stops replying
//! guard        grant ──────────── fence ──────────┤ may take over
//! ```
//!
//! There is no I/O here. `now` is the time since the process took its pod's lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::admin::{Ask, Grant, Grantor, LeaseStatus};
use crate::{BootId, Member, Phase, Shard, Standing, Topology};

/// A topology that is still on its way may name a predecessor that the present one does not.
const RECENT_PREDECESSORS: usize = 8;

pub struct Leases {
    boot: BootId,
    predecessors: Vec<BootId>,
    topology: Option<Arc<Topology>>,
    released: bool,
    /// When the last of its predecessors' grants has run out.
    inherited_until: Duration,
    /// The end of the lease that it had when it was told to hand over.
    handing_over_until: Duration,
    /// By primary: those that it backs, and those that may still hold a grant of its.
    granted: BTreeMap<BootId, Granted>,
    /// By grantor.
    held: BTreeMap<BootId, Held>,
}

struct Granted {
    heard: Duration,
    until: Duration,
    is_backed: bool,
}

#[derive(Default)]
struct Held {
    until: Duration,
    /// Of the first ask since the last grant. So a pause between two asks is not held against a guard.
    awaited_since: Option<Duration>,
}

/// What a process leaves for its successor in the same pod, which grants in its place. Without the
/// topology, the successor would grant to a primary that its predecessor had already replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Legacy {
    /// The writer's predecessors, oldest first, and then the writer.
    pub boots: Vec<BootId>,
    pub topology: Option<Arc<Topology>>,
    /// How long the writer's grants may outlast it.
    pub owed_ms: u64,
}

impl Leases {
    /// The caller must have proof that the writer of `legacy` has ended.
    pub fn new(boot: BootId, legacy: Option<Legacy>) -> Self {
        let Legacy { boots, topology, owed_ms } =
            legacy.unwrap_or(Legacy { boots: Vec::new(), topology: None, owed_ms: 0 });
        let mut leases = Self {
            boot,
            predecessors: boots,
            topology: None,
            released: false,
            inherited_until: Duration::from_millis(owed_ms),
            handing_over_until: Duration::ZERO,
            granted: BTreeMap::new(),
            held: BTreeMap::new(),
        };
        if let Some(topology) = topology {
            leases.adopt(topology, Duration::ZERO);
        }
        leases
    }

    /// `topology` must be later than the last. Write the [`legacy`](Self::legacy) before any other
    /// use of `self`.
    pub fn adopt(&mut self, topology: Arc<Topology>, now: Duration) {
        // Its heir waits for that lease or for its word, so the batches under way need not fail.
        let hands_over =
            |it: &Shard| it.phase == Phase::Switching && it.inherits == Some(self.boot);
        self.handing_over_until = if topology.shards.iter().any(hands_over) {
            self.serves_until()
        } else {
            Duration::ZERO
        };
        self.granted.retain(|_, granted| granted.is_backed || granted.until > now);
        self.granted.values_mut().for_each(|granted| granted.is_backed = false);
        for shard in topology.shards.iter().filter(|shard| shard.phase.has_primary()) {
            if shard.grantors().any(|(member, _)| self.stands_for(member.boot)) {
                let first = Granted { heard: now, until: Duration::ZERO, is_backed: true };
                self.granted.entry(shard.primary.boot).or_insert(first).is_backed = true;
            }
        }
        self.topology = Some(topology);

        let mut before = std::mem::take(&mut self.held);
        let grantors = self.grantors().map(|member| member.boot);
        self.held = grantors.map(|boot| (boot, before.remove(&boot).unwrap_or_default())).collect();
    }

    pub fn legacy(&self, now: Duration) -> Legacy {
        let named = |boot| self.topology.iter().flat_map(|it| it.named()).any(|m| m.boot == boot);
        let recent = self.predecessors.len().saturating_sub(RECENT_PREDECESSORS);
        let kept = self.predecessors.iter().enumerate();
        let kept = kept.filter(|&(at, &boot)| at >= recent || named(boot)).map(|(_, &boot)| boot);
        // Earlier grants may be longer than those to come, if the timeout has been lowered.
        let granted = self.granted.values().map(|granted| granted.until);
        let earlier = granted.fold(self.inherited_until, Duration::max).saturating_sub(now);
        let to_come = self.topology.as_ref().map(|topology| topology.failover_timeout.fence());
        Legacy {
            boots: kept.chain([self.boot]).collect(),
            topology: self.topology.clone(),
            owed_ms: millis(earlier.max(to_come.unwrap_or_default())),
        }
    }

    pub fn topology(&self) -> Option<&Arc<Topology>> {
        self.topology.as_ref()
    }

    pub fn boot(&self) -> BootId {
        self.boot
    }

    /// Whom to ask. That includes those that are not guards yet, so that becoming one pauses nobody.
    pub fn grantors(&self) -> impl Iterator<Item = &Member> {
        self.led().into_iter().flat_map(Shard::grantors).map(|(member, _)| member)
    }

    pub fn ask(&mut self, guard: BootId, now: Duration) -> Ask {
        if let Some(held) = self.held.get_mut(&guard) {
            held.awaited_since.get_or_insert(now);
        }
        Ask { primary: self.boot, guard }
    }

    pub fn grant(&mut self, ask: Ask, now: Duration) -> Grant {
        let is_addressee = self.stands_for(ask.guard);
        let granted = self.granted.get_mut(&ask.primary).filter(|it| it.is_backed && is_addressee);
        // The guard's timeout sets both ends, since the primary may follow another topology.
        let lease_ms = granted.zip(self.topology.as_ref()).map(|(granted, topology)| {
            granted.heard = now;
            granted.until = granted.until.max(now + topology.failover_timeout.fence());
            millis(topology.failover_timeout.lease())
        });
        Grant { epoch: self.topology.as_ref().map(|topology| topology.epoch), lease_ms }
    }

    /// `asked` is the `now` that `ask` was made with.
    pub fn receive(&mut self, ask: Ask, asked: Duration, grant: Grant) {
        if let (Some(held), Some(lease_ms)) = (self.held.get_mut(&ask.guard), grant.lease_ms) {
            held.until = held.until.max(asked.saturating_add(Duration::from_millis(lease_ms)));
            held.awaited_since = None;
        }
    }

    /// It may reply as a primary before this time: zero if not at all, `MAX` if it needs no lease.
    pub fn serves_until(&self) -> Duration {
        let Some(shard) = self.led() else { return self.handing_over_until };
        let needed = shard.grantors().filter(|&(_, standing)| standing != Standing::Asked);
        let until = |guard: &Member| self.held.get(&guard.boot).map(|held| held.until);
        needed.map(|(guard, _)| until(guard).unwrap_or_default()).min().unwrap_or(Duration::MAX)
    }

    /// Until this time, a primary that it no longer backs may hold a lease from it.
    pub fn owes_until(&self) -> Duration {
        let withdrawn = self.granted.values().filter(|granted| !granted.is_backed);
        withdrawn.map(|granted| granted.until).fold(self.inherited_until, Duration::max)
    }

    /// It will never serve again, and says so.
    pub fn release(&mut self) {
        (self.released, self.handing_over_until) = (true, Duration::ZERO);
    }

    pub fn status(&self, now: Duration) -> LeaseStatus {
        let since = |time: Duration| millis(now.saturating_sub(time));
        let backed = self.granted.iter().filter(|(_, granted)| granted.is_backed);
        let grantor = |(&boot, held): (&BootId, &Held)| Grantor {
            boot,
            leased: now < held.until,
            awaited_ms: held.awaited_since.map_or(0, since),
        };
        LeaseStatus {
            uptime_ms: millis(now),
            predecessors: self.predecessors.clone(),
            released: self.released,
            owes: now < self.owes_until(),
            unheard_ms: backed.map(|(&primary, granted)| (primary, since(granted.heard))).collect(),
            grantors: self.held.iter().map(grantor).collect(),
        }
    }

    /// The shard of which it is the primary.
    fn led(&self) -> Option<&Shard> {
        self.topology.as_ref().filter(|_| !self.released)?.led_by(self.boot)
    }

    fn stands_for(&self, boot: BootId) -> bool {
        boot == self.boot || self.predecessors.contains(&boot)
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}
