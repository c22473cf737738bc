//! Measures ringcache beside Valkey and Redis, and prints Markdown. Linux only.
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
use crate::suite::{cluster, families, forwarding, limit, memory, migration, pauses, speed};

/// Benchmarks ringcache beside Valkey and Redis. With no command, runs `speed` and `memory`.
#[derive(Parser)]
struct Cli {
    #[command(flatten, next_help_heading = "Servers")]
    programs: Programs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Suite(Suite),
    #[command(hide = true)]
    AnswerLoop(answer_loop::Options),
    #[command(hide = true)]
    Tether(tether::Options),
}

#[derive(Subcommand)]
enum Suite {
    /// Operations per server CPU-second, on one core
    Speed(speed::Options),
    /// The same for each family of commands and each protocol, on small and large values
    Families(families::Options),
    /// Resident bytes per item beyond key and value
    Memory(memory::Options),
    /// Peak resident size under a memory limit, while value sizes swing
    Limit(limit::Options),
    /// Throughput and latency of a local cluster, through its plain port
    Cluster(cluster::Options),
    /// Operations per CPU-second of the sidecar and of the plain port, beside twemproxy
    Forwarding(forwarding::Options),
    /// Latency while a local cluster moves slots and switches over
    Pauses(pauses::Options),
    /// The time that an unpaced move takes, beside Valkey's atomic slot migration
    Migration(migration::Options),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let suites = match cli.command {
        Some(Command::AnswerLoop(options)) => return answer_loop::run(&options),
        Some(Command::Tether(options)) => return tether::run(&options),
        Some(Command::Suite(suite)) => vec![suite],
        None => vec![Suite::Speed(defaults()), Suite::Memory(defaults())],
    };

    let launcher = Launcher { programs: cli.programs, cores: Cores::claim()? };
    println!("{}", report::machine::describe()?);
    suites.iter().try_for_each(|suite| match suite {
        Suite::Speed(options) => speed::run(&launcher, options),
        Suite::Families(options) => families::run(&launcher, options),
        Suite::Memory(options) => memory::run(&launcher, options),
        Suite::Limit(options) => limit::run(&launcher, options),
        Suite::Cluster(options) => cluster::run(&launcher, options),
        Suite::Forwarding(options) => forwarding::run(&launcher, options),
        Suite::Pauses(options) => pauses::run(&launcher, options),
        Suite::Migration(options) => migration::run(&launcher, options),
    })
}

/// The options that an empty command line gives.
fn defaults<T: Parser>() -> T {
    T::parse_from([env!("CARGO_PKG_NAME")])
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
