//! Nodes for which the test is the control loop, so that roles change only when it says.

use std::net::SocketAddr;
use std::ops::Deref;

use ringcache_control::admin::{Holding, NodeStatus};
use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{
    AdminClient, AdminError, ClientAddress, ClusterId, Epoch, Member, Ring, Shard, Standing,
    Topology,
};
use tempfile::TempDir;

use super::node::announced;
use super::{Node, Server, wait_until};

pub const CLUSTER_ID: &str = "test";

pub struct Cluster {
    pub authority: Authority,
    pub locks: TempDir,
}

pub struct Managed {
    pub server: Server,
    pub member: Member,
    control: Identity,
}

impl Cluster {
    pub fn new() -> Self {
        // In memory, as in a pod: a node answers no probe while it writes its lock file.
        let locks = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Self { authority: Authority::generate().unwrap(), locks }
    }

    /// It has no role until it is given a topology. Nodes of one name share a lock file, as in a pod.
    pub fn start(&self, name: &str, args: &[&str]) -> Managed {
        let lock = self.locks.path().join(name);
        let own = [
            ["--cluster-id", CLUSTER_ID],
            ["--name", name],
            ["--admin-port", "0"],
            ["--peer-port", "0"],
            ["--lock-file", lock.to_str().unwrap()],
        ];
        let identity = self.authority.issue_node().unwrap();
        let process = Server::spawn(
            &[own.as_flattened(), args].concat(),
            &[("RINGCACHE_IDENTITY", &identity)],
        );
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
        let replicas = replicas.iter().map(|node| node.member.clone());
        let shards = vec![Shard::new(primary.member.clone(), replicas)];
        Topology {
            epoch: Epoch(epoch),
            ..Topology::new(ClusterId(CLUSTER_ID.into()), Ring::balanced(1), shards)
        }
    }

    /// The same, with the replicas as guards.
    pub fn guarded(epoch: u64, primary: &Managed, replicas: &[&Managed]) -> Topology {
        let mut topology = Self::topology(epoch, primary, replicas);
        topology.shards[0].replicas.iter_mut().for_each(|it| it.standing = Standing::Guard);
        topology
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
    let mut answer = Err(AdminError::Timeout(Default::default()));
    wait_until("the admin port answers", || {
        answer =
            block_on(async { request(&mut AdminClient::new(identity.clone(), address)).await });
        !matches!(answer, Err(AdminError::Timeout(_)))
    });
    answer
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
