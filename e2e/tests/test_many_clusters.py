"""One operator with many clusters."""

import time

from harness import operator, processes
from harness.cache import REDIS_PORT, Cache, manifest
from harness.kubectl import Kubectl, condition
from harness.waiting import wait_for
from harness.writer import Writer, connect

CLUSTERS = 25
MIB = 2**20


def is_prompt(writer: Writer) -> bool:
    latest = [at for _, at in writer.acknowledged[-200:]]
    return len(latest) == 200 and latest[0] > time.monotonic() - 2


def test_25_clusters_take_under_64_mib_and_one_fails_over_on_time(kubectl: Kubectl) -> None:
    spec = {"shards": 1, "memory": "32Mi", "cpu": "20m"}
    items = [manifest(f"small{number}", spec=spec) for number in range(CLUSTERS)]
    kubectl.apply({"apiVersion": "v1", "kind": "List", "items": items})

    def are_ready() -> bool:
        ready = [condition(it, "Ready").get("status") for it in kubectl.items("cacheclusters")]
        return ready == ["True"] * CLUSTERS

    wait_for("every cluster", are_ready, seconds=180)

    cache = Cache(kubectl, "small0")
    pods, password = cache.pods(), cache.password()
    primary = pods.pop(cache.primaries()[0])
    (replica,) = (pod["status"]["podIP"] for pod in pods.values())
    # The kubelets and the API server keep both cores busy for a while after 50 pods have started.
    with Writer("calm", lambda: connect(replica, REDIS_PORT, password, 0.1)) as calm:
        wait_for("writes to be prompt", lambda: is_prompt(calm), seconds=120)
    with Writer("key", lambda: connect(replica, REDIS_PORT, password, 0.1)) as writer:
        wait_for("a write", lambda: writer.acknowledged)
        with processes.frozen(primary):
            frozen = time.monotonic()
            wait_for("a write after the fault", lambda: writer.wrote_after(frozen + 0.1), 10)
    peak = max(map(processes.peak_resident_bytes, operator.pods().values()))
    print(f"\nwrites stopped for {writer.longest_gap():.2f} s; operator: {peak / MIB:.1f} MiB")
    assert writer.longest_gap() < 2
    assert peak < 64 * MIB

    # So many pods that end would slow the next test down.
    kubectl.run("delete", "cacheclusters", "--all", "--wait=false")
    wait_for("the pods to go", lambda: not kubectl.run("get", "pods", "--output=name"), 120)
    assert kubectl.namespace not in operator.metrics()
