//! What local mode prints.

use std::fmt::Display;
use std::io::Write;

use ringcache_control::{NodeView, Role};

use super::child::{Launcher, Running};

/// Unlike `println!`, outlives a reader such as `head`.
pub fn say(text: impl Display) {
    // One write, so that no node's log line lands in the middle.
    let _ = std::io::stdout().write_all(format!("{text}\n").as_bytes());
}

/// A heading, then a row for each node. No cell has a space in it, so that scripts can split rows.
pub fn table(nodes: &[NodeView], running: impl Iterator<Item = Running>) -> String {
    let heading = [
        "NAME",
        "SHARD",
        "ROLE",
        "PID",
        "REDIS",
        "CLUSTER",
        "METRICS",
        "MEMCACHED",
        "HTTP",
        "ADMIN",
        "PEER",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (node, process) in nodes.iter().zip(running) {
        let role = if node.role == Some(Role::Primary) { "primary" } else { "replica" };
        let mut row =
            vec![node.name.clone(), node.shard.to_string(), role.into(), process.pid.to_string()];
        row.extend(process.addresses.named().map(|(_, address)| address.to_string()));
        rows.push(row);
    }

    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn how_to_connect(first: &Running, launcher: &Launcher) -> String {
    let addresses = first.addresses;
    let (host, redis, cluster) =
        (addresses.redis.ip(), addresses.redis.port(), addresses.cluster.port());
    let password = if launcher.password.is_some() { " --askpass" } else { "" };
    let mut text = format!(
        "The cluster is ready. Connect with any Redis or memcached client:\n\n  \
         redis-cli -h {host} -p {redis}{password}      # as one server\n  \
         redis-cli -h {host} -p {cluster}{password} -c   # as Redis Cluster\n  \
         memcstat --servers {}\n  \
         curl http://{}/v1/keys/greeting\n  \
         curl http://{}/metrics\n  \
         cache-node scale --port {redis} --shards 4\n\n",
        addresses.memcached, addresses.http, addresses.metrics
    );
    if launcher.options.bind.is_unspecified() {
        text += &format!(
            "Cluster clients are sent to {host}. For those on other machines, --bind one address.\n"
        );
    }
    text + "Ctrl-C stops it."
}
