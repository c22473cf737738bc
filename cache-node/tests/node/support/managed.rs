//! Nodes for which the test is the control loop, so that roles change only when it says.

use std::net::SocketAddr;
use std::ops::Deref;

use ringcache_control::admin::{Holding, NodeStatus};
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{
    AdminClient, AdminError, ClientAddress, ClusterId, Epoch, Member, Replica, Ring, Shard,
    Topology,
};

use super::node::announced;
use super::{Node, Server, wait_until};

const CLUSTER_ID: &str = "test";

pub struct Cluster {
    pub authority: Authority,
}

pub struct Managed {
    pub server: Server,
    pub member: Member,
    control: Identity,
}

impl Cluster {
    pub fn new() -> Self {
        Self { authority: Authority::generate().unwrap() }
    }

    /// It has no role until it is given a topology.
    pub fn start(&self, name: &str, args: &[&str]) -> Managed {
        let own =
            ["--cluster-id", CLUSTER_ID, "--name", name, "--admin-port", "0", "--peer-port", "0"];
        let identity = self.authority.issue_node().unwrap();
        let process = Server::spawn(&[&own, args].concat(), &[("RINGCACHE_IDENTITY", &identity)]);
        let server = Server::listening(process);
        let [admin, peer] = ["admin", "peer"].map(|port| announced(&server.process, port));
        let control = Identity::from_pem(&self.authority.issue_control().unwrap()).unwrap();
        let boot = call(&control, admin, AdminClient::status).unwrap().boot;
        let client =
            ClientAddress { host: server.cluster.ip().to_string(), port: server.cluster.port() };
        Managed { server, member: Member { name: name.into(), boot, admin, peer, client }, control }
    }

    /// Of a single shard.
    pub fn topology(epoch: u64, primary: &Managed, replicas: &[&Managed]) -> Topology {
        let replica = |node: &&Managed| Replica { member: node.member.clone(), in_sync: false };
        let replicas = replicas.iter().map(replica).collect();
        Topology {
            format: Topology::FORMAT,
            cluster: ClusterId(CLUSTER_ID.into()),
            epoch: Epoch(epoch),
            ring: Ring::balanced(1),
            shards: vec![Shard { primary: primary.member.clone(), inherits: None, replicas }],
        }
    }
}

impl Managed {
    pub fn status(&self) -> NodeStatus {
        call(&self.control, self.member.admin, AdminClient::status).unwrap()
    }

    pub fn topology(&self) -> Result<Topology, AdminError> {
        call(&self.control, self.member.admin, AdminClient::topology)
    }

    pub fn push(&self, topology: &Topology) -> Result<NodeStatus, AdminError> {
        self.push_document(&serde_json::to_vec(topology).unwrap())
    }

    pub fn push_document(&self, document: &[u8]) -> Result<NodeStatus, AdminError> {
        call(&self.control, self.member.admin, async |it| it.push(document.to_vec().into()).await)
    }

    /// Returns once the topology is in force.
    pub fn follow(&self, topology: &Topology) {
        self.push(topology).unwrap();
        wait_until("the node follows the topology", || self.status().epoch == Some(topology.epoch));
    }

    pub fn catch_up_with(&self, primary: &Self) {
        wait_until("the replica has caught up", || {
            matches!(
                (self.status().holding, primary.status().holding),
                (Holding::Whole { source, offset, .. }, Holding::Original { offset: end })
                    if source == primary.member.boot && offset == end
            )
        });
    }

    pub fn take_over_from(&self, primary: &Self) {
        let mut topology = Cluster::topology(self.status().epoch.unwrap().0 + 1, self, &[]);
        topology.shards[0].inherits = Some(primary.member.boot);
        self.follow(&topology);
    }
}

impl Deref for Managed {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.server
    }
}

/// Tries again after a timeout, which is short enough for a busy machine to cause.
fn call<T>(
    identity: &Identity,
    address: SocketAddr,
    request: impl AsyncFn(&mut AdminClient) -> Result<T, AdminError>,
) -> Result<T, AdminError> {
    let mut answer = Err(AdminError::Timeout);
    wait_until("the admin port answers", || {
        answer =
            block_on(async { request(&mut AdminClient::new(identity.clone(), address)).await });
        !matches!(answer, Err(AdminError::Timeout))
    });
    answer
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
