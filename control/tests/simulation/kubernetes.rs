//! StatefulSets and kubelets, and an operator that does with pods what the planner asks.

use std::net::SocketAddr;

use rand::RngExt;
use ringcache_control::{BootId, Candidate, ClientAddress, ShardId};

use crate::world::{Host, Millis, Pod, PodId, World};

const EVERY: Millis = 200;
pub const GRACE: Millis = 60_000;
const MACHINES: usize = 3;

impl World {
    pub fn tend_pods(&mut self) {
        self.after(EVERY, Self::tend_pods);
        let is_heard =
            |&it: &usize| self.leaders[it] && !self.cuts.contains(&(Host::Operator(it), Host::Api));
        let view = (0..self.operators.len()).find(is_heard).map(|leader| self.view(leader));
        let view =
            view.filter(|view| view.epoch.is_some() && view.spec.as_ref() == Some(&self.spec));
        let restarts = view.map_or(Vec::new(), |view| {
            self.sizes = view.fleet.pods;
            view.fleet.restarts
        });
        for id in 0..self.pods.len() {
            let Pod { candidate: pod, revision, is_listed, .. } = &self.pods[id];
            let is_surplus =
                self.sizes.get(pod.shard.index()).is_none_or(|&size| pod.ordinal >= size);
            if *is_listed
                && (is_surplus || *revision != self.revision && restarts.contains(&pod.name))
            {
                self.delete(id, GRACE);
            }
        }
        for place in self.missing_pods() {
            if self.rng.random_bool(0.25) {
                self.add_pod(place);
            }
        }
    }

    pub fn missing_pods(&self) -> Vec<(ShardId, u16)> {
        let listed = self.pods.iter().filter(|pod| pod.is_listed).map(|pod| &pod.candidate);
        let listed: Vec<_> = listed.map(|pod| (pod.shard, pod.ordinal)).collect();
        let shards = (0..).map(ShardId).zip(&self.sizes);
        let wanted =
            shards.flat_map(|(shard, &size)| (0..size).map(move |ordinal| (shard, ordinal)));
        wanted.filter(|place| !listed.contains(place)).collect()
    }

    pub fn add_pod(&mut self, place @ (shard, ordinal): (ShardId, u16)) {
        let id = self.pods.len();
        let address = SocketAddr::from(([127, 0, 0, 1], id as u16));
        let client = ClientAddress { host: String::new(), port: 0 };
        let candidate = Candidate {
            machine: Some(((shard.index() + usize::from(ordinal)) % MACHINES).to_string()),
            ..Candidate::new(format!("{shard}-{ordinal}"), place, [address; 2], client)
        };
        let revision = self.revision;
        self.pods.push(Pod {
            candidate,
            revision,
            is_listed: true,
            process: None,
            lock_file: None,
        });
        self.start(id);
    }

    /// The process is told to end, and is killed if it has not within `grace`.
    pub fn delete(&mut self, pod: PodId, grace: Millis) {
        if std::mem::replace(&mut self.pods[pod].candidate.departing, true) {
            return;
        }
        if let Some(boot) = self.pods[pod].process {
            self.within(boot, move |world| world.process(boot).change.leaving = true);
        }
        self.after(grace, move |world| world.kill(pod));
        self.remove_once_ended(pod);
    }

    pub fn leave_if_relieved(&mut self, boot: BootId) {
        let process = self.process(boot);
        let is_needed = || process.acted_on.as_ref().is_some_and(|it| it.relies_on(boot));
        if process.change.leaving && !is_needed() {
            process.leases.release();
            let pod = process.pod;
            self.after(1000, move |world| world.kill(pod));
        }
    }

    fn remove_once_ended(&mut self, pod: PodId) {
        match self.pods[pod].process {
            Some(_) => self.after(EVERY, move |world| world.remove_once_ended(pod)),
            None => self.after(EVERY, move |world| world.pods[pod].is_listed = false),
        }
    }
}
