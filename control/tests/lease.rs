//! The edges of a lease that random faults seldom hit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ringcache_control::lease::Leases;
use ringcache_control::{
    BootId, ClientAddress, ClusterId, Member, Ring, Shard, Standing, Topology,
};

const PRIMARY: BootId = BootId(1);
const GUARD: BootId = BootId(2);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn topology(primary: BootId, guards: &[BootId], timeout_ms: u64) -> Arc<Topology> {
    let address = SocketAddr::from(([127, 0, 0, 1], 1));
    let member = |boot: BootId| Member {
        name: boot.to_string(),
        boot,
        admin: address,
        peer: address,
        client: ClientAddress { host: "localhost".into(), port: 1 },
    };
    let mut shard = Shard::new(member(primary), guards.iter().copied().map(member));
    shard.replicas.iter_mut().for_each(|replica| replica.standing = Standing::Guard);
    Arc::new(Topology {
        failover_timeout: timeout_ms.try_into().unwrap(),
        ..Topology::new(ClusterId("test".into()), Ring::balanced(1), vec![shard])
    })
}

fn guarded(boot: BootId, timeout_ms: u64) -> Leases {
    let mut leases = Leases::new(boot, None);
    leases.adopt(topology(PRIMARY, &[GUARD], timeout_ms), ms(0));
    leases
}

#[test]
fn a_lease_runs_from_the_ask_and_by_the_guards_timeout() {
    let (mut primary, mut guard) = (guarded(PRIMARY, 9000), guarded(GUARD, 1000));
    assert_eq!(primary.serves_until(), Duration::ZERO);
    let ask = primary.ask(GUARD, ms(100));
    primary.receive(ask, ms(100), guard.grant(ask, ms(600)));
    assert_eq!(primary.serves_until(), ms(900));

    guard.adopt(topology(GUARD, &[], 1000), ms(700));
    assert_eq!((guard.grant(ask, ms(800)).lease_ms, guard.owes_until()), (None, ms(1500)));
}

#[test]
fn a_successor_owes_what_its_predecessor_granted_under_a_longer_timeout() {
    let mut guard = guarded(GUARD, 9000);
    guard.grant(guarded(PRIMARY, 9000).ask(GUARD, ms(0)), ms(0));
    guard.adopt(topology(GUARD, &[], 1000), ms(100));
    let successor = Leases::new(BootId(3), Some(guard.legacy(ms(100))));
    assert_eq!(successor.owes_until(), ms(8000));
}

#[test]
fn after_many_restarts_a_successor_still_grants_for_the_guard_and_remembers_few_others() {
    let restart = |before: Leases, boot| Leases::new(BootId(boot), Some(before.legacy(ms(0))));
    let mut last = (3..100).fold(guarded(GUARD, 1000), restart);
    let ask = guarded(PRIMARY, 1000).ask(GUARD, ms(0));
    assert_eq!(last.grant(ask, ms(0)).lease_ms, Some(800));
    assert!(last.status(ms(0)).predecessors.len() <= 10);
}

#[test]
fn a_primary_with_no_guard_needs_no_lease_until_it_releases() {
    let mut primary = Leases::new(PRIMARY, None);
    primary.adopt(topology(PRIMARY, &[], 1000), ms(0));
    assert_eq!(primary.serves_until(), Duration::MAX);
    primary.release();
    assert_eq!(primary.serves_until(), Duration::ZERO);
}
