"""Changes of shards, replicas and partitioning, under traffic."""

import socket

import pytest
import redis

from harness import keys, operator, processes
from harness.cache import CLUSTER_PORT, Cache
from harness.kubectl import Kubectl, KubectlError, condition
from harness.traffic import traffic
from harness.waiting import wait_for

MIB = 2**20


def test_clients_notice_nothing_of_scaling_out_and_in(cache: Cache) -> None:
    former = cache.address("demo-2-0")
    with traffic(cache):
        for shards, shares in ((5, {3276, 3277}), (2, {8192})):
            cache.kubectl.run("scale", "cachecluster/demo", f"--replicas={shards}")
            cache.await_ready(120)
            assert (len(cache.shares()), set(cache.shares())) == (shards, shares)
        for replicas in (2, 0, 1):
            cache.change(replicasPerShard=replicas)
            assert len(cache.pods()) == 2 * (replicas + 1)

    assert cache.kubectl.names("statefulsets,poddisruptionbudgets") == {"demo-0", "demo-1"}
    # A cluster client that knows only a pod that has gone finds the others.
    assert redis.RedisCluster(former, CLUSTER_PORT, password=cache.password()).set("key", "value")


def test_an_autoscaler_sets_the_shards_and_counts_one_pod_for_each(cache: Cache) -> None:
    target = {"apiVersion": "ringcache.dev/v1alpha1", "kind": "CacheCluster", "name": "demo"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    spec = {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 4}
    cache.kubectl.apply(head | {"metadata": {"name": "demo"}, "spec": spec})
    wait_for("the autoscaler", lambda: cache.get()["spec"]["shards"] == 4)
    cache.await_ready()

    status = cache.get()["status"]
    assert status["shards"] == 4
    selected = cache.kubectl.names("pods", f"--selector={status['selector']}")
    assert selected == set(status["primaries"])


def test_a_move_ends_although_its_source_its_target_and_the_operators_die(kubectl: Kubectl) -> None:
    cache, written = Cache(kubectl), {f"key:{n}": f"{n:.>4000}" for n in range(5000)}
    cache.apply(shards=1, resize={"mibPerSecond": 1})
    cache.await_ready()
    keys.write(cache.client(), written)
    cache.await_copies(len(written))
    cache.patch(shards=2)
    cache.await_reason("Progressing", "MovingSlots")
    assert "8192 slots to move" in kubectl.run("get", "cachecluster")
    wait_for("the move", lambda: cache.topology()["moves"])

    pods = cache.pods()
    for pod in [*(pods[name] for name in cache.stored_primaries()), *operator.pods().values()]:
        processes.kill(pod)
    cache.change(resize={"mibPerSecond": 0})
    cache.await_recovery()
    assert cache.shares() == [8192, 8192]
    keys.assert_held(cache.cluster_client(), written)


def test_six_full_shards_wait_to_become_three_until_they_may_evict(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=6, replicasPerShard=0, memory="48Mi")
    cache.await_ready()
    client, written = cache.client(), {f"key:{n}": "." * 8000 for n in range(6 * 28 * MIB // 8000)}
    keys.write(client, written)

    cache.patch(shards=3)
    cache.await_reason("Progressing", "WouldEvict")
    message = condition(cache.get(), "Progressing")["message"]
    assert "have room for 31 MiB; set spec.resize.allowEviction" in message
    assert client.dbsize() == len(written)

    cache.change(resize={"allowEviction": True})
    assert set(cache.shares()) == {5461, 5462}
    assert [processes.restarts(pod) for pod in cache.pods().values()] == [0] * 3
    assert 0.45 < cache.client().dbsize() / len(written) < 0.7


def test_the_strategy_changes_under_traffic(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=2, replicasPerShard=0, memory="40Mi")
    cache.await_ready()
    # So full that a shard must give some keys away before it has room for all that it gets.
    written = {f"key:{n}": "." * 1000 for n in range(40_000)}
    keys.write(cache.client(), written)
    with traffic(cache):
        cache.change(partitioning={"strategy": "Modulo"})
        assert cache.topology()["ring"][:3] == [[0, 0], [1, 1], [2, 0]]
        cache.change(partitioning={"strategy": "ConsistentHash"})
        assert len(cache.topology()["ring"]) <= 8
    keys.assert_held(cache.client(), written)


def test_a_change_of_boundaries_that_may_not_fit_waits(kubectl: Kubectl) -> None:
    cache, ranges = Cache(kubectl), {"strategy": "Range", "boundaries": ["M"]}
    cache.apply(shards=2, replicasPerShard=0, memory="40Mi", partitioning=ranges)
    cache.await_ready()
    written = {f"{first}{n}": "." * 8000 for first in "AN" for n in range(2500)}
    keys.write(cache.client(), written)
    cache.patch(partitioning={"boundaries": ["S"]})
    cache.await_reason("Progressing", "WouldEvict")
    cache.change(shards=3, partitioning={"boundaries": ["M", "N1"]})
    keys.assert_held(cache.client(), written)


def test_ranges_go_by_leading_characters_and_have_no_cluster_port(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    ranges = {"strategy": "Range", "boundaries": ["M", "S"]}
    cache.apply(shards=3, replicasPerShard=0, partitioning=ranges)
    cache.await_ready()
    cache.client().mset(dict.fromkeys(["Ada", "Hal", "Hugo", "Mary", "x{Ned}", "Nora"], 1))

    def held() -> list[int]:
        infos = (cache.client_of(pod).info("keyspace") for pod in sorted(cache.pods()))
        return [info.get("db0", {}).get("keys", 0) for info in infos]

    assert held() == [3, 3, 0]
    cache.patch(shards=4, partitioning={"boundaries": ["G", "M", "S"]})
    cache.await_ready()
    wait_for("the keys to move", lambda: held() == [1, 3, 0, 2])
    with traffic(cache, cluster_port=False):
        cache.change(shards=2, partitioning={"boundaries": ["M"]})

    ports = [port["name"] for port in kubectl.get("service", "demo")["spec"]["ports"]]
    assert ports == ["redis", "memcached", "http", "metrics"]
    address = (cache.pods()["demo-0-0"]["status"]["podIP"], CLUSTER_PORT)
    with socket.create_connection(address, timeout=5) as connection:
        assert b"Range partitioning has no cluster port" in connection.recv(100)
    with pytest.raises(KubectlError, match="Range cannot be turned on or off"):
        cache.patch(partitioning={"strategy": "Modulo", "boundaries": []})
    with pytest.raises(KubectlError, match="one more than the number of boundaries"):
        kubectl.run("scale", "cachecluster/demo", "--replicas=3")
