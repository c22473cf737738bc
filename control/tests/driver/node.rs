//! A node's admin port, with no cache behind it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use ringcache_control::admin::{Grantor, Holding, NodeStatus, STATUS_PATH};
use ringcache_control::tls::Identity;
use ringcache_control::{BootId, ClusterId, Topology};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Processes that have ended, and that nobody can sync from. Boot ids are unique across tests.
static ENDED: Mutex<Vec<BootId>> = Mutex::new(Vec::new());

pub struct FakeNode {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: JoinSet<()>,
}

pub struct State {
    pub status: NodeStatus,
    pub topology: Option<Topology>,
    pub frozen: bool,
    pub connections: usize,
    pub probes: usize,
    pub pushes: usize,
}

impl FakeNode {
    pub async fn start(cluster: ClusterId, name: &str, identity: Identity) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (boot, holding) = (BootId::random(), Holding::Nothing);
        let status = NodeStatus {
            cluster,
            name: name.into(),
            boot,
            epoch: None,
            holding,
            leases: Default::default(),
            change: Default::default(),
            identity: 0,
        };
        let state =
            State { status, topology: None, frozen: false, connections: 0, probes: 0, pushes: 0 };
        let state = Arc::new(Mutex::new(state));
        let mut server = JoinSet::new();
        server.spawn(serve(listener, identity, state.clone()));
        Self { address, state, _server: server }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// A new, empty process at the same address.
    pub fn restart(&mut self) {
        ENDED.lock().unwrap().push(self.status.boot);
        self.topology = None;
        self.status.leases.predecessors.push(self.status.boot);
        self.status.boot = BootId::random();
        (self.status.epoch, self.status.holding) = (None, Holding::Nothing);
    }

    pub fn lose_primary(&mut self) {
        if let Holding::Whole { source, silent_ms, connected, .. } = &mut self.status.holding {
            (*silent_ms, *connected) = (1000, false);
            self.status.leases.unheard_ms = vec![(*source, 1000)];
        }
    }

    /// A full sync takes no time here.
    fn adopt(&mut self, topology: Topology) {
        let boot = self.status.boot;
        let shard = topology.shards.iter().find(|shard| shard.members().any(|m| m.boot == boot));
        self.status.holding = match (shard.map(|shard| shard.primary.boot), self.status.holding) {
            (None, _) => Holding::Nothing,
            (Some(primary), _) if primary == boot => Holding::Original { offset: 0 },
            (Some(primary), held @ Holding::Whole { source, .. }) if source == primary => held,
            (Some(primary), held) if ENDED.lock().unwrap().contains(&primary) => held,
            (Some(source), _) => {
                Holding::Whole { source, offset: 0, silent_ms: 0, connected: true }
            }
        };
        let grantors = shard.into_iter().flat_map(|shard| shard.grantors());
        let granting =
            grantors.map(|(it, _)| Grantor { boot: it.boot, leased: true, awaited_ms: 0 });
        self.status.leases.grantors = granting.collect();
        self.status.epoch = Some(topology.epoch);
        self.topology = Some(topology);
    }
}

async fn serve(listener: TcpListener, identity: Identity, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        state.lock().unwrap().connections += 1;
        let (identity, state) = (identity.clone(), state.clone());
        connections.spawn(async move {
            let stream = TokioIo::new(identity.accept(stream).await.ok()?);
            let service = service_fn(|request| answer(request, state.clone()));
            http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    if state.lock().unwrap().frozen {
        return std::future::pending().await;
    }
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let mut state = state.lock().unwrap();
    let json = if head.method == Method::PUT {
        let topology: Topology = serde_json::from_slice(&body).unwrap();
        state.pushes += 1;
        if Some(topology.epoch) > state.status.epoch {
            state.adopt(topology);
        }
        serde_json::to_vec(&state.status)
    } else if head.uri == STATUS_PATH {
        state.probes += 1;
        serde_json::to_vec(&state.status)
    } else {
        serde_json::to_vec(&state.topology)
    };
    Ok(Response::new(Full::from(json.unwrap())))
}
