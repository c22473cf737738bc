//! Several of Valkey's or Redis's processes that work together.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;

use super::client::Client;
use super::process::until;
use super::{Kind, Launcher, Server, Setup, free_address};

impl Launcher {
    /// Waits until it has synced.
    pub fn start_replica(&self, primary: &Server) -> Result<Server> {
        let arguments = &["--replicaof", "127.0.0.1", &primary.address.port().to_string()];
        let replica = self.start(primary.kind, Setup { arguments, ..Setup::default() })?;
        await_sync(&replica).map(|()| replica)
    }

    /// A node for each range of slots, and then, with `has_replicas`, a replica of each.
    pub fn start_peer_cluster(
        &self,
        kind: Kind,
        ranges: &[RangeInclusive<u16>],
        has_replicas: bool,
        setup: Setup,
        directory: &Path,
    ) -> Result<Vec<Server>> {
        let mut nodes: Vec<Server> = Vec::new();
        for nth in 0..ranges.len() * (1 + usize::from(has_replicas)) {
            let bus = free_address()?.port().to_string();
            let file = directory.join(&bus).display().to_string();
            let arguments = [
                ["--cluster-enabled", "yes"],
                ["--cluster-port", &bus],
                ["--cluster-config-file", &file],
                // A node that has given all its slots away would become a replica, and load a snapshot.
                ["--cluster-allow-replica-migration", "no"],
            ];
            let node = self.start(kind, Setup { arguments: arguments.as_flattened(), ..setup })?;
            if let Some(range) = ranges.get(nth).filter(|range| !range.is_empty()) {
                let [first, last] = [range.start(), range.end()].map(u16::to_string);
                Client::connect(node.address)?.call(&[
                    "CLUSTER",
                    "ADDSLOTSRANGE",
                    &first,
                    &last,
                ])?;
            }
            let port = node.address.port().to_string();
            for other in &nodes {
                Client::connect(other.address)?.call(&[
                    "CLUSTER",
                    "MEET",
                    "127.0.0.1",
                    &port,
                    &bus,
                ])?;
            }
            nodes.push(node);
        }
        for node in &nodes {
            let mut client = Client::connect(node.address)?;
            until(|| Ok(client.call(&["CLUSTER", "INFO"])?.contains("cluster_state:ok")))?;
        }
        for (primary, replica) in nodes.iter().zip(&nodes[ranges.len()..]) {
            let id = Client::connect(primary.address)?.call(&["CLUSTER", "MYID"])?;
            Client::connect(replica.address)?.call(&["CLUSTER", "REPLICATE", &id])?;
            await_sync(replica)?;
        }
        Ok(nodes)
    }
}

fn await_sync(replica: &Server) -> Result<()> {
    let mut client = Client::connect(replica.address)?;
    until(|| Ok(client.replication("master_link_status")? == "up"))
}
