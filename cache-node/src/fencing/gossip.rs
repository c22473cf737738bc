//! Passes topologies between nodes, for those that the control loop does not reach.

use std::cmp::Ordering;

use rand::seq::IteratorRandom;
use ringcache_control::{AdminClient, AdminError, Epoch, Member, Topology};
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::node::Node;

/// Renewals keep a shard's nodes even. This carries the news from one shard to another.
pub async fn run(node: &Node) {
    let Some(identity) = &node.settings.identity else { return };
    loop {
        let timeout = node.fence.timeout();
        sleep(timeout.lease()).await;
        let Some(topology) = node.orders.borrow().topology.clone() else { continue };
        let others = topology.members().filter(|member| member.name != node.settings.name);
        let Some(peer) = others.choose(&mut rand::rng()) else { continue };
        let mut client = AdminClient::new(identity.clone(), peer.admin);
        client.set_timeout(timeout);
        let compare = async {
            let theirs = client.epoch().await?;
            even_out(node, &mut client, theirs).await
        };
        if let Err(error) = compare.await {
            debug!(%error, peer = peer.name, "cannot compare topologies");
        }
    }
}

/// Returns once the peer acts on the topology, or after a moment if it does not.
pub async fn tell(node: &Node, peer: &Member, topology: &Topology) {
    let Some(identity) = node.settings.identity.clone() else { return };
    let push = async {
        AdminClient::new(identity, peer.admin).push(serde_json::to_vec(topology)?.into()).await
    };
    if let Ok(Err(error)) = timeout(topology.failover_timeout.interval(), push).await {
        debug!(%error, peer = peer.name, "cannot pass a topology on");
    }
}

/// Whichever of the two nodes is behind gets the other's topology.
pub async fn even_out(
    node: &Node,
    client: &mut AdminClient,
    theirs: Option<Epoch>,
) -> Result<(), AdminError> {
    let Some(ours) = node.orders.borrow().topology.clone() else { return Ok(()) };
    match Some(ours.epoch).cmp(&theirs) {
        Ordering::Equal => {}
        Ordering::Greater => _ = client.push(serde_json::to_vec(&ours)?.into()).await?,
        Ordering::Less => {
            if let Err(refusal) = node.offer(client.topology().await?) {
                debug!(%refusal, "not taking a peer's topology");
            }
        }
    }
    Ok(())
}
