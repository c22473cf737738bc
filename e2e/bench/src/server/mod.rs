//! Starts the servers under test, on loopback.

pub mod answer_loop;
pub mod client;
pub mod local_cluster;
pub mod peer_cluster;
pub mod process;
mod programs;
pub mod slots;
pub mod tether;
pub mod tls;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use self::client::Client;
use self::process::Process;
pub use self::programs::{Kind, Programs};
use crate::cores::Cores;

/// More than any suite stores by default, so that the node evicts nothing.
const AMPLE_MIB: u32 = 4096;

/// No persistence, no bookkeeping that can be turned off, and no threads to share the one core.
const PEER_SETTINGS: [(&str, &str); 10] = [
    ("--bind", "127.0.0.1"),
    ("--save", ""),
    ("--appendonly", "no"),
    // A stray dump.rdb in the working directory would be loaded.
    ("--dbfilename", "never-written.rdb"),
    ("--repl-diskless-sync-delay", "0"),
    ("--repl-diskless-load", "swapdb"),
    ("--io-threads", "1"),
    ("--latency-tracking", "no"),
    ("--slowlog-log-slower-than", "-1"),
    ("--loglevel", "warning"),
];

/// How a server differs from one with a core, a worker and ample memory.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// It evicts beyond this.
    pub limit_mib: Option<u32>,
    /// It may use the load's core too.
    pub has_every_core: bool,
    pub arguments: &'a [&'a str],
}

pub struct Server {
    pub kind: Kind,
    pub address: SocketAddr,
    pub process: Process,
}

#[derive(Clone)]
pub struct Launcher {
    pub programs: Programs,
    pub cores: Cores,
    /// Of a local cluster.
    pub port_offset: u16,
}

impl Launcher {
    /// Starts an empty server, and waits until it listens.
    pub fn start(&self, kind: Kind, setup: Setup) -> Result<Server> {
        let cores =
            if setup.has_every_core { self.cores.with_the_loads() } else { self.cores.one() };
        let command = tether::command(self.programs.path(kind), cores);
        let (process, address) = match kind {
            Kind::Ringcache => start_node(command, setup),
            Kind::Valkey | Kind::Redis => start_peer(command, setup),
            Kind::Memcached => start_memcached(command, setup),
            Kind::Twemproxy => bail!("it needs servers behind it"),
            Kind::Limit => start_answer_loop(command, setup),
        }
        .with_context(|| format!("starting {kind}"))?;
        Ok(Server { kind, address, process })
    }

    pub fn start_sidecar(&self, cluster: &Server) -> Result<Server> {
        let mut command = tether::command(self.programs.path(Kind::Ringcache), self.cores.one());
        command.args(["sidecar", "--log-level=warn", "--cluster", &cluster.address.to_string()]);
        command
            .args(["redis", "metrics", "memcached", "http"].map(|port| format!("--{port}-port=0")));
        let (process, address) = start_announcing(command).context("starting the sidecar")?;
        Ok(Server { kind: Kind::Ringcache, address, process })
    }

    /// With its fastest hash, and one connection to each server.
    pub fn start_twemproxy(&self, servers: &[Server], directory: &Path) -> Result<Server> {
        let (address, file) = (free_address()?, directory.join("twemproxy.yaml"));
        let mut settings = format!(
            "pool:\n  listen: {address}\n  redis: true\n  hash: fnv1a_64\n  distribution: modula\n  servers:\n"
        );
        settings.extend(servers.iter().map(|server| format!("    - {}:1\n", server.address)));
        std::fs::write(&file, settings)?;
        let mut command = tether::command(self.programs.path(Kind::Twemproxy), self.cores.one());
        command.args([
            "--verbose=0",
            "--stats-addr=127.0.0.1",
            &format!("--stats-port={}", free_address()?.port()),
        ]);
        // Each request takes a buffer, so small ones keep the CPU's cache for it.
        command.args(["--mbuf-size=512", "--conf-file"]).arg(file);
        let mut process = Process::spawn(&mut command)?;
        process.wait_until(|| write_to_every_shard(address)).context("starting twemproxy")?;
        Ok(Server { kind: Kind::Twemproxy, address, process })
    }
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

type Started = Result<(Process, SocketAddr)>;

fn start_node(mut command: Command, setup: Setup) -> Started {
    let memory = format!("--memory={}Mi", setup.limit_mib.unwrap_or(AMPLE_MIB));
    command.args(["serve", &memory, "--log-level=warn"]).args(setup.arguments);
    if !setup.arguments.contains(&"--workers") {
        command.arg("--workers=1");
    }
    command.args(
        ["redis", "cluster", "metrics", "memcached", "http"].map(|port| format!("--{port}-port=0")),
    );
    start_announcing(command)
}

fn start_answer_loop(mut command: Command, setup: Setup) -> Started {
    command.arg("answer-loop").args(setup.arguments);
    start_announcing(command)
}

/// Starts a server that picks its own port and prints it.
fn start_announcing(mut command: Command) -> Started {
    let process = Process::spawn(&mut command)?;
    let address = announced(&process, "redis")?;
    Ok((process, address))
}

/// Ports must be asked for in the order in which they are printed.
pub fn announced(process: &Process, port: &str) -> Result<SocketAddr> {
    loop {
        if let Some(address) = process.next_line()?.strip_prefix(port) {
            let address =
                address.trim().parse::<SocketAddr>().ok().filter(|it| it.ip().is_loopback());
            return address.with_context(|| format!("its {port} port is not on loopback"));
        }
    }
}

fn start_memcached(mut command: Command, setup: Setup) -> Started {
    let address = free_address()?;
    command.args(["--listen=127.0.0.1", "--threads=1", "--user=nobody", "--conn-limit=4096"]);
    command.args([
        "--max-item-size=2m",
        &format!("--memory-limit={}", setup.limit_mib.unwrap_or(AMPLE_MIB)),
    ]);
    // It would otherwise turn to another connection after 20 requests of a pipeline.
    command.args(["--max-reqs-per-event=1000", &format!("--port={}", address.port())]);
    let mut process = Process::spawn(&mut command)?;
    process.wait_until(|| Client::connect(address).map(drop))?;
    Ok((process, address))
}

fn start_peer(mut command: Command, setup: Setup) -> Started {
    let address = free_address()?;
    command.args(["--port", &address.port().to_string()]);
    command.args(PEER_SETTINGS.iter().flat_map(|&(name, value)| [name, value]));
    if let Some(mebibytes) = setup.limit_mib {
        command.args(["--maxmemory", &format!("{mebibytes}mb")]);
        command.args(["--maxmemory-policy", "allkeys-lru"]);
    }
    command.args(setup.arguments);
    let mut process = Process::spawn(&mut command)?;
    let pid = process.pid();
    process.wait_until(|| {
        ensure!(Client::connect(address)?.pid()? == pid, "another server took {address}");
        Ok(())
    })?;
    Ok((process, address))
}

fn write_to_every_shard(address: SocketAddr) -> Result<()> {
    let mut client = Client::connect(address)?;
    (0..64).try_for_each(|key| client.call(&["SET", &format!("ready:{key}"), ""]).map(drop))
}
