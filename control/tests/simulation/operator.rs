//! A control loop: the real planner, between probes and a store that can be slow or away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::RngExt;
use ringcache_control::admin::NodeStatus;
use ringcache_control::observation::{Observation, Observations};
use ringcache_control::planner::{Plan, Situation, plan};
use ringcache_control::{Inputs, Topology, View, timing};

use crate::world::{Host, Millis, PodId, World, cluster, pod_at};

pub struct Operator {
    pub frozen_until: Millis,
    /// As last heard from the API server.
    inputs: Inputs,
    topology: Option<Arc<Topology>>,
    /// When it took up a topology that another loop stored.
    adopted: Millis,
    reload_at: Millis,
    /// It is waiting for the store.
    busy_until: Millis,
    probes: BTreeMap<PodId, Probe>,
}

#[derive(Default)]
struct Probe {
    under_way_since: Option<Millis>,
    next: Millis,
    finding: Option<Finding>,
}

#[allow(clippy::large_enum_variant, reason = "nearly all are answers")]
enum Finding {
    Answered { status: NodeStatus, asked: Millis, answered: Millis },
    Unanswered { first_asked: Millis, last_failed: Millis },
}

fn millis(time: Duration) -> Millis {
    time.as_millis() as Millis
}

impl Operator {
    pub fn new(inputs: Inputs) -> Self {
        let (topology, probes) = (None, BTreeMap::new());
        Self { frozen_until: 0, inputs, topology, adopted: 0, reload_at: 0, busy_until: 0, probes }
    }

    fn take_inputs(&mut self, inputs: Inputs, now: Millis) {
        let gone = self.inputs.candidates.iter().filter(|it| inputs.pod_at(it.admin).is_none());
        for pod in gone.map(|it| pod_at(it.admin)) {
            if let Some(Probe { finding: Some(finding @ Finding::Unanswered { .. }), .. }) =
                self.probes.get_mut(&pod)
            {
                *finding = Finding::Unanswered { first_asked: now, last_failed: now };
            }
        }
        self.inputs = inputs;
    }

    fn record(&mut self, pod: PodId, asked: Millis, now: Millis, status: Option<NodeStatus>) {
        let probe = self.probes.get_mut(&pod).filter(|it| it.under_way_since == Some(asked));
        let Some(probe) = probe else { return };
        probe.under_way_since = None;
        probe.finding = Some(match (status, &probe.finding) {
            (Some(status), _) => Finding::Answered { status, asked, answered: now },
            (None, Some(Finding::Unanswered { first_asked, .. })) => {
                Finding::Unanswered { first_asked: *first_asked, last_failed: now }
            }
            (None, _) => Finding::Unanswered { first_asked: asked, last_failed: now },
        });
    }
}

impl World {
    pub fn operate(&mut self, index: usize) {
        self.after(millis(timing::PLAN_INTERVAL), move |world| world.operate(index));
        if self.now < self.operators[index].frozen_until {
            return;
        }
        if !self.cuts.contains(&(Host::Api, Host::Operator(index))) && self.rng.random_ratio(1, 3) {
            let inputs = self.inputs(index);
            self.operators[index].take_inputs(inputs, self.now);
        }
        self.probe_all(index);
        if self.now >= self.operators[index].busy_until {
            self.decide(index);
        }
    }

    pub fn view(&self, index: usize) -> View {
        let Operator { inputs, topology, .. } = &self.operators[index];
        View::new(inputs, topology.as_deref(), &self.observations(index), true)
    }

    fn observations(&self, index: usize) -> Observations {
        let operator = &self.operators[index];
        let observe = |(&pod, probe): (&PodId, &Probe)| {
            let observation = match *probe.finding.as_ref()? {
                Finding::Answered { asked, .. } if asked < operator.adopted => return None,
                Finding::Answered { ref status, answered, .. } => {
                    let age = Duration::from_millis(self.now - answered);
                    Observation::Answered { status: status.clone(), age }
                }
                Finding::Unanswered { first_asked, last_failed } => {
                    Observation::Unanswered(Duration::from_millis(last_failed - first_asked))
                }
            };
            Some((self.pods[pod].candidate.admin, observation))
        };
        operator.probes.iter().filter_map(observe).collect()
    }

    fn probe_all(&mut self, index: usize) {
        let (now, operator) = (self.now, &mut self.operators[index]);
        let timeout = operator.inputs.spec.failover_timeout;
        let named = operator.topology.iter().flat_map(|it| it.named()).map(|it| it.admin);
        let candidates = operator.inputs.candidates.iter().map(|it| it.admin);
        let targets: Vec<_> = named.chain(candidates).map(pod_at).collect();
        operator.probes.retain(|pod, _| targets.contains(pod));
        for pod in targets {
            let operator = &mut self.operators[index];
            let probe = operator.probes.entry(pod).or_default();
            match probe.under_way_since {
                Some(asked) if now - asked >= millis(timeout.silence()) => {
                    operator.record(pod, asked, now, None);
                }
                None if now >= probe.next => {
                    (probe.under_way_since, probe.next) =
                        (Some(now), now + millis(timeout.interval()));
                    self.probe(index, pod);
                }
                _ => {}
            }
        }
    }

    fn probe(&mut self, index: usize, pod: PodId) {
        let (from, asked) = (Host::Operator(index), self.now);
        let answered = move |world: &mut Self, status: Option<NodeStatus>| {
            let (follows, operator) =
                (status.as_ref().map(|it| it.epoch), &mut world.operators[index]);
            operator.record(pod, asked, world.now, status);
            let newer = operator
                .topology
                .clone()
                .filter(|it| follows.is_some_and(|epoch| epoch < Some(it.epoch)));
            if let Some(topology) = newer {
                world.call(from, pod, |world, boot| world.offer(boot, topology), |_, _| {});
            }
        };
        self.call(from, pod, |world, boot| world.status(boot), answered);
    }

    fn decide(&mut self, index: usize) {
        let (observations, operator) = (self.observations(index), &self.operators[index]);
        let (inputs, topology) = (&operator.inputs, operator.topology.as_deref());
        let epoch = topology.map(|topology| topology.epoch);
        let mut statuses = observations.values().filter_map(Observation::status);
        if self.now >= operator.reload_at || statuses.any(|status| status.epoch > epoch) {
            return self.exchange_with_store(index, None);
        }
        let began = Instant::now();
        let planned =
            plan(&Situation { cluster: &cluster(), inputs, topology, observations: &observations });
        self.longest_plan = self.longest_plan.max(began.elapsed());
        match planned {
            Ok(None) => {}
            Ok(plan) => self.exchange_with_store(index, plan),
            Err(violation) => self.violate(format!("the planner's own check failed: {violation}")),
        }
    }

    /// Stores the plan if nothing was stored since its topology, and reads what is there.
    fn exchange_with_store(&mut self, index: usize, plan: Option<Plan>) {
        let (host, operator) = (Host::Operator(index), &mut self.operators[index]);
        let deadline = self.now + millis(timing::STORE_TIMEOUT);
        (operator.busy_until, operator.reload_at) = (deadline, 0);
        let replaces = operator.topology.clone();
        self.send(host, Host::Api, move |world| {
            let is_own =
                plan.filter(|_| world.stored == replaces).map(|it| world.commit(it)).is_some();
            let stored = world.stored.clone();
            world.send(Host::Api, host, move |world| {
                let (now, operator) = (world.now, &mut world.operators[index]);
                if operator.busy_until != deadline {
                    return;
                }
                (operator.busy_until, operator.reload_at) =
                    (0, now + millis(timing::RELOAD_INTERVAL));
                if operator.topology != stored {
                    operator.adopted = if is_own { operator.adopted } else { now };
                    operator.topology = stored;
                    operator.probes.values_mut().for_each(|probe| probe.next = 0);
                    world.probe_all(index);
                }
            });
        });
    }

    fn commit(&mut self, Plan { topology, events }: Plan) {
        if let Some(before) = self.stored.clone() {
            self.check_no_copy_is_given_up(&before, &topology);
            self.clients.excuse(&before, &topology, &events);
        }
        if self.is_traced {
            println!("{} ms, epoch {}: {:?}", self.now, topology.epoch, topology.moves);
            events.iter().for_each(|event| println!("  {event}"));
            for shard in &topology.shards {
                let grantors = shard.grantors().map(|(it, standing)| (it.boot.0, standing));
                println!(
                    "  {:?} {} {:?}",
                    shard.phase,
                    shard.primary.boot,
                    Vec::from_iter(grantors)
                );
            }
        }
        self.stored = Some(Arc::new(topology));
        self.events.extend(events);
    }

    /// Promise 3, held against what the processes really have.
    fn check_no_copy_is_given_up(&mut self, before: &Topology, after: &Topology) {
        let with_keys =
            before.shards_by_id().zip(&after.shards).filter(|((id, _), _)| !before.is_spare(*id));
        for ((_, before), after) in with_keys {
            let is_promotion = after.since != before.since && after.inherits.is_some();
            let mut guards = before.replicas.iter().filter(|it| it.in_sync()).map(|it| &it.member);
            if is_promotion && guards.clone().all(|guard| guard.boot != after.primary.boot) {
                self.violate(format!("{} was promoted and was no guard", after.primary.name));
            }
            let is_lost = before.phase.has_primary() && !after.phase.has_primary();
            let whole = guards.find(|guard| {
                let pod = &self.pods[pod_at(guard.admin)];
                let copy = self.processes.get(&guard.boot).and_then(|process| process.copy);
                pod.is_listed
                    && !pod.candidate.departing
                    && copy.is_some_and(|it| it.offset.is_some())
            });
            if let Some(guard) = whole.filter(|_| is_lost) {
                self.violate(format!("the in-sync copy on {} was given up", guard.name));
            }
        }
    }
}
