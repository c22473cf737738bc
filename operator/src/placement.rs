//! Which machines a cluster's pods are on, and which pods should go so that they land elsewhere.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringcache_control::{Role, ShardId, View};

use crate::cluster::Cluster;
use crate::machine::Machine;
use crate::status::{Verdict, unmet};

pub struct Placement<'a> {
    /// The pods that are scheduled, by name.
    pods: Vec<Placed<'a>>,
    machines: &'a [Machine],
}

struct Placed<'a> {
    pod: &'a Pod,
    name: String,
    shard: ShardId,
    /// `None` if its Node has been deleted.
    machine: Option<&'a Machine>,
}

/// By a pod's uid, the machines that have been open for as long as the pod has been known. The
/// scheduler passed those over, for reasons that the operator cannot see, and would do so again.
#[derive(Default)]
pub struct PassedOver(HashMap<String, HashSet<String>>);

impl<'a> Placement<'a> {
    pub fn new(cluster: &Cluster, pods: &'a [Arc<Pod>], machines: &'a [Machine]) -> Self {
        let place = |pod: &'a Arc<Pod>| {
            let (name, on) = (pod.name_any(), pod.spec.as_ref()?.node_name.as_ref()?);
            let (shard, _) = cluster.place_of(&name)?;
            Some(Placed { pod, name, shard, machine: machines.iter().find(|it| it.name == *on) })
        };
        let mut pods: Vec<_> = pods.iter().filter_map(place).collect();
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        Self { pods, machines }
    }

    /// Pods on dead machines, which their StatefulSets would never replace. Waiting for Kubernetes
    /// to call the machine dead keeps the scheduler from choosing it again.
    pub fn stranded(&self, view: &View) -> impl Iterator<Item = &'a Pod> {
        let is_stranded = |placed: &&Placed| {
            let node = view.nodes.iter().find(|node| node.name == placed.name);
            view.informed
                && placed.machine.is_some_and(|machine| !machine.is_alive)
                && node.is_none_or(|node| node.fenced && !node.reachable)
        };
        self.pods.iter().filter(is_stranded).map(|placed| placed.pod)
    }

    /// A replica that would be further from its shard's other copies on a machine that has opened.
    pub fn misplaced(&self, view: &View, passed_over: &mut PassedOver) -> Option<&'a Pod> {
        let open = || self.machines.iter().filter(|machine| machine.is_open);
        let mut before = std::mem::take(&mut passed_over.0);
        for uid in self.pods.iter().filter_map(|placed| placed.pod.uid()) {
            let known = before.remove(&uid);
            let names = open().map(|machine| machine.name.clone());
            let names = names.filter(|name| known.as_ref().is_none_or(|it| it.contains(name)));
            passed_over.0.insert(uid, names.collect());
        }
        if !view.complete || self.pods.iter().any(|it| it.pod.metadata.deletion_timestamp.is_some())
        {
            return None;
        }
        let is_replica = |placed: &&Placed| {
            let node = view.nodes.iter().find(|node| node.name == placed.name);
            node.is_some_and(|node| matches!(node.role, Some(Role::Replica { .. })))
        };
        let has_better_place = |placed: &Placed| {
            let (now, tried) = (placed.machine?, passed_over.0.get(&placed.pod.uid()?)?);
            let crowding = self.crowding(placed, now);
            open().find(|it| !tried.contains(&it.name) && self.crowding(placed, it) < crowding)
        };
        let mut replicas = self.pods.iter().filter(is_replica);
        replicas.find(|placed| has_better_place(placed).is_some()).map(|placed| placed.pod)
    }

    /// `Spread`: no two copies of a shard share a machine or a zone.
    pub fn judge(&self) -> Verdict {
        self.shared("SameMachine", "machine", |machine| Some(&machine.name))?;
        self.shared("SameZone", "zone", |machine| machine.zone.as_ref())
    }

    fn shared(
        &self,
        reason: &'static str,
        kind: &str,
        domain: fn(&Machine) -> Option<&String>,
    ) -> Verdict {
        const NAMED: usize = 8;
        let mut first_there = HashMap::new();
        let pairs = self.pods.iter().filter_map(|placed| {
            let domain = domain(placed.machine?)?;
            let first = *first_there.entry((placed.shard, domain)).or_insert(&placed.name);
            let name = &placed.name;
            (first != name).then(|| format!("{first} and {name} share {kind} {domain}"))
        });
        let mut pairs: Vec<_> = pairs.collect();
        if pairs.len() > NAMED {
            let more = pairs.drain(NAMED..).count();
            pairs.push(format!("and {more} more"));
        }
        if pairs.is_empty() { Ok(()) } else { unmet(reason, pairs.join("; ")) }
    }

    /// How many of the pod's siblings are on that machine, and how many in its zone.
    fn crowding(&self, placed: &Placed, machine: &Machine) -> (usize, usize) {
        let siblings = self.pods.iter().filter(|it| it.shard == placed.shard);
        let others = siblings.filter(|it| it.name != placed.name).filter_map(|it| it.machine);
        let in_zone = others.clone().filter(|it| it.zone.is_some() && it.zone == machine.zone);
        (others.filter(|it| it.name == machine.name).count(), in_zone.count())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::control::example_node;

    fn machine(name: &str, zone: &str, is_alive: bool) -> Machine {
        Machine { name: name.into(), zone: Some(zone.into()), is_alive, is_open: is_alive }
    }

    /// A primary and its replica.
    fn pods_on(machines: [&str; 2]) -> Vec<Arc<Pod>> {
        let pod = |(name, machine)| {
            let spec = json!({"nodeName": machine, "containers": []});
            from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec})).unwrap()
        };
        ["demo-0-0", "demo-0-1"].into_iter().zip(machines).map(pod).map(Arc::new).collect()
    }

    fn view() -> View {
        let nodes = [("demo-0-0", Role::Primary), ("demo-0-1", Role::Replica { in_sync: true })];
        let nodes = nodes.map(|(name, role)| example_node(name, role)).into();
        View { nodes, complete: true, informed: true, ..View::default() }
    }

    #[test]
    fn the_status_names_the_copies_that_are_together() {
        let machines = [machine("a", "x", true), machine("b", "x", true), machine("c", "y", true)];
        let judge = |on| Placement::new(&Cluster::example(), &pods_on(on), &machines).judge();
        assert_eq!(
            judge(["a", "a"]),
            unmet("SameMachine", "demo-0-0 and demo-0-1 share machine a")
        );
        assert_eq!(judge(["a", "b"]), unmet("SameZone", "demo-0-0 and demo-0-1 share zone x"));
        assert_eq!(judge(["a", "c"]), Ok(()));
    }

    #[test]
    fn a_pod_on_a_dead_machine_goes_only_when_it_is_fenced_and_silent() {
        let (pods, machines) =
            (pods_on(["a", "b"]), [machine("a", "x", true), machine("b", "y", false)]);
        let placement = Placement::new(&Cluster::example(), &pods, &machines);
        let stranded = |fenced, reachable| {
            let mut view = view();
            view.nodes.iter_mut().for_each(|it| (it.fenced, it.reachable) = (fenced, reachable));
            placement.stranded(&view).map(Pod::name_any).collect::<Vec<_>>()
        };
        assert_eq!(stranded(true, false), ["demo-0-1"]);
        assert!(stranded(false, false).is_empty());
        assert!(stranded(true, true).is_empty());
    }

    #[test]
    fn a_replica_moves_for_a_machine_that_opens_but_not_for_one_that_was_passed_over() {
        let (pods, mut passed_over) = (pods_on(["a", "a"]), PassedOver::default());
        let mut misplaced = |other_is_alive| {
            let machines = [machine("a", "x", true), machine("b", "y", other_is_alive)];
            let placement = Placement::new(&Cluster::example(), &pods, &machines);
            placement.misplaced(&view(), &mut passed_over).map(Pod::name_any)
        };
        assert_eq!(misplaced(true), None);
        assert_eq!(misplaced(false), None);
        assert_eq!(misplaced(true).as_deref(), Some("demo-0-1"));
    }
}
