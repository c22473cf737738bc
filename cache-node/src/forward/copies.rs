//! Reading from replicas: when that is allowed, and from which.

use ringcache_control::{Member, Phase, Reads, ShardId, Topology};

use crate::node::Node;
use crate::routes::Routes;
use crate::session::{Port, Session};

#[inline]
pub fn are_allowed(routes: &Routes, session: &Session) -> bool {
    match session.port {
        Port::Plain => {
            routes.topology().is_some_and(|it| !it.reads.is_primary())
                && session.bears_stale_reads()
        }
        Port::Cluster | Port::Peer => session.context.reads_copies && !session.is_in_transaction(),
    }
}

/// While slots move or its primary changes, a replica may lack keys that the ring gives its shard.
pub fn are_whole(topology: &Topology, shard: ShardId) -> bool {
    topology.shards[shard.index()].phase == Phase::Serving && topology.move_of(shard).is_none()
}

/// This node is a replica that is in sync, and not cut off.
pub fn is_current(node: &Node, routes: &Routes) -> bool {
    routes.source().zip(routes.topology()).is_some_and(|(primary, topology)| {
        routes.is_in_good_standing(node.boot)
            && node.copy.is_current(primary.boot, topology.failover_timeout.silent_guard())
    })
}

/// This node itself, if it has the shard's keys.
pub fn choose<'r>(node: &Node, routes: &'r Routes, shard: ShardId) -> Option<&'r Member> {
    let (topology, primary) = (routes.topology()?, routes.primary(shard)?);
    let replicas = topology.shards[shard.index()].replicas.iter();
    let replicas = replicas.filter(|replica| replica.in_sync() && are_whole(topology, shard));
    let all = std::iter::once(primary).chain(replicas.map(|replica| &replica.member));
    let zone = (topology.reads == Reads::Nearest).then(|| own_zone(node, topology)).flatten();
    let distance = |member: &Member| {
        (member.boot != node.boot, zone.is_none() || zone_of(topology, &member.name) != zone)
    };
    let least = all.clone().map(distance).min()?;
    let mut nearest = all.filter(|member| distance(member) == least);
    nearest.nth(rand::random_range(0..nearest.clone().count()))
}

fn zone_of<'t>(topology: &'t Topology, pod: &str) -> Option<&'t str> {
    topology.locations.get(pod)?.zone.as_deref()
}

/// A sidecar that was not told its zone goes by a node on its machine.
fn own_zone<'a>(node: &'a Node, topology: &'a Topology) -> Option<&'a str> {
    let Some(upstream) = &node.settings.upstream else {
        return zone_of(topology, &node.settings.name);
    };
    let own = &upstream.location;
    let is_beside = |machine: &Option<String>| machine.is_some() && *machine == own.machine;
    let beside = || topology.locations.values().find(|it| is_beside(&it.machine))?.zone.as_deref();
    own.zone.as_deref().or_else(beside)
}
