//! The flags that `serve` and `local` share.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use ringcache_control::quantity;
use ringcache_store::Policy;

use crate::credentials::read_password;
use crate::limits::{MAX_MEMORY_BYTES, MIN_MEMORY_BYTES};

#[derive(Clone, clap::Args)]
pub struct NodeOptions {
    /// All the memory that a node may take, such as 256Mi, 1G or 1.5Gi.
    #[arg(long, default_value = "256Mi", value_parser = parse_memory)]
    pub memory: u64,
    /// Which keys a full node gives up: LRU or S3FIFO.
    #[arg(long, default_value = "LRU", value_parser = parse_policy)]
    pub eviction_policy: Policy,
    /// Threads that serve clients [default: the container's CPU limit, or 1].
    #[arg(long)]
    pub workers: Option<NonZeroUsize>,
    /// Added to every port.
    #[arg(long, default_value_t = 0)]
    pub port_offset: u16,
    /// The address to listen on. Any but loopback needs a password.
    #[arg(long, default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// A file that holds the password. Without one, RINGCACHE_PASSWORD is used if it is set.
    #[arg(long)]
    pub password_file: Option<PathBuf>,
    /// A file with a second password, for as long as both are to work. It may be missing.
    #[arg(long, requires = "password_file")]
    pub other_password_file: Option<PathBuf>,
    /// Let anyone use the memcached port, and through it the strings of database 0.
    #[arg(long)]
    pub memcached_without_password: bool,
    /// A directory with tls.crt and tls.key. Clients must then use TLS.
    #[arg(long)]
    pub tls_dir: Option<PathBuf>,
    /// Allow an address other than loopback without a password.
    #[arg(long, conflicts_with = "password_file")]
    pub no_password: bool,
}

impl NodeOptions {
    pub fn password(&self) -> anyhow::Result<Option<String>> {
        let password = read_password(self.password_file.as_deref())?;
        ensure!(
            password.is_some() || self.no_password || self.bind.is_loopback(),
            "--bind {} needs a password: give --password-file, set RINGCACHE_PASSWORD, \
             or pass --no-password to let anyone in",
            self.bind
        );
        Ok(password)
    }
}

fn parse_policy(text: &str) -> Result<Policy, &'static str> {
    let is_named = |policy: &Policy| policy.name().eq_ignore_ascii_case(&text.replace('-', ""));
    [Policy::Lru, Policy::S3Fifo].into_iter().find(is_named).ok_or("it must be LRU or S3FIFO")
}

pub fn parse_memory(text: &str) -> Result<u64, String> {
    let allowed = MIN_MEMORY_BYTES..=MAX_MEMORY_BYTES;
    quantity::parse(text).filter(|bytes| allowed.contains(bytes)).ok_or_else(|| {
        let [least, most] = [MIN_MEMORY_BYTES, MAX_MEMORY_BYTES].map(quantity::format);
        format!("memory must be from {least} to {most}, written like 256Mi, 1G or 1.5Gi")
    })
}
