//! Starting one node's process, and starting it again when it ends.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ringcache_control::ClusterId;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::{mpsc, watch};

use super::layout::{Key, Listeners, Place};
use crate::options::NodeOptions;

/// Long enough for hundreds of nodes to start at once on a small machine.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A node that keeps ending is restarted at most this often.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

/// What all the children have in common.
pub struct Launcher {
    pub program: PathBuf,
    pub cluster: ClusterId,
    /// A PEM bundle.
    pub identity: String,
    pub password: Option<String>,
    /// Has a lock file for each place.
    pub locks: Option<TempDir>,
    pub options: NodeOptions,
    /// `None` lets the system choose.
    pub port_offset: Option<u16>,
}

#[derive(Clone, Copy)]
pub struct Running {
    pub pid: u32,
    pub addresses: Listeners<SocketAddr>,
}

pub enum Change {
    Started(Box<Running>),
    Ended(ExitStatus),
    Failed(anyhow::Error),
    Retired,
}

/// Looks after the process in one place.
pub struct Keeper {
    pub launcher: Arc<Launcher>,
    pub place: Place,
    pub changes: mpsc::Sender<(Key, Change)>,
    /// Once this is true, the process is asked to end and is not started again.
    pub retired: watch::Receiver<bool>,
}

impl Keeper {
    /// Once nobody receives its changes, it ends the process and returns.
    pub async fn run(mut self) {
        let changes = self.changes.clone();
        while !changes.is_closed() {
            let pause = tokio::time::sleep(RESTART_INTERVAL);
            let end = match self.launcher.command(&self.place).spawn() {
                Ok(mut child) => {
                    let end = tokio::select! {
                        end = self.follow(&mut child) => Some(end),
                        () = changes.closed() => None,
                    };
                    // There is nothing to save, and this also ends a process that hangs.
                    let _ = child.kill().await;
                    let Some(end) = end else { return };
                    end
                }
                Err(error) => Err(error).context("cannot run this program"),
            };
            if *self.retired.borrow() {
                return self.report(Change::Retired).await;
            }
            self.report(end.map_or_else(Change::Failed, Change::Ended)).await;
            tokio::select! {
                () = pause => {}
                () = changes.closed() => {}
            }
        }
    }

    async fn follow(&mut self, child: &mut Child) -> anyhow::Result<ExitStatus> {
        // The node exits when this closes, as it does however we die. `wait` would close it now.
        let _lifeline = child.stdin.take();
        let pid = child.id().context("it has no process id")?;
        let mut lines = BufReader::new(child.stdout.take().context("it has no output")?).lines();
        let addresses = tokio::time::timeout(START_TIMEOUT, read_addresses(&mut lines))
            .await
            .with_context(|| format!("it was not listening after {START_TIMEOUT:?}"))??;
        self.place.keep_client_ports(&addresses);
        self.report(Change::Started(Box::new(Running { pid, addresses }))).await;
        tokio::select! {
            status = child.wait() => return Ok(status?),
            Ok(_) = self.retired.wait_for(|retired| *retired) => {}
        }
        // It has not been waited for, so the id is still its own.
        kill_process(Pid::from_raw(pid.try_into()?).context("its process id is 0")?, Signal::TERM)?;
        Ok(child.wait().await?)
    }

    async fn report(&self, change: Change) {
        let _ = self.changes.send((self.place.key, change)).await;
    }
}

type Output = Lines<BufReader<ChildStdout>>;

async fn read_addresses(lines: &mut Output) -> anyhow::Result<Listeners<SocketAddr>> {
    Ok(Listeners {
        redis: read_address(lines, "redis").await?,
        cluster: read_address(lines, "cluster").await?,
        metrics: read_address(lines, "metrics").await?,
        memcached: read_address(lines, "memcached").await?,
        http: read_address(lines, "http").await?,
        admin: read_address(lines, "admin").await?,
        peer: read_address(lines, "peer").await?,
    })
}

async fn read_address(lines: &mut Output, name: &str) -> anyhow::Result<SocketAddr> {
    let line = lines.next_line().await?.context("it ended before it was listening")?;
    let address = line.strip_prefix(name).and_then(|rest| rest.trim().parse().ok());
    address.map(reachable).with_context(|| format!("it printed {line:?} for its {name} port"))
}

/// A listener on every interface is reached through loopback.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}

impl Launcher {
    fn command(&self, place: &Place) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(["serve", "--exit-with-stdin", "--log-level", "warn"])
            .args(["--cluster-id", &self.cluster.0, "--name", &place.name])
            .args(["--memory", &self.options.memory.to_string()])
            .args(["--bind", &self.options.bind.to_string()]);
        if let Some(locks) = &self.locks {
            command.arg("--lock-file").arg(locks.path().join(&place.name));
        }
        for (listener, port) in place.ports.named() {
            command.args([format!("--{listener}-port"), port.to_string()]);
        }
        if let Some(workers) = self.options.workers {
            command.args(["--workers", &workers.to_string()]);
        }
        let NodeOptions { password_file, other_password_file, tls_dir, .. } = &self.options;
        let files = [
            ("--password-file", password_file),
            ("--other-password-file", other_password_file),
            ("--tls-dir", tls_dir),
        ];
        for (flag, path) in files {
            command.args(path.iter().flat_map(|path| [flag.as_ref(), path.as_os_str()]));
        }
        command.args(["--eviction-policy", self.options.eviction_policy.name()]);
        command.args(
            self.options.memcached_without_password.then_some("--memcached-without-password"),
        );
        // Secrets go in the environment, because any user can read a command line.
        command.env("RINGCACHE_IDENTITY", &self.identity);
        match &self.password {
            Some(password) => command.env("RINGCACHE_PASSWORD", password),
            None => command.env_remove("RINGCACHE_PASSWORD").arg("--no-password"),
        };
        // In its own group it is spared the terminal's Ctrl-C, which would look like a crash.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }
}
