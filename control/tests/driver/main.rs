//! The control loop against fake nodes, over real TLS on loopback.

mod node;
mod store;

use std::time::Duration;

use node::FakeNode;
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{
    Candidate, ClientAddress, ClusterId, Driver, Event, Evidence, FailoverTimeout, Inputs, Outputs,
    Phase, Role, ShardId, Spec, View,
};
use store::{FakeStore, Fault};
use tokio::sync::watch;
use tokio::task::JoinSet;

const PATIENCE: Duration = Duration::from_secs(30);

/// Two shards: nodes 0 and 2 start as their primaries, nodes 1 and 3 as their replicas.
struct Cluster {
    authority: Authority,
    nodes: Vec<FakeNode>,
    store: FakeStore,
    inputs: watch::Sender<Inputs>,
}

struct Loop {
    outputs: Outputs,
    task: JoinSet<()>,
}

fn cluster_id() -> ClusterId {
    ClusterId("test".into())
}

async fn start_node(
    authority: &Authority,
    cluster: ClusterId,
    index: u16,
) -> (FakeNode, Candidate) {
    let name = format!("node-{index}");
    let identity = Identity::from_pem(&authority.issue_node().unwrap()).unwrap();
    let node = FakeNode::start(cluster, &name, identity).await;
    let client = ClientAddress { host: name.clone(), port: 6380 };
    let (place, addresses) = ((ShardId(index / 2 % 2), index % 2), [node.address; 2]);
    (node, Candidate::new(name, place, addresses, client))
}

impl Cluster {
    async fn formed() -> (Self, Loop) {
        let authority = Authority::generate().unwrap();
        let mut started = Vec::new();
        for index in 0..4 {
            started.push(start_node(&authority, cluster_id(), index).await);
        }
        let (nodes, candidates) = started.into_iter().unzip();
        let inputs = watch::Sender::new(Inputs::new(Spec::new(2, 1), candidates));
        let cluster = Self { authority, nodes, store: FakeStore::default(), inputs };
        let mut control = cluster.start_loop();
        control.sees(|view| view.complete).await;
        (cluster, control)
    }

    fn start_loop(&self) -> Loop {
        let identity = Identity::from_pem(&self.authority.issue_control().unwrap()).unwrap();
        let (driver, outputs) =
            Driver::new(cluster_id(), identity, self.store.clone(), self.inputs.subscribe());
        let mut task = JoinSet::new();
        task.spawn(driver.run());
        Loop { outputs, task }
    }

    fn restart_first_primary(&self) {
        self.nodes[0].state().restart();
        self.nodes[1].state().lose_primary();
    }

    async fn probed(&self, node: usize, times: usize) {
        let goal = self.nodes[node].state().probes + times;
        until(|| self.nodes[node].state().probes >= goal).await;
    }

    fn pushes(&self) -> usize {
        self.nodes.iter().map(|node| node.state().pushes).sum()
    }
}

impl Loop {
    async fn sees(&mut self, wanted: impl FnMut(&View) -> bool) {
        let view = &mut self.outputs.view;
        let seen =
            tokio::time::timeout(PATIENCE, view.wait_for(wanted)).await.is_ok_and(|v| v.is_ok());
        assert!(seen, "gave up at {:#?}", *view.borrow());
    }

    async fn sees_node_1_take_over(&mut self) {
        self.sees(|view| view.complete && view.shards[0].primary == "node-1").await;
    }

    fn promotions(&mut self) -> Vec<Evidence> {
        let events = std::iter::from_fn(|| self.outputs.events.try_recv().ok());
        let evidence = |event| match event {
            Event::Promoted { evidence, .. } => Some(evidence),
            _ => None,
        };
        events.filter_map(evidence).collect()
    }
}

async fn until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.expect("the condition never held");
}

#[tokio::test]
async fn at_rest_nothing_is_written_pushed_or_reconnected() {
    let (cluster, control) = Cluster::formed().await;
    let before = (cluster.store.state().writes, cluster.pushes());
    cluster.probed(0, 10).await;
    assert_eq!((cluster.store.state().writes, cluster.pushes()), before);
    assert_eq!(cluster.nodes[0].state().connections, 1);
    assert!(!control.outputs.view.has_changed().unwrap());
}

#[tokio::test]
async fn a_restarted_primary_is_replaced_and_joins_as_a_replica() {
    let (cluster, mut control) = Cluster::formed().await;
    let deposed = cluster.nodes[0].state().status.boot;
    cluster.restart_first_primary();
    control.sees_node_1_take_over().await;
    assert_eq!(control.promotions(), [Evidence::Succeeded]);
    assert_eq!(cluster.store.topology().unwrap().shards[0].inherits, Some(deposed));
}

#[tokio::test]
async fn a_frozen_primary_is_replaced_only_when_its_replica_agrees() {
    let (cluster, mut control) = Cluster::formed().await;
    cluster.nodes[0].state().frozen = true;
    // The others are probed at the usual rate meanwhile, or this would outlast our patience.
    cluster.probed(1, 35).await;
    control.sees(|view| !view.shards[0].serving).await;
    assert_eq!(control.promotions(), []);

    cluster.nodes[1].state().lose_primary();
    control.sees(|view| view.shards[0].serving).await;
    assert!(matches!(control.promotions()[..], [Evidence::Silent { .. }]));
    cluster.nodes[0].state().frozen = false;
    control.sees_node_1_take_over().await;
}

#[tokio::test]
async fn a_deleted_pods_process_stays_primary_until_it_ends() {
    let (mut cluster, mut control) = Cluster::formed().await;
    let (successor, candidate) = start_node(&cluster.authority, cluster_id(), 0).await;
    cluster.inputs.send_modify(|inputs| inputs.candidates[0] = candidate);
    control.sees(|view| view.nodes[0].role == Some(Role::Replica { in_sync: true })).await;
    cluster.probed(0, 3).await;
    assert_eq!(control.promotions(), []);

    cluster.nodes[1].state().lose_primary();
    successor.state().lose_primary();
    cluster.nodes.remove(0);
    control.sees_node_1_take_over().await;
}

#[tokio::test]
async fn silence_from_before_a_pod_was_deleted_does_not_count_towards_giving_it_up() {
    let (cluster, mut control) = Cluster::formed().await;
    cluster.nodes[..2].iter().for_each(|node| node.state().frozen = true);
    cluster.probed(2, 60).await;
    let deleted = std::time::Instant::now();
    cluster.inputs.send_modify(|inputs| _ = inputs.candidates.drain(..2));
    until(|| cluster.store.topology().unwrap().shards[0].phase == Phase::Vacant).await;
    assert!(deleted.elapsed() >= FailoverTimeout::default().patience());
    control.sees(|view| !view.shards[0].serving).await;
}

#[tokio::test]
async fn nothing_is_pushed_before_it_is_stored_and_probes_outlast_a_hanging_store() {
    let (cluster, mut control) = Cluster::formed().await;
    let pushes = cluster.nodes[1].state().pushes;
    cluster.store.state().fault = Some(Fault::Hangs);
    cluster.restart_first_primary();
    control.sees(|view| !view.shards[0].serving).await;
    cluster.probed(1, 10).await;
    assert_eq!(cluster.nodes[1].state().pushes, pushes);

    cluster.store.state().fault = None;
    control.sees_node_1_take_over().await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_found_and_reported() {
    let (cluster, mut control) = Cluster::formed().await;
    cluster.store.state().fault = Some(Fault::LosesReplies);
    cluster.restart_first_primary();
    control.sees_node_1_take_over().await;
    assert_eq!(control.promotions(), [Evidence::Succeeded]);
}

#[tokio::test]
async fn two_loops_commit_one_failover() {
    let (cluster, mut first) = Cluster::formed().await;
    let mut second = cluster.start_loop();
    second.sees(|view| view.complete && view.informed).await;
    cluster.restart_first_primary();
    first.sees_node_1_take_over().await;
    second.sees_node_1_take_over().await;
    assert_eq!(first.promotions().len() + second.promotions().len(), 1);
}

#[tokio::test]
async fn a_running_loop_puts_a_deleted_topology_back() {
    let (cluster, _control) = Cluster::formed().await;
    let topology = cluster.store.topology();
    cluster.store.state().stored = None;
    until(|| cluster.store.topology() == topology).await;
}

#[tokio::test]
async fn a_new_loop_rebuilds_a_lost_damaged_or_old_topology_from_the_nodes() {
    let (cluster, mut control) = Cluster::formed().await;
    let old = cluster.store.state().stored.clone().unwrap().document;
    cluster.restart_first_primary();
    control.sees_node_1_take_over().await;
    let shards = cluster.store.topology().unwrap().shards;

    for document in [None, Some("{".to_owned()), Some(old)] {
        drop(control);
        match document {
            Some(document) => _ = cluster.store.state().write(document),
            None => cluster.store.state().stored = None,
        }
        control = cluster.start_loop();
        control.sees_node_1_take_over().await;
        assert_eq!(cluster.store.topology().unwrap().shards, shards);
    }
}

#[tokio::test]
async fn a_topology_of_a_later_format_is_left_alone() {
    let (cluster, control) = Cluster::formed().await;
    drop(control);
    let version = cluster.store.state().write(r#"{"format": 99}"#.into());
    let (reads, _control) = (cluster.store.state().reads, cluster.start_loop());
    until(|| cluster.store.state().reads > reads + 3).await;
    assert_eq!(cluster.store.state().stored.as_ref().unwrap().version, version);
}

#[tokio::test]
async fn a_node_of_another_cluster_gets_no_role_and_no_topology() {
    let (cluster, control) = Cluster::formed().await;
    let (other_authority, a) = start_node(&Authority::generate().unwrap(), cluster_id(), 4).await;
    let (other_id, b) = start_node(&cluster.authority, ClusterId("other".into()), 5).await;
    cluster.inputs.send_modify(|inputs| inputs.candidates.extend([a, b]));
    until(|| other_authority.state().connections > 3 && other_id.state().probes > 3).await;
    assert_eq!(other_authority.state().probes + other_id.state().pushes, 0);
    assert!(control.outputs.view.borrow().nodes[4..].iter().all(|node| node.role.is_none()));
}

#[tokio::test]
async fn the_loop_ends_with_its_inputs() {
    let (cluster, mut control) = Cluster::formed().await;
    drop(cluster.inputs);
    tokio::time::timeout(PATIENCE, control.task.join_next()).await.unwrap().unwrap().unwrap();
}
