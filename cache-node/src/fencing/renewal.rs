//! A primary asks its guards for leases, each on a link of its own.

use std::collections::BTreeMap;

use ringcache_control::{AdminClient, AdminError, BootId, Member};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};
use tracing::info;

use super::gossip;
use crate::node::Node;

pub async fn run(node: &'static Node) {
    let mut orders = node.orders.subscribe();
    orders.mark_changed();
    let mut links = BTreeMap::<_, JoinHandle<()>>::new();
    while orders.changed().await.is_ok() {
        let wanted: Vec<_> = node.fence.with(|leases, _| leases.grantors().cloned().collect());
        let key = |guard: &Member| (guard.boot, guard.admin);
        let unwanted = links.extract_if(.., |link, _| wanted.iter().all(|it| key(it) != *link));
        unwanted.for_each(|(_, task)| task.abort());
        for guard in wanted {
            links.entry(key(&guard)).or_insert_with(|| spawn_local(keep_asking(node, guard)));
        }
    }
}

async fn keep_asking(node: &Node, guard: Member) {
    let Some(identity) = node.settings.identity.clone() else { return };
    let (mut client, mut is_failing) = (AdminClient::new(identity, guard.admin), false);
    loop {
        let timeout = node.fence.timeout();
        let next = Instant::now() + timeout.interval();
        client.set_timeout(timeout);
        if !node.fence.is_stalled() {
            let result = renew(node, &mut client, guard.boot).await;
            if let (Err(error), false) = (&result, is_failing) {
                info!(%error, guard = guard.name, "cannot renew a lease");
            }
            is_failing = result.is_err();
        }
        sleep_until(next).await;
    }
}

async fn renew(node: &Node, client: &mut AdminClient, guard: BootId) -> Result<(), AdminError> {
    // A guard that was behind may grant once it has this node's topology.
    for _ in 0..2 {
        let (ask, asked) = node.fence.with(|leases, now| (leases.ask(guard, now), now));
        let grant = client.ask(ask).await?;
        node.fence.with(|leases, _| leases.receive(ask, asked, grant));
        gossip::even_out(node, client, grant.epoch).await?;
        if grant.lease_ms.is_some() {
            break;
        }
    }
    Ok(())
}
