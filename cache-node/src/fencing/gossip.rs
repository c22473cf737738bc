//! Passes topologies between nodes, for those that the control loop does not reach.

use std::cmp::Ordering;

use rand::seq::IteratorRandom;
use ringcache_control::{AdminClient, AdminError, Epoch};
use tokio::time::sleep;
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
            let theirs = client.status().await?.epoch;
            even_out(node, &mut client, theirs).await
        };
        if let Err(error) = compare.await {
            debug!(%error, peer = peer.name, "cannot compare topologies");
        }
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
