//! Who owns which slots, as a cluster tells its clients.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use ringcache_control::Slot;

use super::client::Client;

/// Each primary's address, and for every slot whether it has it.
pub fn by_primary(node: SocketAddr) -> Result<Vec<(SocketAddr, Vec<bool>)>> {
    let nodes = Client::connect(node)?.call(&["CLUSTER", "NODES"])?;
    let primary = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let (address, _bus) = words[1].split_once('@').context("a node has no address")?;
        let mut has_slot = vec![false; Slot::COUNT];
        for range in &words[8..] {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            has_slot[first.parse()?..=last.parse()?].fill(true);
        }
        Ok((address.parse()?, has_slot))
    };
    nodes.lines().filter(|line| line.contains("master ")).map(primary).collect()
}
