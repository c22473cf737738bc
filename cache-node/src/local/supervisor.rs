//! Joins the children to the control loop, as the operator joins pods to it.

use std::sync::Arc;

use anyhow::{Context, bail};
use ringcache_control::tls::Identity;
use ringcache_control::{Candidate, ClientAddress, Driver, Inputs, Spec};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::child::{Change, Keeper, Launcher, Running};
use super::layout::Place;
use super::memory_store::MemoryStore;
use super::report::{self, say};

pub struct Supervisor {
    launcher: Arc<Launcher>,
    places: Vec<Place>,
    changes: mpsc::Receiver<(usize, Change)>,
    children: JoinSet<()>,
}

impl Supervisor {
    pub fn start(launcher: Arc<Launcher>, places: Vec<Place>) -> Self {
        let (sender, changes) = mpsc::channel(places.len());
        let mut children = JoinSet::new();
        for (index, place) in places.iter().cloned().enumerate() {
            let (launcher, changes) = (launcher.clone(), sender.clone());
            children.spawn(Keeper { launcher, place, index, changes }.run());
        }
        Self { launcher, places, changes, children }
    }

    /// Returns only with an error.
    pub async fn run(&mut self, spec: Spec, identity: Identity) -> anyhow::Result<()> {
        let mut running = self.all_started().await?;
        let candidates = self.places.iter().zip(&running).map(candidate).collect();
        let (inputs, receiver) = watch::channel(Inputs { spec, candidates, exited: Vec::new() });
        let (driver, mut outputs) =
            Driver::new(self.launcher.cluster.clone(), identity, MemoryStore::default(), receiver);
        let mut control = std::pin::pin!(driver.run());

        // The table is printed at first, and whenever the cluster is whole again after a change.
        let mut printed = None;
        // A restart always leads to a new epoch. Until then the view may be of the old process.
        let mut outdated_epoch = None;
        loop {
            tokio::select! {
                () = &mut control => bail!("the control loop ended"),
                Some((index, change)) = self.changes.recv() => {
                    let place = &self.places[index];
                    outdated_epoch = outputs.view.borrow().epoch;
                    match change {
                        Change::Started(process) => {
                            running[index] = process;
                            let candidate = candidate((place, &process));
                            inputs.send_modify(|inputs| inputs.candidates[index] = candidate);
                        }
                        Change::Ended(status) => {
                            say(format!("{} ended ({status}); restarting it", place.name));
                        }
                        Change::Failed(error) => {
                            say(format!("cannot restart {} yet: {error:#}", place.name));
                        }
                    }
                }
                Ok(()) = outputs.view.changed() => {
                    let view = outputs.view.borrow_and_update();
                    if view.complete && view.epoch > outdated_epoch {
                        let table = report::table(&view.nodes, &running);
                        if printed.as_ref() != Some(&table) {
                            say(&table);
                        }
                        if printed.replace(table).is_none() {
                            say(report::how_to_connect(&running[0], &self.launcher));
                        }
                    }
                }
            }
        }
    }

    /// A node that cannot start the first time will not do better the second.
    async fn all_started(&mut self) -> anyhow::Result<Vec<Running>> {
        let mut running = vec![None; self.places.len()];
        while running.iter().any(Option::is_none) {
            let (index, change) = self.changes.recv().await.context("no node is left")?;
            let name = &self.places[index].name;
            match change {
                Change::Started(process) => running[index] = Some(process),
                Change::Ended(status) => bail!("{name} ended as soon as it had started ({status})"),
                Change::Failed(error) => return Err(error.context(format!("cannot start {name}"))),
            }
        }
        Ok(running.into_iter().flatten().collect())
    }

    /// Returns when every child has ended.
    pub async fn stop(mut self) {
        self.changes.close();
        self.children.join_all().await;
    }
}

fn candidate((place, process): (&Place, &Running)) -> Candidate {
    let addresses = process.addresses;
    Candidate {
        name: place.name.clone(),
        shard: place.shard,
        admin: addresses.admin,
        peer: addresses.peer,
        client: ClientAddress {
            host: addresses.cluster.ip().to_string(),
            port: addresses.cluster.port(),
        },
        machine: None,
        departing: false,
    }
}
