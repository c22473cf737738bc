//! Wires the watches to the control loops and the reconciler.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt, stream};
use kube::Client;
use kube::runtime::controller::{self, Action, Config, applier};
use kube::runtime::reflector::Store;
use ringcache_control::ports;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::control::ControlLoops;
use crate::crd::Manifest;
use crate::election::Election;
use crate::installation::Installation;
use crate::monitoring::{self, gauges};
use crate::reconcile::{RETRY, Reconciler};
use crate::watches::{Watches, enqueue_all};

const CONCURRENT_RECONCILIATIONS: u16 = 8;
/// A starting pod changes several objects within this time.
const DEBOUNCE: Duration = Duration::from_millis(50);

pub async fn run(installation: Installation, identity: String) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = Client::try_default().await.context("cannot find a Kubernetes API server")?;
    let (mut election, leads) = Election::new(client.clone(), identity);
    // There is nothing to finish: every step survives being cut short.
    tokio::select! {
        ended = operate(client, installation, leads) => ended?,
        () = election.run() => {}
        _ = terminate.recv() => {}
    }
    election.resign().await;
    Ok(())
}

async fn operate(
    client: Client,
    installation: Installation,
    mut leads: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    let (queue, mut requests) = mpsc::unbounded_channel();
    let watches = Watches::start(&client, &installation.namespaces, &queue).await;
    let loops = ControlLoops::new(client.clone(), watches.clone(), queue.clone(), leads.clone());
    tokio::spawn(loops.clone().run());
    let listener = TcpListener::bind((installation.listen_address(), ports::METRICS)).await;
    let gauges = {
        let (manifests, loops, leads) = (watches.manifests.clone(), loops.clone(), leads.clone());
        move || gauges::gather(&manifests.state(), &loops, *leads.borrow())
    };
    tokio::spawn(monitoring::serve(listener.context("cannot listen for metrics")?, gauges));
    let Installation { node_image, namespaces, .. } = &installation;
    tracing::info!(node_image, ?namespaces, "watching CacheClusters");

    // `Controller` would keep watches of its own, whose objects the control loops could not read.
    let manifests = Store::clone(&watches.manifests);
    let reconciling = applier(
        |manifest: Arc<Manifest>, reconciler: Arc<Reconciler>| {
            async move { reconciler.reconcile(&manifest).await }.boxed()
        },
        |_, _, _| Action::requeue(RETRY),
        Arc::new(Reconciler::new(client, watches, loops, installation, leads.clone())),
        manifests.clone(),
        stream::poll_fn(move |context| requests.poll_recv(context)).map(Ok::<_, Infallible>),
        Config::default().concurrency(CONCURRENT_RECONCILIATIONS).debounce(DEBOUNCE),
    )
    .for_each(async |outcome| {
        if let Err(controller::Error::ReconcilerFailed(error, cluster)) = outcome {
            tracing::warn!(cluster.namespace, cluster.name, %error, "cannot reconcile; retrying");
        }
    });
    let taking_over = async {
        leads.mark_changed();
        while leads.changed().await.is_ok() {
            enqueue_all(&queue, &manifests);
        }
    };
    tokio::join!(reconciling, taking_over);
    Ok(())
}
