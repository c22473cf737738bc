//! Works out a cluster's status. It needs no client.

pub mod progress;
pub mod ready;

use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use self::progress::Pods;
use self::ready::{Observed, Settling};
use crate::cluster::{CLUSTER_LABEL, Cluster, ROLE_LABEL};
use crate::crd::CacheClusterStatus;
use crate::error::Error;

pub const READY: &str = "Ready";
pub const SPREAD: &str = "Spread";
pub const PROGRESSING: &str = "Progressing";
pub const DEGRADED: &str = "Degraded";

/// What a condition says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Finding {
    pub fn new(holds: bool, reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds, reason, message: message.into() }
    }
}

/// For a condition that needs a reason only when it is false.
pub type Verdict = Result<(), Finding>;

pub fn unmet(reason: &'static str, message: impl Into<String>) -> Verdict {
    Err(Finding::new(false, reason, message))
}

impl From<&Error> for Finding {
    fn from(error: &Error) -> Self {
        Self::new(false, error.reason(), error.to_string())
    }
}

impl CacheClusterStatus {
    /// `error` is what kept the children from being applied.
    pub fn update(
        &mut self,
        cluster: &Cluster,
        observed: &Observed,
        pods: &Pods,
        error: Option<&Error>,
        settling: &mut Settling,
    ) {
        let (view, now) = (observed.view, Timestamp::now());
        self.selector = format!("{CLUSTER_LABEL}={},{ROLE_LABEL}=primary", cluster.name);
        // A new control loop knows nothing yet, and what was said of this spec still stands.
        let is_described = self
            .condition(READY)
            .is_some_and(|it| it.observed_generation == self.observed_generation);
        let stands = self.holds(READY) || !self.primaries.is_empty();
        if !view.informed && is_described && stands && error.is_none() {
            return;
        }
        let (progressing, progress) = match error {
            Some(error) => (error.into(), String::new()),
            None => progress::progressing(cluster, view, pods),
        };
        let verdict = match (error, ready::judge(cluster, observed)) {
            // A cluster that serves is ready, even if a change to it is being refused or held.
            (None | Some(Error::Api { .. }), Ok(())) if !progressing.holds => Ok(()),
            (Some(error), _) => Err(error.into()),
            (None, Ok(())) => unmet(progressing.reason, &progress),
            (None, unready) => unready,
        };
        self.set(READY, settling.filter(verdict, self.holds(READY), Instant::now()), now);
        self.record(PROGRESSING, progressing, now);
        self.progress = progress;
        if view.informed {
            self.record(DEGRADED, progress::degraded(cluster, view), now);
            self.primaries = view.shards.iter().map(|shard| shard.primary.clone()).collect();
            self.shards = view.shards.len() as u16;
        }
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn holds(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    pub fn set(&mut self, type_: &'static str, verdict: Verdict, now: Timestamp) {
        self.record(type_, verdict.err().unwrap_or(Finding::new(true, type_, "")), now);
    }

    /// The same finding on the same generation changes nothing, and so causes no write.
    pub fn record(
        &mut self,
        type_: &str,
        Finding { holds, reason, message }: Finding,
        now: Timestamp,
    ) {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.condition(type_).filter(|before| before.status == status);
        let condition = Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: self.observed_generation,
            last_transition_time: unchanged.map_or(Time(now), |c| c.last_transition_time.clone()),
        };
        match self.conditions.iter_mut().find(|before| before.type_ == type_) {
            Some(before) => *before = condition,
            None => self.conditions.push(condition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_when_a_condition_flips() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut status = CacheClusterStatus::default();
        status.set(READY, unmet("Starting", "one thing"), at(1));
        status.set(READY, unmet("Settling", "another"), at(2));
        assert_eq!(status.conditions[0].last_transition_time, Time(at(1)));

        status.set(READY, Ok(()), at(3));
        let before = status.clone();
        status.set(READY, Ok(()), at(4));
        assert_eq!(status, before);
        assert_eq!(status.conditions[0].last_transition_time, Time(at(3)));
    }
}
