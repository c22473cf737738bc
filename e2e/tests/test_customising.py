"""The fields that shape a cluster's pods, its Service and its reads, and the pause switch."""

from harness import keys, operator, processes
from harness.cache import Cache
from harness.kubectl import Kubectl, condition
from harness.waiting import hold, wait_for

ADDED_CONTAINER = {
    "name": "second",
    "image": "localhost/ringcache:e2e",
    "args": ["serve", "--port-offset=1000", "--memory=32Mi"],
    "ports": [{"containerPort": 10090}],
    "resources": {"limits": {"cpu": 1}, "requests": {"cpu": 0.01}},
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}


def test_cpu_eviction_pull_secrets_and_the_overlay_reach_running_pods(kubectl: Kubectl) -> None:
    cache, written = Cache(kubectl), keys.items("key", 1000)
    cache.apply(shards=1)
    cache.await_ready()
    keys.write(cache.client(), written)

    toleration = {"key": "dedicated", "operator": "Exists"}
    zone = {"key": "topology.kubernetes.io/zone", "operator": "NotIn", "values": ["zone-1"]}
    required = {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}
    spec = {
        "tolerations": [toleration],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "priorityClassName": "system-cluster-critical",
        "containers": [ADDED_CONTAINER],
    }
    overlay = {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}, "spec": spec}
    pulls = [{"name": "registry"}]
    cache.change(cpu="1.1", imagePullSecrets=pulls, podTemplate=overlay, evictionPolicy="S3FIFO")

    keys.assert_held(cache.client(), written)
    assert kubectl.names("pods", "--selector=team=a") == {"demo-0-0", "demo-0-1"}
    for name, pod in cache.pods().items():
        assert pod["metadata"]["annotations"]["note"] == "b"
        assert toleration in pod["spec"]["tolerations"]
        assert pod["spec"]["affinity"].keys() == {"nodeAffinity", "podAntiAffinity"}
        assert pod["spec"]["priority"] > 0
        assert pod["spec"]["imagePullSecrets"] == pulls
        assert cache.client_of(name).info("memory")["maxmemory_policy"] == "allkeys-lfu"
        node, added = pod["spec"]["containers"]
        assert [node["resources"][it]["cpu"] for it in ("requests", "limits")] == ["1100m", "2"]
        assert '"workers":2' in kubectl.run("logs", name, "--container=node")
        assert added["name"] == "second"
    assert "10090" in str(kubectl.get("networkpolicy", "demo-ringcache")["spec"]["ingress"][-1])


def test_a_mistake_in_the_overlay_is_named_and_stops_no_failover(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1)
    cache.await_ready()
    before, (primary,) = cache.uids(), cache.primaries()

    cache.patch(podTemplate={"spec": {"toleration": []}})
    cache.await_reason("Progressing", "InvalidSpec")
    message = condition(cache.get(), "Progressing")["message"]
    assert "spec.podTemplate.spec.toleration is not a field" in message
    operator.restart()
    processes.kill(cache.pods()[primary])
    cache.await_promotion(0, primary)

    cache.change(podTemplate=None)
    assert cache.uids() == before


def test_the_service_changes_its_type_and_shows_no_metrics_outside(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, service={"type": "NodePort", "annotations": {"balancer": "internal"}})
    cache.await_ready()
    service = kubectl.get("service", "demo")
    assert service["metadata"]["annotations"] == {"balancer": "internal"}
    outside = [port["name"] for port in service["spec"]["ports"] if port["nodePort"]]
    assert outside == ["redis", "cluster", "memcached", "http"]

    cache.change(service=None)
    service = kubectl.get("service", "demo")
    assert (service["spec"]["type"], service["metadata"].get("annotations")) == ("ClusterIP", None)
    assert cache.client().ping()


def test_where_reads_go_changes_with_no_restart(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1)
    cache.await_ready()
    before = cache.uids()

    def choose(reads: str) -> None:
        cache.change(reads=reads)
        wait_for(reads, lambda: cache.topology().get("reads", "primary") == reads.lower())

    for reads in ("Spread", "Nearest", "Primary"):
        choose(reads)
    assert cache.uids() == before


def test_a_paused_cluster_is_left_alone_and_still_fails_over(kubectl: Kubectl) -> None:
    cache, written = Cache(kubectl), keys.items("key", 1000)
    cache.apply(shards=2)
    cache.await_ready()
    keys.write(cache.client(), written)
    cache.await_copies(len(written))
    before, primary = cache.uids(), cache.primaries()[0]

    cache.patch(paused=True, shards=1, memory="300Mi")
    cache.await_reason("Progressing", "Paused")
    kubectl.run("delete", "pdb/demo-0")
    processes.kill(cache.pods()[primary])
    cache.await_promotion(0, primary)
    cache.await_recovery()
    hold("no change", lambda: (cache.uids(), cache.shares()) == (before, [8192] * 2), seconds=3)
    assert kubectl.names("pdb") == {"demo-1"}

    cache.patch(paused=False, memory="256Mi")
    wait_for("the change", lambda: kubectl.names("pdb") == {"demo-0"})
    cache.await_ready()
    keys.assert_held(cache.client(), written)
