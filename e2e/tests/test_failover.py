"""A primary that is deleted, killed, frozen or cut off."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import count
from threading import Event, Thread

import pytest
import redis

from harness import keys, machines, operator, processes
from harness.cache import CLUSTER_PORT, FAILOVER_SECONDS, Cache
from harness.kubectl import condition
from harness.waiting import hold, wait_for


def test_deleting_a_primarys_pod_by_force_keeps_every_key(cache: Cache) -> None:
    plain, cluster = cache.client(), cache.cluster_client()
    written = keys.items("key", 100_000)
    keys.write(plain, written)

    # The second time shows that the pod which replaced the first has a whole copy of its own.
    for _ in range(2):
        primary = cache.stored_primaries()[0]
        cache.kubectl.run("delete", "pod", primary, "--force", "--grace-period=0")
        wait_for("a replica to take over", partial(is_replaced, cache, primary), FAILOVER_SECONDS)
        cache.await_recovery()
        keys.assert_held(cache.client(), written)
        keys.assert_held(cluster, written)


def test_a_failover_leaves_an_event_a_log_line_and_a_metric(cache: Cache) -> None:
    primary = cache.primaries()[0]
    with processes.frozen(cache.pods()[primary]):
        event = cache.await_promotion(0, primary)
    assert "has not answered probes" in event
    assert event in operator.recent_log(lines=500)
    labels = f'cache="demo",cache_namespace="{cache.kubectl.namespace}",evidence="silent"'
    series = f'ringcache_operator_failovers_total{{{labels},keys="kept",primary="{primary}"}} 1'
    assert series in operator.metrics()


@pytest.mark.parametrize(
    ("fault", "with_leader"),
    [(machines.unplugged, False), (machines.unplugged, True), (machines.stopped, False)],
)
def test_a_replica_takes_over_from_a_lost_machine(
    cache: Cache,
    written: keys.Items,
    fault: Callable[[str], AbstractContextManager[None]],
    with_leader: bool,
) -> None:
    placed, leaders = cache.machines(), operator.leader()["spec"]["nodeName"]
    shard, primary = cache.primary_on(
        next(machine for machine in placed.values() if (machine == leaders) == with_leader)
    )
    survivors = {pod for pod, machine in placed.items() if machine != placed[primary]}
    client, during = cache.client_of(min(survivors)), keys.items("during", 1000)

    with fault(placed[primary]):
        # A read is held through the failover, and then served.
        keys.assert_held(client, written)
        keys.write(client, during)
        cache.await_promotion(shard, primary)
        wait_for("the Service to drop them", lambda: cache.routed() == survivors, FAILOVER_SECONDS)
        assert condition(cache.pods()[primary], "Ready")["status"] == "True"

    cache.await_recovery(seconds=180)
    keys.assert_held(cache.cluster_client(), written | during)


def test_an_old_primary_that_thaws_after_an_operator_restart_rejoins_as_a_replica(
    cache: Cache,
) -> None:
    key, primary = cache.key_of(0), cache.primaries()[0]
    pod, other = cache.pods()[primary], cache.client_of("demo-1-0")
    stale = redis.Connection(pod["status"]["podIP"], CLUSTER_PORT, password=cache.password())
    stale.connect()
    other.set(key, "old")

    with processes.frozen(pod):
        cache.await_promotion(0, primary)
        other.set(key, "new")
        operator.restart()
        # These are the first thing that it sees when it wakes.
        stale.send_command("GET", key)
        stale.send_command("SET", key, "stale")
    for _ in range(2):
        with pytest.raises(redis.exceptions.MovedError):
            stale.read_response()

    cache.await_recovery()
    assert primary not in cache.stored_primaries()
    assert cache.client_of(primary).get(key) == b"new"


def test_a_primary_that_is_cut_off_with_a_client_stops_before_its_replica_starts(
    cache: Cache,
) -> None:
    key, primary = cache.key_of(0), cache.primaries()[0]
    inside, outside = cache.client_of(primary), cache.client_of("demo-1-0")
    inside.ping()
    acknowledged: list[float] = []
    ended = Event()

    def write_inside() -> None:
        for number in count():
            sent = time.monotonic()
            with suppress(redis.RedisError):
                inside.set(key, number)
                acknowledged.append(sent)
            if ended.wait(0.001):
                return

    rules = ("INPUT -p tcp ! --dport 6379 -j DROP", "OUTPUT -p tcp ! --sport 6379 -j DROP")
    writer = Thread(target=write_inside)
    writer.start()
    try:
        with processes.firewalled(cache.pods()[primary], *rules):
            cut = time.monotonic()
            outside.get(key)
            served_outside = time.monotonic()
            ended.set()
            writer.join()
    finally:
        ended.set()

    assert cut < acknowledged[-1] < served_outside
    cache.await_promotion(0, primary)
    cache.await_recovery()


def test_the_timeout_can_be_raised_on_a_running_cluster(cache: Cache) -> None:
    cache.apply(failover={"timeout": "6s"})
    wait_for("the topology", lambda: cache.topology()["failoverTimeoutMs"] == 6000)
    cache.await_ready()
    primaries = cache.primaries()
    with processes.frozen(cache.pods()[primaries[0]]):
        hold("no failover", lambda: cache.stored_primaries() == primaries, seconds=3)
        cache.await_promotion(0, primaries[0])


def test_a_cluster_whose_pods_are_all_deleted_by_force_forms_again_for_running_clients(
    cache: Cache, written: keys.Items
) -> None:
    clients: list[keys.Client] = [cache.client(), cache.cluster_client()]
    for client in clients:
        keys.assert_held(client, written)

    before = boots(cache)
    cache.kubectl.run("delete", "pods", "--all", "--force", "--grace-period=0")
    wait_for("new processes", lambda: not before & boots(cache))
    cache.await_recovery()

    # A new pod that is quick enough gets the keys of a primary that has yet to be killed.
    values = zip(written.values(), clients[0].mget(list(written)), strict=True)
    assert all(found in (None, value.encode()) for value, found in values)
    for client in clients:
        keys.write(client, written)
        keys.assert_held(client, written)


def is_replaced(cache: Cache, primary: str) -> bool:
    return primary not in cache.stored_primaries()


def boots(cache: Cache) -> set[int]:
    shards = cache.topology()["shards"]
    return {it["boot"] for shard in shards for it in [shard["primary"], *shard["replicas"]]}
