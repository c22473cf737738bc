//! Nodes that are asked to end.

use crate::support::{Client, KIB, Local, Model, signal, wait_until};

/// Through the first node, which stays.
fn ended_under_load(local: &mut Local, node: usize) {
    let (mut model, mut client) = (Model::new(8, 1000), local.nodes[0].client());
    model.fill(&mut client, KIB);
    model.run_through(&mut client, || local.replace(node));
}

#[test]
fn a_primary_switches_over_and_its_other_replica_needs_no_full_sync() {
    let mut local = Local::calm("2", "2", &[]);
    ended_under_load(&mut local, 3);
    let heir = &local.nodes[4];
    assert_eq!(
        [heir.metric("switchovers_total"), heir.metric("failovers_total{keys=\"kept\"}")],
        [1, 0]
    );
    // The one is for the process that has taken the old primary's place.
    assert_eq!(heir.metric("syncs_total{kind=\"full\"}"), 1);
}

#[test]
fn a_node_without_replicas_hands_its_slots_away_and_its_successor_gets_them_back() {
    let mut local = Local::calm("3", "0", &[]);
    ended_under_load(&mut local, 1);
    assert!(local.shares().iter().all(|slots| (5461..=5462).contains(slots)));
}

#[test]
fn the_only_node_of_a_cluster_gets_a_stand_in() {
    let mut local = Local::calm("1", "0", &[]);
    let mut model = Model::new(9, 1000);
    model.fill(&mut local.nodes[0].client(), KIB);
    signal("TERM", local.nodes[0].pid);
    local.await_table();
    assert_eq!(local.nodes.len(), 1);
    model.assert_held_by(&mut local.nodes[0].client());
}

#[test]
fn every_request_that_a_leaving_node_runs_is_answered() {
    let local = Local::calm("1", "1", &[]);
    let count_up = |mut client: Client| {
        let replies = std::iter::from_fn(|| client.try_call("INCR count").ok());
        replies.inspect(|reply| assert!(reply.starts_with(":"), "{reply:?}")).count()
    };
    let answered: usize = std::thread::scope(|scope| {
        let clients = [(); 8].map(|()| local.nodes[0].client());
        let writers = clients.map(|client| scope.spawn(move || count_up(client)));
        wait_until("writes are under way", || local.nodes[0].metric("keys") == 1);
        signal("TERM", local.nodes[0].pid);
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    assert_eq!(local.nodes[1].client().call("GET count").text(), answered.to_string());
}
