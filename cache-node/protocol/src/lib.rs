//! Wire codecs, with no I/O.

pub mod resp;
