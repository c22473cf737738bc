//! `cache-node sidecar`.

use std::net::SocketAddr;
use std::ops::Deref;

use super::node::announced;
use super::{Node, Process};

pub struct Sidecar {
    _process: Process,
    node: Node,
}

impl Sidecar {
    pub fn start(cluster: SocketAddr, args: &[&str]) -> Self {
        Self::listening(Self::spawn(cluster, args, &[]))
    }

    pub fn spawn(cluster: SocketAddr, args: &[&str], environment: &[(&str, &str)]) -> Process {
        let ports = ["--redis-port=0", "--metrics-port=0", "--memcached-port=0", "--http-port=0"];
        let own = ["sidecar", "--cluster", &cluster.to_string()];
        Process::spawn(&[&own[..], &ports, args].concat(), environment)
    }

    pub fn listening(process: Process) -> Self {
        let [redis, metrics, memcached, http] =
            ["redis", "metrics", "memcached", "http"].map(|port| announced(&process, port));
        // It has no cluster port.
        Self {
            node: Node::new(process.pid(), [redis, redis, metrics, memcached, http]),
            _process: process,
        }
    }
}

impl Deref for Sidecar {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}
