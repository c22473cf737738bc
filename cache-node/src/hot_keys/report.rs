//! Adds up what all the nodes have sampled.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures_util::future::join_all;
use ringcache_control::{Member, ShardId};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::node::Node;
use crate::peer::{self, Purpose, frame};

/// For a node to answer. One that does not is left out, and named.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HotKey {
    /// The same on every node.
    pub id: u64,
    pub is_write: bool,
    pub per_second: f64,
    /// Of one node's reads, or of its writes.
    pub share: f64,
    pub database: u8,
    /// A split counter has none.
    pub slot: Option<u16>,
    pub shard: Option<ShardId>,
    /// With all but printable ASCII escaped.
    pub key: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The hottest first.
    pub keys: Vec<HotKey>,
    pub silent: Vec<String>,
}

/// Replicas are asked too, since they may serve reads.
pub async fn of_cluster(node: &Node, count: usize) -> Report {
    let routes = node.routes.borrow().clone();
    let members = Vec::from_iter(routes.topology().into_iter().flat_map(|it| it.members()));
    let answers = join_all(members.iter().map(|it| timeout(PATIENCE, of_member(node, it, count))));
    let (mut report, mut sums) = (Report::default(), BTreeMap::<_, HotKey>::new());
    for (member, answer) in members.iter().zip(answers.await) {
        let Ok(Ok(keys)) = answer else {
            report.silent.push(member.name.clone());
            continue;
        };
        for key in keys {
            let (id, rate, shard) = (
                (key.is_write, key.id),
                key.per_second,
                key.slot.and_then(|slot| routes.owner(slot)),
            );
            sums.entry(id)
                .and_modify(|it| it.per_second += rate)
                .or_insert(HotKey { shard, ..key });
        }
    }
    let mut keys = Vec::from_iter(sums.into_values());
    keys.sort_by(|a, b| b.per_second.total_cmp(&a.per_second));
    let (writes, reads): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key.is_write);
    report.keys.extend([reads, writes].into_iter().flat_map(|it| it.into_iter().take(count)));
    report
}

async fn of_member(node: &Node, member: &Member, count: usize) -> io::Result<Vec<HotKey>> {
    if member.boot == node.boot {
        return Ok(node.hot_keys.top(count));
    }
    let (mut stream, _) = peer::connect(node, member, Purpose::HotKeys { count }).await?;
    frame::receive_document(&mut stream).await
}
