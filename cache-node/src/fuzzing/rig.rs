//! Nodes without listeners. Each lasts for many inputs, since a node is never freed.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClientAddress, ClusterId, Member, Ring, Shard, Topology};

use crate::clock::now;
use crate::fencing::Fence;
use crate::limits::MIN_MEMORY_BYTES;
use crate::node::{Node, Settings};
use crate::worker::Worker;
use crate::{process, role};

thread_local! {
    static PRIMARY: &'static Node = start_primary();
}

pub fn start(identity: Option<Identity>) -> &'static Node {
    let settings = Settings {
        cluster: ClusterId("fuzzing".into()),
        name: "node".into(),
        passwords: None,
        is_memcached_open: true,
        tls: None,
        identity,
        is_on_loopback: true,
        memory_bytes: MIN_MEMORY_BYTES as usize,
        policy: Default::default(),
        is_ranged: false,
        upstream: None,
    };
    let fence = Fence::new(BootId::random(), &settings.cluster, None).expect("it takes no lock");
    process::start_node(settings, fence, 1).expect("a node starts")
}

pub fn shard(name: &str, boot: BootId, address: SocketAddr) -> Shard {
    let client = ClientAddress { host: address.ip().to_string(), port: address.port() };
    Shard::new(Member { name: name.into(), boot, admin: address, peer: address, client }, [])
}

fn start_primary() -> &'static Node {
    let node = start(None);
    let shard = shard(&node.settings.name, node.boot, (Ipv4Addr::LOCALHOST, 0).into());
    let topology = Topology::new(node.settings.cluster.clone(), Ring::balanced(1), vec![shard]);
    node.offer(topology).expect("it is valid");
    node.workers[0].spawn(role::follow_orders);
    run(node, async |worker| {
        let _ = worker.node.routes.subscribe().wait_for(|routes| routes.serves_all()).await;
    });
    node
}

/// A panic on the worker is one here too.
pub fn run<T: Send + 'static>(
    node: &Node,
    work: impl AsyncFnOnce(&'static Worker) -> T + Send + 'static,
) -> T {
    let (sender, result) = mpsc::channel();
    node.workers[0].spawn(|worker| async move { drop(sender.send(work(worker).await)) });
    result.recv().expect("the node has panicked")
}

/// On a node that owns every slot, and is empty.
pub fn on_primary<T: Send + 'static>(
    work: impl AsyncFnOnce(&'static Worker) -> T + Send + 'static,
) -> T {
    run(PRIMARY.with(|node| *node), async |worker| {
        let node = worker.node;
        node.store.access(now()).clear();
        node.store.empty_trash(now());
        node.store.forget_old_watches(u64::MAX);
        node.store.invalidate_all();
        node.scripts.clear();
        node.lends_from.store(0, Relaxed);
        work(worker).await
    })
}
