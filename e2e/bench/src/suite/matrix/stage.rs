//! Who is compared with whom, and how each is set up.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use ringcache_control::Slot;

use super::case::{Group, Protocol, command_for};
use super::contender::{Contender, Lane};
use crate::load::Endpoint;
use crate::load::item::Item;
use crate::load::request::Command;
use crate::server::client::Client;
use crate::server::local_cluster::cluster_port;
use crate::server::{Kind, Launcher, Setup, announced, free_address, slots, tls};

const RESP_PEERS: [Kind; 2] = [Kind::Valkey, Kind::Redis];
const EVICTING_MIB: u32 = 256;
/// All of a cluster's processes share a core with a saturating load.
const PATIENT: &str = "--failover-timeout-ms=5000";

#[derive(Clone, Copy)]
pub enum Stage {
    Alone,
    /// Each has the same limit, and is full. The node has this policy.
    Evicting(&'static str),
    /// A primary and its replica.
    Replicated,
    Tls,
    /// Beside the node with one worker. Both may use the load's core too.
    TwoWorkers,
    /// Three shards with a replica each, where the load sends each key to its owner.
    ClusterPort,
    /// The same, through one node. The peer is twemproxy, with Valkey behind it.
    PlainPort,
    /// To three shards. Only the process that passes requests on counts.
    Forwarding(Forwarder),
}

#[derive(Clone, Copy)]
pub enum Forwarder {
    Sidecar,
    /// The keys that it owns are left out.
    Node,
}

pub struct Casting<'a> {
    pub launcher: &'a Launcher,
    pub group: &'a Group,
    pub directory: &'a Path,
}

impl Casting<'_> {
    pub fn ours(&self) -> Result<Contender> {
        let launcher = self.launcher;
        let cluster = |arguments: &[&str]| {
            let arguments = [arguments, &[PATIENT]].concat();
            let cluster = launcher.start_cluster(launcher.cores.one(), &arguments)?;
            anyhow::Ok(Contender::of(vec![cluster], Protocol::Resp))
        };
        match self.group.stage {
            Stage::Alone => self.alone(Kind::Ringcache, &[]),
            Stage::Evicting(policy) => self.alone(Kind::Ringcache, &["--eviction-policy", policy]),
            Stage::Replicated => cluster(&["--shards=1", "--memory=4Gi"]),
            Stage::Tls => self.with_tls(Kind::Ringcache),
            Stage::TwoWorkers => self.alone(Kind::Ringcache, &["--workers", "2"]),
            Stage::PlainPort => cluster(&[]),
            Stage::ClusterPort => {
                let contender = cluster(&[])?;
                let lanes = self.lanes_by_slot(cluster_port(&contender.servers[0], 0))?;
                Ok(Contender { lanes, ..contender })
            }
            Stage::Forwarding(forwarder) => self.forwarding(cluster(&["--replicas=0"])?, forwarder),
        }
    }

    pub fn peers(&self) -> Result<Vec<Contender>> {
        let Self { launcher, group, directory } = *self;
        let each =
            |start: &dyn Fn(Kind) -> Result<Contender>| RESP_PEERS.into_iter().map(start).collect();
        match group.stage {
            Stage::Alone | Stage::Evicting(_) => {
                let kinds = [Kind::Valkey, Kind::Redis, Kind::Memcached, Kind::Limit].into_iter();
                let has_work = |&kind: &Kind| {
                    group
                        .cells
                        .iter()
                        .any(|cell| command_for(&cell.work, self.protocol_of(kind)).is_some())
                };
                kinds.filter(has_work).map(|kind| self.alone(kind, &[])).collect()
            }
            Stage::Replicated => each(&|kind| {
                let primary = launcher.start(kind, Setup::default())?;
                let replica = launcher.start_replica(&primary)?;
                Ok(Contender::of(vec![primary, replica], Protocol::Resp))
            }),
            Stage::Tls => each(&|kind| self.with_tls(kind)),
            Stage::TwoWorkers => Ok(vec![Contender {
                name: "one worker".into(),
                ..self.alone(Kind::Ringcache, &[])?
            }]),
            Stage::ClusterPort => each(&|kind| {
                let ranges = [0..=5460, 5461..=10922, 10923..=16383];
                let nodes = launcher.start_peer_cluster(
                    kind,
                    &ranges,
                    true,
                    Setup::default(),
                    directory,
                )?;
                Ok(Contender {
                    lanes: self.lanes_by_slot(nodes[0].address)?,
                    ..Contender::of(nodes, Protocol::Resp)
                })
            }),
            Stage::PlainPort | Stage::Forwarding(_) => Ok(vec![self.twemproxy()?]),
        }
    }

    fn protocol_of(&self, kind: Kind) -> Protocol {
        match kind {
            Kind::Ringcache => self.group.fill[0].0,
            Kind::Valkey | Kind::Redis | Kind::Twemproxy => Protocol::Resp,
            Kind::Memcached => Protocol::Memcached,
            Kind::Limit => Protocol::Acknowledgement,
        }
    }

    fn alone(&self, kind: Kind, arguments: &[&str]) -> Result<Contender> {
        let Group { stage, value_bytes, .. } = *self.group;
        let of_loop =
            format!("--request-bytes={}", Command::Set.request(value_bytes).bytes().len());
        let setup = Setup {
            limit_mib: matches!(stage, Stage::Evicting(_)).then_some(EVICTING_MIB),
            has_every_core: matches!(stage, Stage::TwoWorkers),
            arguments: if kind == Kind::Limit { &[&of_loop] } else { arguments },
        };
        let (mut server, protocol) = (self.launcher.start(kind, setup)?, self.protocol_of(kind));
        server.address = match (kind, protocol) {
            (Kind::Ringcache, Protocol::Memcached) => announced(&server.process, "memcached")?,
            (Kind::Ringcache, Protocol::Http) => announced(&server.process, "http")?,
            _ => server.address,
        };
        Ok(Contender::of(vec![server], protocol))
    }

    fn with_tls(&self, kind: Kind) -> Result<Contender> {
        let directory = self.directory.join(kind.to_string());
        std::fs::create_dir_all(&directory)?;
        let (tls, directory) = (Some(tls::certify(&directory)?), directory.display().to_string());
        let (mut contender, address);
        if kind == Kind::Ringcache {
            contender = self.alone(kind, &["--tls-dir", &directory])?;
            address = contender.servers[0].address;
        } else {
            address = free_address()?;
            let arguments = [
                ["--tls-port", &address.port().to_string()],
                ["--tls-cert-file", &format!("{directory}/tls.crt")],
                ["--tls-key-file", &format!("{directory}/tls.key")],
                ["--tls-auth-clients", "no"],
            ];
            contender = self.alone(kind, arguments.as_flattened())?;
        }
        contender.lanes[0].endpoint = Endpoint { address, password: None, tls };
        Ok(contender)
    }

    fn forwarding(&self, mut contender: Contender, forwarder: Forwarder) -> Result<Contender> {
        let (cluster, lane) = (&contender.servers[0], &mut contender.lanes[0]);
        match forwarder {
            Forwarder::Sidecar => {
                let sidecar = self.launcher.start_sidecar(cluster)?;
                (lane.endpoint, contender.pids) =
                    (sidecar.address.into(), vec![sidecar.process.pid()]);
                contender.servers.push(sidecar);
            }
            Forwarder::Node => {
                let first = cluster_port(cluster, 0);
                let mut lanes = self.lanes_by_slot(first)?.into_iter();
                let own = lanes.find(|lane| lane.endpoint.address == first);
                lane.takes =
                    own.context("the node has no slots")?.takes.iter().map(|it| !it).collect();
                contender.pids = vec![Client::connect(cluster.address)?.pid()?];
            }
        }
        Ok(contender)
    }

    fn twemproxy(&self) -> Result<Contender> {
        let launcher = self.launcher;
        let primaries = (0..3).map(|_| launcher.start(Kind::Valkey, Setup::default()));
        let mut servers = primaries.collect::<Result<Vec<_>>>()?;
        servers.insert(0, launcher.start_twemproxy(&servers, self.directory)?);
        if let Stage::Forwarding(_) = self.group.stage {
            let pids = vec![servers[0].process.pid()];
            return Ok(Contender { pids, ..Contender::of(servers, Protocol::Resp) });
        }
        for nth in 1..servers.len() {
            servers.push(launcher.start_replica(&servers[nth])?);
        }
        Ok(Contender::of(servers, Protocol::Resp))
    }

    /// One to each primary.
    fn lanes_by_slot(&self, node: SocketAddr) -> Result<Vec<Lane>> {
        let slot_of = |number| Slot::of_key(Item(number).key().as_bytes()).index();
        let slots_of_items: Vec<_> = (0..self.group.keys).map(slot_of).collect();
        let lane = |(address, has_slot): (SocketAddr, Vec<bool>)| Lane {
            endpoint: address.into(),
            takes: slots_of_items.iter().map(|&slot| has_slot[slot]).collect(),
        };
        Ok(slots::by_primary(node)?.into_iter().map(lane).collect())
    }
}
