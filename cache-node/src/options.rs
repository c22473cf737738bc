//! The flags that `serve` and `local` share.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ringcache_control::quantity;

use crate::limits::{MAX_MEMORY_BYTES, MIN_MEMORY_BYTES};

#[derive(Clone, clap::Args)]
pub struct NodeOptions {
    /// All the memory that a node may take, such as 256Mi, 1G or 1.5Gi.
    #[arg(long, default_value = "256Mi", value_parser = parse_memory)]
    pub memory: u64,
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
    /// Allow an address other than loopback without a password.
    #[arg(long, conflicts_with = "password_file")]
    pub no_password: bool,
}

impl NodeOptions {
    pub fn password(&self) -> anyhow::Result<Option<String>> {
        let password = read_secret(self.password_file.as_deref(), "RINGCACHE_PASSWORD")?;
        ensure!(
            password.is_some() || self.no_password || self.bind.is_loopback(),
            "--bind {} needs a password: give --password-file, set RINGCACHE_PASSWORD, \
             or pass --no-password to let anyone in",
            self.bind
        );
        Ok(password)
    }
}

/// From the file if there is one, or else the variable. Neither shows in a list of processes.
pub fn read_secret(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<String>> {
    let (source, text) = match file {
        Some(file) => (file.display().to_string(), std::fs::read_to_string(file)),
        None => match std::env::var(variable) {
            Err(std::env::VarError::NotPresent) => return Ok(None),
            found => (variable.to_owned(), found.map_err(std::io::Error::other)),
        },
    };
    let text = text.with_context(|| format!("cannot read {source}"))?;
    // Editors and `echo` add these, and nobody means them.
    let secret = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "{source} is empty");
    Ok(Some(secret.to_owned()))
}

fn parse_memory(text: &str) -> Result<u64, String> {
    let allowed = MIN_MEMORY_BYTES..=MAX_MEMORY_BYTES;
    quantity::parse(text).filter(|bytes| allowed.contains(bytes)).ok_or_else(|| {
        let [least, most] = [MIN_MEMORY_BYTES, MAX_MEMORY_BYTES].map(quantity::format);
        format!("memory must be from {least} to {most}, written like 256Mi, 1G or 1.5Gi")
    })
}
