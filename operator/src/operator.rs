//! Wires the watches to the control loops and the reconciler.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt, stream};
use kube::Client;
use kube::runtime::controller::{self, Action, Config, applier};
use tokio::sync::mpsc;

use crate::children::stateful_set::NodeImage;
use crate::control::ControlLoops;
use crate::crd::Manifest;
use crate::reconcile::{RETRY, Reconciler};
use crate::watches::Watches;

const CONCURRENT_RECONCILIATIONS: u16 = 8;
/// A starting pod changes several objects within this time.
const DEBOUNCE: Duration = Duration::from_millis(50);

pub async fn run(image: NodeImage) -> anyhow::Result<()> {
    let client = Client::try_default().await.context("cannot find a Kubernetes API server")?;
    let (queue, mut requests) = mpsc::unbounded_channel();
    let watches = Watches::start(&client, &queue).await?;
    let loops = ControlLoops::new(client.clone(), watches.clone(), queue);
    tokio::spawn(loops.clone().run());
    tracing::info!(image = image.name, "watching CacheClusters");

    // `Controller` would keep watches of its own, whose objects the control loops could not read.
    let manifests = watches.manifests.clone();
    applier(
        |manifest: Arc<Manifest>, reconciler: Arc<Reconciler>| {
            async move { reconciler.reconcile(&manifest).await }.boxed()
        },
        |_, _, _| Action::requeue(RETRY),
        Arc::new(Reconciler::new(client, watches, loops, image)),
        manifests,
        stream::poll_fn(move |context| requests.poll_recv(context)).map(Ok::<_, Infallible>),
        Config::default().concurrency(CONCURRENT_RECONCILIATIONS).debounce(DEBOUNCE),
    )
    .for_each(async |outcome| {
        if let Err(controller::Error::ReconcilerFailed(error, cluster)) = outcome {
            tracing::warn!(cluster.namespace, cluster.name, %error, "cannot reconcile; retrying");
        }
    })
    .await;
    Ok(())
}
