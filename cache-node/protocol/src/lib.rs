//! Wire codecs, with no I/O.

pub mod memcached;
pub mod resp;
