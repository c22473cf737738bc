"""Where a shard's copies are, and how they come back."""

from harness import keys, machines
from harness.cache import Cache
from harness.kubectl import Kubectl, condition
from harness.waiting import wait_for


def test_a_shards_copies_are_on_different_machines(cache: Cache) -> None:
    assert is_spread(cache)
    assert cache.reason("Spread") == "Spread"


def test_pods_on_a_dead_machine_are_replaced(cache: Cache, written: keys.Items) -> None:
    dead = cache.machines()[cache.primaries()[0]]
    stranded = [pod for pod, machine in cache.machines().items() if machine == dead]
    with machines.stopped(dead):
        wait_for("them to go", lambda: dead not in cache.machines().values(), seconds=120)
        cache.await_recovery()
        assert is_spread(cache)
        events = [f"deleted pod {pod}, because its machine is dead" for pod in stranded]
        assert sorted(cache.events("PodReplaced")) == events
        keys.assert_held(cache.client(), written)


def test_one_machine_is_enough_and_copies_part_when_there_are_more(kubectl: Kubectl) -> None:
    cache, written = Cache(kubectl), keys.items("key", 1000)
    only, *others = machines.workers()
    with machines.cordoned(*others):
        cache.apply(shards=2)
        cache.await_ready()
        keys.write(cache.client(), written)
        spread = condition(cache.get(), "Spread")
        assert (spread["status"], spread["reason"]) == ("False", "SameMachine")
        assert f"demo-1-0 and demo-1-1 share machine {only}" in spread["message"]

    wait_for("the copies to part", lambda: len(cache.machines()) == 4 and is_spread(cache))
    cache.await_recovery()
    assert cache.reason("Spread") == "Spread"
    keys.assert_held(cache.client(), written)


def test_without_replicas_a_lost_shards_range_passes_on_and_returns(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(replicasPerShard=0)
    cache.await_ready()
    lost, kept = cache.key_of(0), [cache.key_of(1), cache.key_of(2)]
    client = cache.client_of("demo-1-0")
    client.mset(dict.fromkeys([lost, *kept], "before"))

    with machines.unplugged(cache.machines()["demo-0-0"]):
        wait_for("the range to pass on", lambda: cache.events("SlotsLent"), seconds=20)
        assert client.mget([lost, *kept]) == [None, b"before", b"before"]
        assert client.set(lost, "meanwhile")

    wait_for("the range to return", lambda: cache.events("StartedEmpty"))
    cache.await_ready()
    assert client.mget([lost, *kept]) == [None, b"before", b"before"]
    cluster = cache.cluster_client()
    assert cluster.get_node_from_key(lost).host == cache.address("demo-0-0")


def is_spread(cache: Cache) -> bool:
    places = [(pod.rpartition("-")[0], machine) for pod, machine in cache.machines().items()]
    return len(set(places)) == len(places)
