//! A cluster's passwords and certificates.

pub mod authority;
pub mod clients;
pub mod renewal;
mod secrets;

pub use self::secrets::Secrets;
