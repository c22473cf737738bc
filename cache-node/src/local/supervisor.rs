//! Joins the children to the control loop, as the operator joins pods to it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use ringcache_control::tls::Identity;
use ringcache_control::{Candidate, ClientAddress, Driver, Inputs, ShardId, Spec, View};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::child::{Change, Keeper, Launcher, Running};
use super::layout::{self, Key, Place};
use super::memory_store::MemoryStore;
use super::report::{self, say};
use super::scale::{self, Answer};

pub struct Supervisor {
    launcher: Arc<Launcher>,
    nodes: BTreeMap<Key, Node>,
    changed: mpsc::Sender<(Key, Change)>,
    changes: mpsc::Receiver<(Key, Change)>,
    children: JoinSet<()>,
}

struct Node {
    place: Place,
    /// The latest process, which may have ended.
    process: Option<Running>,
    retired: watch::Sender<bool>,
}

/// Someone who is waiting for a change, and the spec to go back to if it cannot be made.
struct Scaling {
    answer: oneshot::Sender<Answer>,
    before: Spec,
}

impl Supervisor {
    pub fn start(launcher: Arc<Launcher>, places: Vec<Place>) -> Self {
        let (changed, changes) = mpsc::channel(places.len());
        let (nodes, children) = Default::default();
        let mut supervisor = Self { launcher, nodes, changed, changes, children };
        places.into_iter().for_each(|place| supervisor.add(place));
        supervisor
    }

    /// Returns only with an error.
    pub async fn run(&mut self, mut spec: Spec, identity: Identity) -> anyhow::Result<()> {
        let first = self.all_started().await?;
        let (inputs, receiver) = watch::channel(self.inputs(&spec));
        let (driver, mut outputs) =
            Driver::new(self.launcher.cluster.clone(), identity, MemoryStore::default(), receiver);
        let (requested, mut requests) = mpsc::channel(1);
        let mut control = pin!(driver.run());
        let mut listening = pin!(scale::listen(first.addresses.redis.port(), requested));

        // The table is printed at first, and whenever the cluster is whole again after a change.
        let (mut printed, mut scaling) = (None, None);
        // A restart always leads to a new epoch. Until then the view may be of the old process.
        let mut outdated_epoch = None;
        let mut due = FuturesOrdered::new();
        loop {
            tokio::select! {
                () = &mut control => bail!("the control loop ended"),
                ended = &mut listening => return ended.context("cannot listen for `cache-node scale`"),
                Some((key, change)) = self.changes.recv() => {
                    if !matches!(change, Change::Retired) {
                        outdated_epoch = outputs.view.borrow().epoch;
                    }
                    self.note(key, change);
                }
                Some(request) = requests.recv() => {
                    // Whether the keys fit is judged by probes, which must first see the last writes.
                    // A change that is under way is turned back at once.
                    let shrinks = request.applied_to(&spec).shards < spec.shards && scaling.is_none();
                    let pause = spec.failover_timeout.interval() * if shrinks { 3 } else { 0 };
                    due.push_back(sleep(pause).map(|()| request));
                }
                Some(request) = due.next() => {
                    let wanted = request.applied_to(&spec);
                    match layout::check_size(&wanted) {
                        Ok(()) => {
                            let before = std::mem::replace(&mut spec, wanted);
                            scaling = Some(Scaling { answer: request.answer, before });
                        }
                        Err(error) => drop(request.answer.send(Err(error.to_string()))),
                    }
                }
                Ok(()) = outputs.view.changed() => {}
            }
            let view = outputs.view.borrow_and_update().clone();
            self.resize(&view)?;
            if let Some(shortfall) = view.fleet.shortfall
                && let Some(Scaling { answer, before }) = scaling.take_if(|_| !spec.allows_eviction)
            {
                spec = before;
                drop(
                    answer
                        .send(Err(format!("{}; --allow-eviction goes ahead anyway", shortfall.0))),
                );
            }
            inputs.send_replace(self.inputs(&spec));

            let count = usize::from(spec.shards) * usize::from(spec.replicas + 1);
            let is_done = view.shards.len() == usize::from(spec.shards)
                && [view.nodes.len(), self.nodes.len()] == [count; 2];
            if view.complete && is_done && view.epoch > outdated_epoch {
                let table =
                    report::table(&view.nodes, self.nodes.values().flat_map(|it| it.process));
                scaling.take().map(|it| it.answer.send(Ok(table.clone())));
                if printed.as_ref() != Some(&table) {
                    say(&table);
                }
                if printed.replace(table).is_none() {
                    say(report::how_to_connect(&first, &self.launcher));
                }
            }
        }
    }

    /// Returns when every child has ended.
    pub async fn stop(mut self) {
        self.changes.close();
        self.children.join_all().await;
    }

    fn add(&mut self, place: Place) {
        let (launcher, changes) = (self.launcher.clone(), self.changed.clone());
        let retired = watch::Sender::new(false);
        let keeper =
            Keeper { launcher, place: place.clone(), changes, retired: retired.subscribe() };
        self.children.spawn(keeper.run());
        self.nodes.insert(place.key, Node { place, process: None, retired });
    }

    /// Starts and ends nodes, as StatefulSets would.
    fn resize(&mut self, view: &View) -> anyhow::Result<()> {
        if !view.informed {
            return Ok(());
        }
        let sizes = &view.fleet.pods;
        for (&(shard, ordinal), node) in &self.nodes {
            if sizes.get(shard.index()).is_none_or(|&size| ordinal >= size) {
                node.retired.send_replace(true);
            }
        }
        let shards = (0..).map(ShardId).zip(sizes);
        for key in shards.flat_map(|(shard, &size)| (0..size).map(move |ordinal| (shard, ordinal)))
        {
            if !self.nodes.contains_key(&key) {
                let is_free =
                    |number: &u16| self.nodes.values().all(|it| it.place.number != *number);
                let number = (0..).find(is_free).expect("there are few nodes");
                let Launcher { port_offset, options, .. } = &*self.launcher;
                self.add(Place::added(key, number, *port_offset, options.bind)?);
            }
        }
        while self.children.try_join_next().is_some() {}
        Ok(())
    }

    fn note(&mut self, key: Key, change: Change) {
        let Some(node) = self.nodes.get_mut(&key) else { return };
        let name = &node.place.name;
        match change {
            Change::Started(process) => node.process = Some(*process),
            Change::Ended(status) => say(format!("{name} ended ({status}); restarting it")),
            Change::Failed(error) => say(format!("cannot restart {name} yet: {error:#}")),
            Change::Retired => drop(self.nodes.remove(&key)),
        }
    }

    /// Gives the first node's. One that cannot start the first time will not do better the second.
    async fn all_started(&mut self) -> anyhow::Result<Running> {
        while self.nodes.values().any(|node| node.process.is_none()) {
            let (key, change) = self.changes.recv().await.context("no node is left")?;
            let name = &self.nodes[&key].place.name;
            match change {
                Change::Ended(status) => bail!("{name} ended as soon as it had started ({status})"),
                Change::Failed(error) => return Err(error.context(format!("cannot start {name}"))),
                change => self.note(key, change),
            }
        }
        self.nodes.values().find_map(|node| node.process).context("there is no node")
    }

    fn inputs(&self, spec: &Spec) -> Inputs {
        Inputs::new(spec.clone(), self.nodes.values().filter_map(candidate).collect())
    }
}

fn candidate(Node { place, process, retired }: &Node) -> Option<Candidate> {
    let addresses = process.as_ref()?.addresses;
    let client =
        ClientAddress { host: addresses.cluster.ip().to_string(), port: addresses.cluster.port() };
    let candidate =
        Candidate::new(place.name.clone(), place.key, [addresses.admin, addresses.peer], client);
    Some(Candidate { departing: *retired.borrow(), ..candidate })
}
