//! What the processes of a node and of a sidecar have in common.

use std::io;
use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use tokio::runtime::{Builder, LocalOptions};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::warn;

use crate::fencing::Fence;
use crate::limits::WORKER_BYTES;
use crate::node::{Node, Settings};
use crate::worker::WorkerHandle;
use crate::{cgroup, pubsub, tracking};

/// This thread becomes the control thread.
pub fn run(main: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    ringcache_store::return_freed_heap_promptly();
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    let result = runtime.block_on(main);
    // A read of standard input cannot be cancelled, nor can the lookup of a name.
    runtime.shutdown_background();
    result
}

pub fn workers(memory: u64, asked: Option<NonZeroUsize>) -> anyhow::Result<usize> {
    let (most, asked) = (memory as usize / WORKER_BYTES, asked.map(NonZeroUsize::get));
    ensure!(
        asked <= Some(most),
        "this --memory allows {most} workers: each needs {} MiB",
        WORKER_BYTES >> 20
    );
    Ok(asked.or_else(cgroup::cpu_limit).unwrap_or(1).min(most))
}

pub fn start_node(
    settings: Settings,
    fence: Fence,
    workers: usize,
) -> anyhow::Result<&'static Node> {
    let (handles, threads): (Vec<_>, Vec<_>) = (0..workers).map(|_| WorkerHandle::new()).unzip();
    let node = Node::new(settings, fence, handles)
        .context("cannot reserve address space for the store")?;
    let node = &*Box::leak(Box::new(node));
    if let Err(error) = rlimit::increase_nofile_limit(2 * node.limits.connections as u64) {
        warn!(%error, "cannot raise the limit on open files");
    }
    threads.into_iter().try_for_each(|thread| thread.start(node))?;
    pubsub::start(node);
    tracking::start(node);
    Ok(node)
}

/// Without the pages of files, such as the program's own.
pub fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kib.and_then(|kib| kib.trim().parse::<usize>().ok()).unwrap_or(0) << 10
}

pub struct Signals {
    pub terminate: Signal,
    pub interrupt: Signal,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
