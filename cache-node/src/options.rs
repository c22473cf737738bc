//! The flags that subcommands share.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use ringcache_control::{ports, quantity};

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

pub fn read_password(file: Option<&Path>) -> anyhow::Result<Option<String>> {
    read_secret(file, "RINGCACHE_PASSWORD")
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

pub fn parse_memory(text: &str) -> Result<u64, String> {
    let allowed = MIN_MEMORY_BYTES..=MAX_MEMORY_BYTES;
    quantity::parse(text).filter(|bytes| allowed.contains(bytes)).ok_or_else(|| {
        let [least, most] = [MIN_MEMORY_BYTES, MAX_MEMORY_BYTES].map(quantity::format);
        format!("memory must be from {least} to {most}, written like 256Mi, 1G or 1.5Gi")
    })
}

/// Where a cluster's plain port is.
#[derive(Clone)]
pub struct Host {
    name: String,
    port: u16,
}

impl Host {
    pub fn address(&self) -> (&str, u16) {
        (&self.name, self.port)
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "write it as HOST or HOST:PORT, with no password";
        let text = text.trim().trim_start_matches("redis://").trim_end_matches('/');
        let is_bare = text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok();
        let (name, port) = match text.rsplit_once(':').filter(|_| !is_bare) {
            Some((name, port)) => (name, port.parse().map_err(|_| HINT)?),
            None => (text, ports::REDIS),
        };
        let name = name.trim_matches(['[', ']']);
        let is_name = !name.is_empty() && !name.contains(['/', '@', ' ']);
        is_name.then(|| Self { name: name.into(), port }).ok_or(HINT)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on port {}", self.name, self.port)
    }
}
