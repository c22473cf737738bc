//! Every duration of the control plane.

use std::time::Duration;

/// As often as a primary sends to its replicas, so both witnesses of a failure are equally fresh.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// How long a node must be silent to have failed. A pause of half this costs it nothing.
pub const FAILURE: Duration = Duration::from_secs(1);

/// For one request with its handshake. Any shorter, and a slow node would count as a silent one.
pub const REQUEST_TIMEOUT: Duration = FAILURE;

/// Between the starts of two handshakes. It stretches by itself while the thread is busy.
pub const HANDSHAKE_SPACING: Duration = Duration::from_millis(2);

/// An older answer means that the next probe is hanging, so nothing is decided on it.
pub const ANSWER_LIFETIME: Duration = Duration::from_millis(500);

/// How long a replica may miss a primary that is answering before its copy counts as out of date.
/// Well above [`FAILURE`], so that it is the link that failed and not the primary.
pub const OUT_OF_SYNC: Duration = Duration::from_secs(3);

/// Adds to every failover. Planning with nothing to do takes microseconds.
pub const PLAN_INTERVAL: Duration = Duration::from_millis(50);

/// A call that hangs holds up the next failover by this much.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps a struggling API server from being called on every planning round.
pub const STORE_RETRY: Duration = Duration::from_millis(250);

/// How soon a deleted topology is noticed while nothing else happens.
pub const RELOAD_INTERVAL: Duration = Duration::from_secs(5);
