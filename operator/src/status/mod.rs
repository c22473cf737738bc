//! Works out a cluster's status. It needs no client.

pub mod ready;
pub mod up_to_date;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::crd::CacheClusterStatus;
use crate::error::Error;

pub const READY: &str = "Ready";
pub const SPREAD: &str = "Spread";
pub const UP_TO_DATE: &str = "UpToDate";

/// Why a condition is false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    pub reason: &'static str,
    pub message: String,
}

pub type Verdict = Result<(), Unmet>;

pub fn unmet(reason: &'static str, message: impl Into<String>) -> Verdict {
    Err(Unmet { reason, message: message.into() })
}

impl From<&Error> for Unmet {
    fn from(error: &Error) -> Self {
        Self { reason: error.reason(), message: error.to_string() }
    }
}

impl CacheClusterStatus {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn holds(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    /// The same verdict on the same generation changes nothing, and so causes no write.
    pub fn set(&mut self, type_: &str, verdict: Verdict, now: Timestamp) {
        let (status, reason, message) = match verdict {
            Ok(()) => ("True", type_, String::new()),
            Err(Unmet { reason, message }) => ("False", reason, message),
        };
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
