//! The command line.

use std::io::{IsTerminal, Write, stderr, stdout};

use clap::{Parser, Subcommand, ValueEnum};
use tracing::Level;

use crate::{commands, hot_keys, local, serve, sidecar};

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

pub fn run() -> anyhow::Result<()> {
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
