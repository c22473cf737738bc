//! Everything in ringcache that knows Kubernetes.
//!
//! ```text
//!             ┌─▶ reconcile, on the leader ─▶ Secrets, Services, StatefulSets, budgets, status
//!  watches ───┤       ▲ view
//!             └─▶ control: a loop per cluster ─▶ topology ConfigMap, nodes, labels, events
//! ```

mod apply;
mod children;
mod cluster;
mod control;
mod crd;
mod credentials;
mod election;
mod error;
mod events;
mod installation;
mod machine;
mod memory_cut;
mod monitoring;
mod operator;
mod placement;
mod reconcile;
mod rollout;
mod status;
mod sync;
mod watches;

use clap::Parser;

use crate::installation::Installation;

/// Turns CacheCluster objects into running caches
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Manage the CacheClusters of the Kubernetes cluster that this runs in
    Run {
        #[command(flatten)]
        installation: Installation,
        /// What the leader's Lease calls this operator, such as its pod's name
        #[arg(long, env = "HOSTNAME")]
        identity: String,
    },
    /// Print the CustomResourceDefinition
    Crd,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crd => print!("{}", crd::yaml()?),
        Command::Run { installation, identity } => {
            tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).init();
            operator::run(installation, identity).await?;
        }
    }
    Ok(())
}
