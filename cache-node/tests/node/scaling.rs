//! Changing the shards and replicas of a running cluster.

use crate::support::{Client, KIB, Local, MIB, Model, Node, Process, request, signal, wait_until};

/// One shard with 6 MiB of keys, half of which are on their way to a second, slowly.
fn in_mid_move(replicas: &str) -> (Local, Model, Process) {
    let local = Local::calm("1", replicas, &[]);
    let (mut model, mut client) = (Model::new(5, 1500), local.nodes[0].client());
    model.fill(&mut client, 4 * KIB);
    let scaling = local.start_scaling("--shards 2 --rate 1Mi");
    wait_until("the move has begun", || {
        second_shards_primary(&local).is_some_and(|(_, keys)| keys > 50)
    });
    (local, model, scaling)
}

/// Its process id, and the keys that it holds.
fn second_shards_primary(local: &Local) -> Option<(u32, usize)> {
    let nodes = local.nodes[0].cluster_client().call("CLUSTER NODES").text();
    let line = nodes.lines().find(|line| line.contains("master") && line.ends_with("connected"))?;
    let mut client = Client::try_connect(line.split([' ', '@']).nth(1)?.parse().ok()?)?;
    let fields = client.fields("INFO");
    let keys = fields.get("db0")?.split(['=', ',']).nth(1)?.parse().ok()?;
    Some((fields["process_id"].parse().ok()?, keys))
}

#[test]
fn clients_notice_nothing_of_changes_of_shards_and_replicas() {
    let mut local = Local::calm("3", "1", &["--workers", "2"]);
    let (mut model, mut client) = (Model::new(6, 2000), local.nodes[0].client());
    model.fill(&mut client, KIB);
    model.run_through(&mut client, || {
        for (change, shares) in [
            ("--shards 5", &[3277, 3277, 3277, 3277, 3276][..]),
            ("--shards 2", &[8192; 2]),
            ("--replicas 2", &[8192; 2]),
            ("--replicas 0 --shards 1", &[16384]),
        ] {
            local.scale(change);
            let mut found = local.shares();
            found.sort_by(|a, b| b.cmp(a));
            assert_eq!(found, shares, "{change}");
        }
    });
}

#[test]
fn slots_that_move_away_and_back_bring_no_old_value_and_leave_nothing_behind() {
    let mut local = Local::calm("1", "1", &[]);
    let (mut model, mut client) = (Model::new(7, 500), local.nodes[0].client());
    model.fill(&mut client, 100);
    for shards in ["2", "1", "2"] {
        local.scale(&format!("--shards {shards}"));
        model.run(&mut client, 1000);
        model.assert_held_by(&mut client);
    }
    let keys = client.call("DBSIZE").integer() as usize;
    assert_eq!(client.scan("COUNT 100").len(), keys);
    let held = || local.nodes.iter().map(|node| node.metric("keys")).sum::<usize>();
    wait_until("each key is on two nodes and no more", || held() == 2 * keys);
}

#[test]
fn a_change_in_mid_move_is_followed() {
    let (local, mut model, mut first) = in_mid_move("0");
    model.run_through(&mut local.nodes[0].client(), {
        let mut second = local.start_scaling("--shards 1");
        move || drop(second.outcome().unwrap())
    });
    assert!(first.outcome().unwrap_err().contains("a later change"));
    assert_eq!(local.shares(), [16384]);
}

#[test]
fn a_flush_in_mid_move_takes_the_copied_keys_too() {
    let (local, _, mut scaling) = in_mid_move("0");
    let mut client = local.nodes[0].client();
    assert_eq!(client.call("KEYS *").items().len(), 1500);
    assert_eq!(client.call("FLUSHALL"), "+OK");
    scaling.outcome().unwrap();
    assert_eq!(client.call("DBSIZE"), ":0");
}

#[test]
fn a_move_ends_although_its_source_and_its_target_are_killed() {
    let (local, model, mut scaling) = in_mid_move("1");
    let mut client = local.nodes[1].client();
    assert_eq!(client.call("WAIT 1 0"), ":1");
    signal("KILL", second_shards_primary(&local).unwrap().0);
    signal("KILL", local.nodes[0].pid);
    scaling.outcome().unwrap();
    model.assert_held_by(&mut client);
    assert_eq!(local.nodes[1].metric("slots"), 8192);
}

#[test]
fn a_scale_in_that_does_not_fit_waits_unless_it_may_evict() {
    let mut local = Local::calm("6", "0", &["--memory", "32Mi"]);
    let (mut client, value) = (local.nodes[0].client(), [b'.'; 4 * KIB]);
    let keys = || (0..6 * 16 * MIB / value.len()).map(|nth| format!("key:{nth}"));
    client.set_all(keys(), &value);
    let count = client.call("DBSIZE").integer();
    let is_counted = |node: &Node| node.metric("memory_used_bytes{use=\"items\"}") > 12 * MIB;
    assert!(local.nodes.iter().all(is_counted));

    let refusal = local.start_scaling("--shards 3").outcome().unwrap_err();
    assert!(refusal.contains("have room for 18 MiB; --allow-eviction"), "{refusal}");
    assert_eq!(client.call("DBSIZE").integer(), count);

    let pids = Vec::from_iter(local.nodes.iter().map(|node| node.pid));
    local.scale("--shards 3 --allow-eviction --rate 0");
    assert!(local.nodes.iter().map(|node| node.pid).eq(pids[..3].iter().copied()));
    assert!(local.shares().iter().all(|slots| (5461..=5462).contains(slots)));
    assert!(
        local.nodes.iter().all(|node| node.metric("evicted_keys_total") > 0 && is_counted(node))
    );
    let replies = client.pipeline(keys().map(|key| request!["STRLEN", key]));
    assert!(replies.iter().all(|reply| *reply == ":0" || *reply == ":4096"));
}
