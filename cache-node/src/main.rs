//! A cache node, and a whole cluster of them on one machine.
//!
//! ```text
//! client ─▶ client::connection ─▶ fencing::gate ─▶ execute ─▶ commands ─▶ store ─▶ replication ─▶ replicas
//!                    └─▶ forward ─▶ peer link ─▶ the owner's gate
//! control loop ─▶ http::admin ─▶ role ─▶ Routes, read by every worker
//! ```

mod batch;
mod buffer;
mod cgroup;
mod client;
mod collection;
mod commands;
mod credentials;
mod execute;
mod fencing;
mod forward;
mod hot_keys;
mod housekeeping;
mod http;
mod latency;
mod leave;
mod limits;
mod listen;
mod listeners;
mod local;
mod mailbox;
mod memcached;
mod node;
mod options;
mod peer;
mod process;
mod protocol;
mod pubsub;
mod replication;
mod role;
mod routes;
mod script;
mod serve;
mod session;
mod sidecar;
mod slow_log;
mod stats;
mod sweep;
mod tracking;
mod transaction;
mod worker;
mod written;

use std::io::{IsTerminal, Write, stderr, stdout};

use clap::{Parser, Subcommand, ValueEnum};
use tracing::Level;

/// A distributed in-memory cache for Redis, memcached and HTTP clients.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least that is logged: error, warn, info or debug.
    #[arg(long, global = true, default_value = "info")]
    log_level: Level,
    #[arg(long, global = true, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Run a sharded, replicated cluster on this machine.
    Local(local::Args),
    /// Change the size of a running `local` cluster, and wait until that is done.
    Scale(local::scale::Args),
    /// Run one node. Alone, it owns every slot.
    Serve(serve::Args),
    /// Serve a cluster's keys on localhost, to an application that knows no shards and no password.
    Sidecar(sidecar::Args),
    /// Print the keys that a cluster's clients read and write most.
    HotKeys(hot_keys::command::Args),
    /// Print the commands that a node has, as Markdown.
    Commands,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    let logs = tracing_subscriber::fmt().with_max_level(cli.log_level).with_writer(stderr);
    match cli.log_format {
        LogFormat::Text => logs.with_target(false).with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    match cli.command {
        Command::Local(args) => local::run(args),
        Command::Scale(args) => local::scale::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Sidecar(args) => sidecar::run(args),
        Command::HotKeys(args) => hot_keys::command::run(args),
        Command::Commands => Ok(stdout().write_all(commands::manual::tables().as_bytes())?),
    }
}
