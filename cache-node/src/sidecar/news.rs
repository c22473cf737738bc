//! Topologies, from a node to the sidecars that follow it.
//!
//! A sidecar follows one node at a time. It turns to another when that one falls silent, or when
//! requests find no owner. One that is behind costs only time, since owners check for themselves.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use rand::seq::IteratorRandom;
use ringcache_control::duty::Duty;
use ringcache_control::{FailoverTimeout, SlotSet, Topology};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Upstream;
use crate::node::Node;
use crate::peer::{Purpose, Stream, frame};
use crate::routes::Routes;

/// Asked at once, beside the seed, so that a dead machine costs no wait.
const MEMBERS_ASKED: usize = 3;
/// From following one node to looking for the next.
const TURN_AFTER: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(250);

type Source = Box<dyn Stream>;

/// Between two of these, a node sends `null` to show that it is alive.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct News {
    pub topology: Arc<Topology>,
    pub is_ranged: bool,
}

fn heartbeat(timeout: FailoverTimeout) -> Duration {
    timeout.silent_guard()
}

/// The node's end.
pub async fn inform(node: &Node, mut stream: impl Stream) -> io::Result<()> {
    let (mut orders, mut told) = (node.orders.subscribe(), None);
    loop {
        let topology = orders.borrow_and_update().topology.clone();
        let topology = topology.ok_or(io::ErrorKind::NotConnected)?;
        let (is_new, pause) = (told != Some(topology.epoch), heartbeat(topology.failover_timeout));
        told = Some(topology.epoch);
        let news = is_new.then_some(News { topology, is_ranged: node.settings.is_ranged });
        frame::send_json(&mut stream, &news).await?;
        let _ = timeout(pause, orders.changed()).await;
    }
}

/// Waits for the cluster, unless that is of no use.
pub async fn first(upstream: &Upstream) -> anyhow::Result<(Source, News)> {
    let mut complaint = String::new();
    loop {
        match find_source(upstream, None).await {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => {
                complain(upstream, &mut complaint, &error).await;
            }
            found => return found.with_context(|| format!("cannot join {}", upstream.seed)),
        }
    }
}

pub async fn follow(node: &Node, mut source: Source) -> anyhow::Result<()> {
    let upstream = node.settings.upstream.as_ref().context("it is no sidecar")?;
    let known = || node.orders.borrow().topology.clone();
    loop {
        let listen = async {
            loop {
                let silence =
                    2 * heartbeat(known().map(|it| it.failover_timeout).unwrap_or_default());
                match timeout(silence, frame::receive_document::<Option<News>>(&mut source)).await {
                    Ok(Ok(news)) => news.map_or(Ok(()), |news| adopt(node, news))?,
                    _ => return anyhow::Ok(()),
                }
            }
        };
        let doubt = async {
            sleep(TURN_AFTER).await;
            upstream.doubt.notified().await;
        };
        tokio::select! {
            ended = listen => ended?,
            () = doubt => {}
        }
        let mut complaint = String::new();
        source = loop {
            match find_source(upstream, known().as_deref()).await {
                Ok((source, news)) => break adopt(node, news).map(|()| source)?,
                Err(error) => complain(upstream, &mut complaint, &error).await,
            }
        };
    }
}

async fn complain(upstream: &Upstream, last: &mut String, error: &io::Error) {
    if std::mem::replace(last, error.to_string()) != *last {
        warn!(%error, cluster = %upstream.seed, "cannot get the topology; trying on");
    }
    sleep(RETRY).await;
}

async fn find_source(upstream: &Upstream, known: Option<&Topology>) -> io::Result<(Source, News)> {
    let members =
        known.into_iter().flat_map(Topology::members).sample(&mut rand::rng(), MEMBERS_ASKED);
    let hear = async |stream: io::Result<Source>| {
        let mut stream = stream?;
        let news = frame::receive_document(&mut stream).await;
        let news = news.map_err(|_| io::Error::other("the node has no topology yet"))?;
        io::Result::Ok((stream, news))
    };
    let from_member =
        |member| upstream.connect(member, Purpose::Topology).then(&hear).boxed_local();
    let from_seed = upstream.connect_to_seed(Purpose::Topology).then(&hear).boxed_local();
    let patience = known.map_or(Duration::MAX, |it| 2 * it.failover_timeout.silence());
    let attempts = select_ok(members.into_iter().map(from_member).chain([from_seed]));
    Ok(timeout(patience, attempts).await??.0)
}

/// Epochs start over in a cluster that is formed anew, and that shares no process with the old one.
pub fn adopt(node: &Node, News { topology, is_ranged }: News) -> anyhow::Result<()> {
    ensure!(
        is_ranged == node.settings.is_ranged,
        "the cluster has been replaced by one with other partitioning"
    );
    topology.validate()?;
    let is_behind = node.routes.borrow().topology().is_some_and(|known| {
        let is_known = |boot| known.members().any(|member| member.boot == boot);
        topology.epoch <= known.epoch && topology.members().any(|member| is_known(member.boot))
    });
    if !is_behind {
        info!(epoch = %topology.epoch, shards = topology.shards.len(), "following a new topology");
        node.routes.send_replace(Routes::new(topology.clone(), Duty::Idle, SlotSet::EMPTY));
        node.orders.send_modify(|orders| orders.topology = Some(topology));
    }
    Ok(())
}
