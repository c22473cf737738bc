"""A cluster whose pods, machines, operator or API server fail."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import pytest
import redis

from harness import keys, machines, operator
from harness.cache import Cache
from harness.kubectl import Object
from harness.waiting import hold, wait_for

# Far below the 40 s or more that Kubernetes takes to notice a dead machine.
FAILOVER_SECONDS = 10


def test_deleting_a_primarys_pod_by_force_keeps_every_key(cache: Cache) -> None:
    plain, cluster = cache.client(), cache.cluster_client()
    written = keys.items("key", 100_000)
    keys.write(plain, written)
    primary = cache.primaries()[0]

    started = time.monotonic()
    cache.kubectl.run("delete", "pod", primary, "--force", "--grace-period=0")
    await_promotion(cache, 0, primary)
    print(f"\nforced deletion to a new primary in the status: {time.monotonic() - started:.1f} s")

    cache.await_ready()
    keys.assert_held(cache.client(), written)
    keys.assert_held(cluster, written)

    # The pod that replaced it has a whole copy of its own.
    successor = cache.primaries()[0]
    cache.kubectl.run("delete", "pod", successor, "--force", "--grace-period=0")
    await_promotion(cache, 0, successor)
    cache.await_ready()
    keys.assert_held(cache.client(), written)


@pytest.mark.parametrize("fault", [machines.unplugged, machines.stopped])
def test_a_replica_takes_over_from_a_lost_machine(
    cache: Cache, fault: Callable[[str], AbstractContextManager[None]]
) -> None:
    # Nothing fails over while the operator's own machine is away.
    placed, spared = cache.machines(), operator.machine()
    shard, primary = next((n, p) for n, p in enumerate(cache.primaries()) if placed[p] != spared)
    # The Service leads to the lost machine too, until Kubernetes notices.
    survivor = next(pod for name, pod in cache.pods().items() if placed[name] != placed[primary])
    client = cache.client(survivor["status"]["podIP"])
    before, during = keys.items("before", 20_000), keys.items("during", 1000)
    keys.write(client, before)
    # Replication is asynchronous, and a fault takes what is still on its way.
    await_replicas(cache, len(before))

    started = time.monotonic()
    with fault(placed[primary]):
        wait_for(
            "every shard to take writes",
            lambda: client.mset({f"probe:{n}": n for n in range(100)}),
            FAILOVER_SECONDS,
            despite=(redis.RedisError,),
        )
        seconds = time.monotonic() - started
        print(f"\nmachine {fault.__name__} to writes on every shard: {seconds:.1f} s")
        assert seconds < FAILOVER_SECONDS
        await_promotion(cache, shard, primary)
        assert cache.reason("Ready") != "Ready"
        keys.assert_held(client, before)
        keys.write(client, during)

    cache.await_ready(seconds=180)
    assert primary not in cache.primaries()
    keys.assert_held(cache.cluster_client(), before | during)


def test_the_cache_serves_while_the_api_server_is_paused(cache: Cache) -> None:
    plain, cluster = cache.client(), cache.cluster_client()
    written = keys.items("key", 1000)
    keys.write(plain, written)
    topology = cache.kubectl.get("configmap", "demo-topology")

    def serves() -> bool:
        keys.assert_held(cluster, written)
        keys.write(plain, written)
        return True

    with machines.api_server_paused():
        hold("the cache serves", serves, seconds=15)

    cache.await_ready()
    assert cache.kubectl.get("configmap", "demo-topology") == topology
    assert not any(map(restarts, [operator.pod(), *cache.pods().values()]))
    keys.assert_held(plain, written)


def test_a_new_operator_fails_over_while_its_applies_fail(cache: Cache) -> None:
    written = keys.items("key", 1000)
    keys.write(cache.client(), written)
    disown = '--patch={"metadata": {"ownerReferences": null}}'
    cache.kubectl.run("patch", "service", "demo", "--type=merge", disown)
    cache.await_reason("UpToDate", "NameTaken")
    operator.restart()

    primary = cache.primaries()[0]
    cache.kubectl.run("delete", "pod", primary)
    await_promotion(cache, 0, primary)

    cache.kubectl.run("delete", "service", "demo")
    cache.await_ready()
    keys.assert_held(cache.client(), written)


def await_promotion(cache: Cache, shard: int, former: str) -> None:
    wait_for("a new primary", lambda: cache.primaries()[shard] != former, FAILOVER_SECONDS)
    wait_for("an event", lambda: any(f"primary {former}" in e for e in cache.events("Promoted")))


def await_replicas(cache: Cache, count: int) -> None:
    client = cache.cluster_client()
    replicas = [client.get_redis_connection(node) for node in client.get_replicas()]
    wait_for("the replicas", lambda: sum(replica.dbsize() for replica in replicas) == count)


def restarts(pod: Object) -> int:
    return sum(container["restartCount"] for container in pod["status"]["containerStatuses"])
