//! Measures ringcache beside its peers, and prints Markdown. Linux only.
//!
//! ```text
//! suite ─▶ server   starts each server on its own core, and reads its CPU time and resident size
//!       ─▶ load     sends it requests from another core, and checks every reply
//!       ─▶ report   tables on stdout; progress goes to stderr
//! ```

mod cores;
mod load;
mod report;
mod server;
mod suite;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::cores::Cores;
use crate::server::{Launcher, Programs, answer_loop, tether};
use crate::suite::{
    fill, hit_ratio, idle_sidecar, limit, matrix, memory, migration, pauses, shards, stalls, steady,
};

/// Benchmarks ringcache beside Valkey, Redis, memcached and twemproxy.
#[derive(Parser)]
struct Cli {
    #[command(flatten, next_help_heading = "Servers")]
    programs: Programs,
    /// Added to a local cluster's ports, to keep clear of anything else on this machine
    #[arg(long, global = true, default_value_t = 14_000)]
    port_offset: u16,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Operations per CPU-second of every feature, beside the best peer for each
    Matrix(matrix::Options),
    /// Resident bytes per item beyond key and value
    Memory(memory::Options),
    /// Peak resident size under a memory limit, while value sizes swing
    Limit(limit::Options),
    /// Misses of each eviction policy, at equal resident memory
    HitRatio(hit_ratio::Options),
    /// Latency at a steady rate, on a cluster that is already running
    Steady(steady::Options),
    /// The longest stall during growth, a full sync, a flush and mass expiry
    Stalls(stalls::Options),
    /// Latency while a local cluster moves slots and switches over
    Pauses(pauses::Options),
    /// The time that an unpaced move takes, beside Valkey's atomic slot migration
    Migration(migration::Options),
    /// Time and memory per item in a large node, beside one with a tenth of its keys
    Fill(fill::Options),
    /// Idle cost and failover time of a cluster with many shards
    Shards(shards::Options),
    /// Memory and CPU time of a sidecar at rest
    IdleSidecar,
    #[command(hide = true)]
    AnswerLoop(answer_loop::Options),
    #[command(hide = true)]
    Tether(tether::Options),
}

fn main() -> Result<()> {
    let Cli { programs, port_offset, command } = Cli::parse();
    let launcher = || {
        println!("{}", report::machine::describe()?);
        // Some cells have 2,000 connections to each of five servers.
        rlimit::increase_nofile_limit(u64::MAX)?;
        anyhow::Ok(Launcher { programs, port_offset, cores: Cores::claim()? })
    };
    match &command {
        Command::Matrix(options) => matrix::run(&launcher()?, options),
        Command::Memory(options) => memory::run(&launcher()?, options),
        Command::Limit(options) => limit::run(&launcher()?, options),
        Command::HitRatio(options) => hit_ratio::run(&launcher()?, options),
        Command::Steady(options) => steady::run(options),
        Command::Stalls(options) => stalls::run(&launcher()?, options),
        Command::Pauses(options) => pauses::run(&launcher()?, options),
        Command::Migration(options) => migration::run(&launcher()?, options),
        Command::Fill(options) => fill::run(&launcher()?, options),
        Command::Shards(options) => shards::run(&launcher()?, options),
        Command::IdleSidecar => idle_sidecar::run(&launcher()?),
        Command::AnswerLoop(options) => answer_loop::run(options),
        Command::Tether(options) => tether::run(options),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
