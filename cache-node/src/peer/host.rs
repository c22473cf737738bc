//! The address that a user gives for a cluster.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use ringcache_control::ports;

/// Where a cluster's plain port is.
#[derive(Clone)]
pub struct Host {
    pub name: String,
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
        let text =
            text.trim().trim_start_matches("redis://").trim_end_matches("/0").trim_end_matches('/');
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
