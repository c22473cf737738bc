//! Every duration of the control plane.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Between the starts of two handshakes. It stretches by itself while the thread is busy.
pub const HANDSHAKE_SPACING: Duration = Duration::from_millis(2);

/// How long an HTTP server waits for a request's head, and so keeps an idle connection.
pub const REQUEST_HEAD: Duration = Duration::from_secs(5);

/// Adds to every failover. Planning with nothing to do takes microseconds.
pub const PLAN_INTERVAL: Duration = Duration::from_millis(50);

/// A call that hangs holds up the next failover by this much.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps a struggling API server from being called on every planning round.
pub const STORE_RETRY: Duration = Duration::from_millis(250);

/// How soon a deleted topology is noticed while nothing else happens.
pub const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

/// About how long a failover takes. All that depends on the network's speed is a share of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct FailoverTimeout(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the failover timeout must be from {least} to {most} ms, not {0}",
    least = FailoverTimeout::MILLIS.start(),
    most = FailoverTimeout::MILLIS.end()
)]
pub struct TimeoutOutOfRange(u64);

impl FailoverTimeout {
    /// Below this, planning is too slow to drop a guard in time. Above it, nodes would close the
    /// links that probes and leases use, as idle.
    pub const MILLIS: RangeInclusive<u64> = 500..=30_000;

    /// Between two probes, and between two renewals of a lease.
    pub fn interval(self) -> Duration {
        self.tenths(1)
    }

    /// How long a guard may leave a primary waiting. The rest of the lease is for dropping it.
    pub fn silent_guard(self) -> Duration {
        self.tenths(4)
    }

    /// An older answer means that the next probe is hanging, so nothing is decided on it.
    pub fn answer_lifetime(self) -> Duration {
        self.tenths(5)
    }

    /// A request that takes this long has failed, and a node whose probes fail this long is silent.
    /// A pause of half the timeout stays below it.
    pub fn silence(self) -> Duration {
        self.tenths(7)
    }

    /// From when the lease was asked for.
    pub fn lease(self) -> Duration {
        self.tenths(8)
    }

    /// From a grant until its guard takes it to have run out. Clocks may differ in speed by 12%.
    pub fn fence(self) -> Duration {
        self.tenths(9)
    }

    /// How long a replica may miss the stream of a primary that answers before it is out of date.
    /// Well above a failover, so that it is the link that failed and not the primary.
    pub fn out_of_sync(self) -> Duration {
        self.tenths(30)
    }

    /// Before a step that costs keys, or that takes slowness for death.
    pub fn patience(self) -> Duration {
        self.tenths(50)
    }

    /// How long a replica must have followed before it becomes primary just to even out the load. A
    /// machine that keeps failing would otherwise be given primaries to fail with.
    pub fn probation(self) -> Duration {
        self.tenths(150)
    }

    fn tenths(self, count: u64) -> Duration {
        Duration::from_millis(self.0 * count / 10)
    }
}

impl Default for FailoverTimeout {
    fn default() -> Self {
        Self(1000)
    }
}

impl TryFrom<u64> for FailoverTimeout {
    type Error = TimeoutOutOfRange;

    fn try_from(millis: u64) -> Result<Self, TimeoutOutOfRange> {
        Self::MILLIS.contains(&millis).then_some(Self(millis)).ok_or(TimeoutOutOfRange(millis))
    }
}
