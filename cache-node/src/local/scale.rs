//! `cache-node scale`: asks a running `local` for another size.
//!
//! They meet at an abstract Unix socket that is named after the first node's port. The request is a
//! line of JSON, and so is the answer, which comes when the change is done.

use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, anyhow, ensure};
use ringcache_control::{Spec, ports, quantity};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};

use super::report::say;

const MAX_REQUEST_BYTES: u64 = 1024;

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Args {
    /// How many shards share the keys
    #[arg(long, required_unless_present = "replicas", value_parser = clap::value_parser!(u16).range(1..=128))]
    shards: Option<u16>,
    /// Replicas beside each shard's primary
    #[arg(long)]
    replicas: Option<u16>,
    /// Shrink even if the keys will not fit
    #[arg(long)]
    allow_eviction: bool,
    /// Bytes a second for each move, from 1Mi, or 0 for no limit
    #[arg(long, default_value = "32Mi", value_parser = parse_rate)]
    rate: u64,
    /// The redis port of the cluster's first node
    #[arg(long, default_value_t = ports::REDIS)]
    port: u16,
}

/// The table of nodes, or why the change was refused.
pub type Answer = Result<String, String>;

pub struct Request {
    args: Args,
    pub answer: oneshot::Sender<Answer>,
}

impl Request {
    pub fn applied_to(&self, spec: &Spec) -> Spec {
        let Args { shards, replicas, allow_eviction, rate, .. } = self.args;
        Spec {
            shards: shards.unwrap_or(spec.shards),
            replicas: replicas.unwrap_or(spec.replicas),
            allows_eviction: allow_eviction,
            move_bytes_per_second: (rate > 0).then_some(rate),
            ..spec.clone()
        }
    }
}

fn parse_rate(text: &str) -> Result<u64, &'static str> {
    let rate = quantity::parse(text).filter(|&rate| rate == 0 || rate >= 1 << 20);
    rate.ok_or("the rate must be 0 or at least 1Mi, written like 32Mi or 1G")
}

fn address(port: u16) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("ringcache-local-{port}"))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut stream = UnixStream::connect_addr(&address(args.port)?).with_context(|| {
        format!("no local cluster has its first node on port {}; name that with --port", args.port)
    })?;
    writeln!(stream, "{}", serde_json::to_string(&args)?)?;
    let line = BufReader::new(stream).lines().next().context("the cluster gave no answer")??;
    say(serde_json::from_str::<Answer>(&line)?.map_err(|reason| anyhow!(reason))?);
    Ok(())
}

/// Returns only with an error.
pub async fn listen(port: u16, requests: mpsc::Sender<Request>) -> anyhow::Result<()> {
    let listener = UnixListener::bind_addr(&address(port)?)?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        let (mut stream, requests) = (listener.accept().await?.0, requests.clone());
        tokio::spawn(async move {
            let answer =
                ask(&mut stream, requests).await.unwrap_or_else(|error| Err(error.to_string()));
            stream.write_all(format!("{}\n", serde_json::to_string(&answer)?).as_bytes()).await
        });
    }
}

async fn ask(
    stream: &mut tokio::net::UnixStream,
    requests: mpsc::Sender<Request>,
) -> anyhow::Result<Answer> {
    // An abstract socket has no file whose mode would keep other users out.
    let is_owner = stream.peer_cred()?.uid() == rustix::process::geteuid().as_raw();
    let mut line = String::new();
    tokio::io::BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line).await?;
    ensure!(is_owner, "only the user who started the cluster may scale it");
    let (answer, answered) = oneshot::channel();
    let sent = requests.send(Request { args: serde_json::from_str(&line)?, answer }).await;
    sent.ok().context("the cluster is stopping")?;
    answered.await.context("a later change has taken this one's place")
}
