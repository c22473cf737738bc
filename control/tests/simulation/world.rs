//! Virtual time, the network, and the pods.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use ringcache_control::lease::Legacy;
use ringcache_control::{BootId, Candidate, ClusterId, Event, Inputs, Spec, Topology, View};

use crate::clients::Clients;
use crate::operator::Operator;
use crate::process::Process;

pub type Millis = u64;
/// An index into [`World::pods`], and the port of that pod's address.
pub type PodId = usize;
type Action = Box<dyn FnOnce(&mut World)>;

const OPERATORS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Pod(PodId),
    Operator(usize),
    Api,
}

pub struct Pod {
    pub candidate: Candidate,
    pub revision: u32,
    /// The API server knows of it. Its process can run on without that.
    pub is_listed: bool,
    pub process: Option<BootId>,
    pub lock_file: Option<Legacy>,
}

pub struct World {
    pub rng: SmallRng,
    pub now: Millis,
    pub spec: Spec,
    /// Of the template that new pods get.
    pub revision: u32,
    /// Those whose processes never start.
    pub broken: Vec<u32>,
    /// Of each shard's StatefulSet.
    pub sizes: Vec<u16>,
    /// Which operators take themselves for the leader.
    pub leaders: [bool; OPERATORS],
    pub longest_plan: Duration,
    /// Prints each topology, as it does when seeds are named.
    pub is_traced: bool,
    pub pods: Vec<Pod>,
    pub processes: BTreeMap<BootId, Process>,
    pub exited: Vec<BootId>,
    pub operators: Vec<Operator>,
    pub stored: Option<Arc<Topology>>,
    pub events: Vec<Event>,
    pub clients: Clients,
    /// Messages from the first to the second are lost.
    pub cuts: BTreeSet<(Host, Host)>,
    pub delay: Range<Millis>,
    /// The first broken promise.
    pub violation: Option<String>,
    agenda: BTreeMap<(Millis, u64), Action>,
    last_id: u64,
}

pub fn cluster() -> ClusterId {
    ClusterId("simulated".into())
}

pub fn pod_at(address: SocketAddr) -> PodId {
    address.port().into()
}

impl World {
    /// A cluster that has formed, and is whole.
    pub fn formed(seed: u64, spec: Spec) -> Self {
        let mut world = Self {
            rng: SmallRng::seed_from_u64(seed),
            now: 0,
            revision: 0,
            broken: Vec::new(),
            sizes: vec![spec.replicas + 1; spec.shards.into()],
            leaders: [true, false],
            longest_plan: Duration::ZERO,
            is_traced: std::env::var_os("SEEDS").is_some(),
            spec,
            pods: Vec::new(),
            processes: BTreeMap::new(),
            exited: Vec::new(),
            operators: Vec::new(),
            stored: None,
            events: Vec::new(),
            clients: Clients::default(),
            cuts: BTreeSet::new(),
            delay: 0..5,
            violation: None,
            agenda: BTreeMap::new(),
            last_id: 0,
        };
        world.missing_pods().into_iter().for_each(|place| world.add_pod(place));
        for index in 0..OPERATORS {
            world.operators.push(Operator::new(world.inputs(index)));
            let start = world.rng.random_range(0..100);
            world.after(start, move |world| world.operate(index));
        }
        world.use_keys();
        world.tend_pods();
        world.come_to_rest();
        world.events.clear();
        world
    }

    pub fn after(&mut self, wait: Millis, action: impl FnOnce(&mut Self) + 'static) {
        let key = (self.now + wait, self.next_id());
        self.agenda.insert(key, Box::new(action));
    }

    pub fn run_for(&mut self, time: Millis) {
        let end = self.now + time;
        while self.violation.is_none()
            && let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end)
        {
            self.now = next.key().0;
            next.remove()(self);
        }
        self.now = end;
    }

    /// Runs until the cluster is whole, every key is served, and nothing changes any more.
    pub fn come_to_rest(&mut self) {
        let mut calm = 0;
        // A change may take long, as long as it gets somewhere.
        while calm < 160 && self.now < 1_000_000 && self.violation.is_none() {
            let before = self.stored.clone();
            self.run_for(500);
            calm = if self.stored == before { calm + 1 } else { 0 };
            let is_done = |view: View| view.complete && view.spec.as_ref() == Some(&self.spec);
            let is_current = |pod: &Pod| pod.revision == self.revision && !pod.candidate.departing;
            let is_whole = (0..OPERATORS).all(|operator| is_done(self.view(operator)))
                && self.pods.iter().filter(|pod| pod.is_listed).all(is_current);
            if is_whole && self.stored == before && self.clients.are_served(self.now) {
                return;
            }
        }
        self.violate(format!("the cluster did not come to rest: {:#?}", self.stored));
    }

    pub fn violate(&mut self, what: String) {
        self.violation.get_or_insert(format!("at {} ms, {what}", self.now));
    }

    #[track_caller]
    pub fn assert_sound(&self, seed: u64) {
        if let Some(violation) = &self.violation {
            panic!("seed {seed}: {violation}");
        }
    }

    pub fn send(&mut self, from: Host, to: Host, arrive: impl FnOnce(&mut Self) + 'static) {
        if !self.cuts.contains(&(from, to)) {
            let delay = self.rng.random_range(self.delay.clone());
            self.after(delay, arrive);
        }
    }

    /// A request to whatever runs in the pod. The reply is `None` if nothing listens there.
    pub fn call<T: 'static>(
        &mut self,
        from: Host,
        to: PodId,
        serve: impl FnOnce(&mut Self, BootId) -> T + 'static,
        replied: impl FnOnce(&mut Self, Option<T>) + 'static,
    ) {
        let reply = move |world: &mut Self, answer| {
            world.send(Host::Pod(to), from, move |world| replied(world, answer));
        };
        self.send(from, Host::Pod(to), move |world| match world.pods[to].process {
            None => reply(world, None),
            Some(boot) => world.within(boot, move |world| {
                let answer = serve(world, boot);
                reply(world, Some(answer));
            }),
        });
    }

    /// Acts as that process: once it has thawed, and not at all if it has ended.
    pub fn within(&mut self, boot: BootId, action: impl FnOnce(&mut Self) + 'static) {
        match self.processes.get(&boot).map(|it| it.frozen_until.saturating_sub(self.now)) {
            Some(0) => action(self),
            Some(wait) => {
                let action: Action = Box::new(action);
                self.after(wait, move |world| world.within(boot, action));
            }
            None => {}
        }
    }

    pub fn inputs(&self, operator: usize) -> Inputs {
        let candidate = |pod: &Pod| Candidate {
            outdated: pod.revision != self.revision,
            ..pod.candidate.clone()
        };
        let candidates = self.pods.iter().filter(|pod| pod.is_listed).map(candidate).collect();
        let (exited, leads) = (self.exited.clone(), self.leaders[operator]);
        Inputs { spec: self.spec.clone(), candidates, exited, leads }
    }

    pub fn hosts(&self) -> impl Iterator<Item = Host> + use<> {
        (0..self.pods.len()).map(Host::Pod).chain((0..OPERATORS).map(Host::Operator))
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
