//! The time by which keys expire.

use std::time::SystemTime;

use ringcache_store::Millis;

use crate::limits::COPY_GRACE_MS;

/// The time by which a copy judges expiry. See [`COPY_GRACE_MS`].
pub fn copy_time() -> Millis {
    now().saturating_sub(COPY_GRACE_MS)
}

#[inline]
pub fn now() -> Millis {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs() * 1000 + Millis::from(elapsed.subsec_millis())
}
