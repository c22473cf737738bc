//! Everything in ringcache that knows Kubernetes.
//!
//! ```text
//!             ┌─▶ reconcile ─▶ Secrets, Services, StatefulSets, budgets, status
//!  watches ───┤       ▲ view
//!             └─▶ control: a loop per cluster ─▶ topology ConfigMap, nodes, events
//! ```

mod apply;
mod children;
mod cluster;
mod control;
mod crd;
mod credentials;
mod error;
mod memory;
mod operator;
mod reconcile;
mod sizing;
mod status;
mod watches;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::children::stateful_set::NodeImage;

/// Turns CacheCluster objects into running caches
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Manage every CacheCluster in the Kubernetes cluster that this runs in
    Run(NodeImage),
    /// Print the CustomResourceDefinition
    Crd,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crd => print!("{}", crd::yaml()?),
        Command::Run(image) => {
            tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).init();
            let mut terminate = signal(SignalKind::terminate())?;
            // There is nothing to finish: every step survives being cut short.
            tokio::select! {
                ended = operator::run(image) => ended?,
                _ = terminate.recv() => {}
            }
        }
    }
    Ok(())
}
