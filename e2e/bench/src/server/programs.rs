//! Which servers there are, and where their programs lie.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::tether::THIS_PROGRAM;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Ringcache,
    Valkey,
    Redis,
    #[value(skip)]
    Memcached,
    #[value(skip)]
    Twemproxy,
    /// An epoll loop that only answers `+OK`
    #[value(skip)]
    Limit,
}

impl Kind {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Valkey | Self::Redis)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Ringcache => "ringcache",
            Self::Valkey => "Valkey",
            Self::Redis => "Redis",
            Self::Memcached => "memcached",
            Self::Twemproxy => "twemproxy",
            Self::Limit => "the limit",
        })
    }
}

#[derive(Args, Clone)]
pub struct Programs {
    /// Path of cache-node
    #[arg(long, global = true, env = "BENCH_NODE", default_value = "cache-node")]
    pub node: PathBuf,
    /// Path of valkey-server
    #[arg(long, global = true, env = "BENCH_VALKEY", default_value = "valkey-server")]
    valkey: PathBuf,
    /// Path of redis-server
    #[arg(long, global = true, env = "BENCH_REDIS", default_value = "redis-server")]
    redis: PathBuf,
    /// Path of memcached
    #[arg(long, global = true, env = "BENCH_MEMCACHED", default_value = "memcached")]
    memcached: PathBuf,
    /// Path of twemproxy
    #[arg(long, global = true, env = "BENCH_TWEMPROXY", default_value = "nutcracker")]
    twemproxy: PathBuf,
}

impl Programs {
    pub fn path(&self, kind: Kind) -> &Path {
        match kind {
            Kind::Ringcache => &self.node,
            Kind::Valkey => &self.valkey,
            Kind::Redis => &self.redis,
            Kind::Memcached => &self.memcached,
            Kind::Twemproxy => &self.twemproxy,
            Kind::Limit => Path::new(THIS_PROGRAM),
        }
    }

    /// Such as "ringcache 0.1.0, Valkey 9.1.0". Fails if a program is missing.
    pub fn versions(&self, kinds: &[Kind]) -> Result<String> {
        let kinds = kinds.iter().filter(|&&kind| kind != Kind::Limit);
        Ok(kinds.map(|&kind| self.version(kind)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn version(&self, kind: Kind) -> Result<String> {
        let path = self.path(kind);
        let output = Command::new(path).arg("--version").output().with_context(|| {
            format!("running {}: give the path of {kind} (see --help)", path.display())
        })?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        let mut words = text.split([' ', '\n', '=', '-']);
        let version = words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        Ok(format!("{kind} {}", version.unwrap_or("of unknown version")))
    }
}
