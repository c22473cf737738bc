"""Full pods of 128Mi under clients that ask too much, and beside a replica that stalls."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, pairwise
from threading import Event
from uuid import uuid4

import pytest

from harness import bad_clients, keys, metrics, processes
from harness.bad_clients import Target
from harness.cache import Cache
from harness.container_memory import Peak
from harness.kubectl import Kubectl, Object, in_new_namespace
from harness.waiting import wait_for

# A script may hold the only worker for 1 s, and a request may come behind two.
LONGEST_WAIT_SECONDS = 2.5


@pytest.fixture(scope="module")
def kubectl() -> Iterator[Kubectl]:
    yield from in_new_namespace()


@pytest.fixture(scope="module")
def cache(kubectl: Kubectl) -> Cache:
    cache = Cache(kubectl)
    cache.apply(shards=1, memory="128Mi")
    cache.await_ready()
    return cache


@pytest.mark.parametrize("role", ["primary", "replica"])
@pytest.mark.parametrize(
    "misbehave",
    [
        bad_clients.ten_thousand_connections,
        bad_clients.never_reading,
        bad_clients.half_of_a_large_request,
        bad_clients.huge_keys,
        bad_clients.huge_mget,
        bad_clients.greedy_script,
        bad_clients.endless_collection,
    ],
)
def test_a_bad_client_harms_nobody_else(
    cache: Cache, misbehave: Callable[[Target], None], role: str
) -> None:
    """A replica forwards, and so holds requests and replies in other places than a primary."""
    target = target_of(cache, role)
    with full_and_unharmed(cache, target):
        misbehave(target)


def test_a_stalled_replica_is_dropped(cache: Cache) -> None:
    target, pods = target_of(cache, "primary"), by_role(cache)
    full_syncs = 'syncs_total{kind="full"}'
    before = metrics.value(pods["primary"], full_syncs)
    with full_and_unharmed(cache, target):
        with processes.frozen(pods["replica"]):
            write_mib(target, 160)
        wait_for("a full sync", lambda: metrics.value(pods["primary"], full_syncs) > before)
        cache.await_recovery()


@contextmanager
def full_and_unharmed(cache: Cache, target: Target) -> Iterator[None]:
    cache.await_recovery()
    before, failovers, ended = by_role(cache), cache.failovers(), Event()
    fill(cache)
    with (
        Peak(before["primary"]) as primary,
        Peak(before["replica"]) as replica,
        ThreadPoolExecutor() as threads,
    ):
        good_client = threads.submit(behave, target, ended)
        try:
            yield
            # Memory that the node has freed but not given back shows only now.
            fill(cache)
        finally:
            ended.set()
            print(f"\npeak: primary {primary.mib:.1f} MiB, replica {replica.mib:.1f} MiB")
    waits = good_client.result()
    print(f"{len(waits)} good requests, the longest {max(waits):.2f} s")
    assert max(waits) < LONGEST_WAIT_SECONDS
    # Unlike a pod's status, this knows of a kill at once.
    assert primary.has_survived()
    assert replica.has_survived()
    assert cache.stored_primaries() == [before["primary"]["metadata"]["name"]]
    assert cache.failovers() == failovers


def behave(target: Target, ended: Event) -> list[float]:
    """Gives the time that each request took. It tries nothing twice."""
    client, times = target.client(), [time.monotonic()]
    for number in count():
        assert client.set("good", number)
        times.append(time.monotonic())
        assert client.get("good") == b"%d" % number
        times.append(time.monotonic())
        if ended.wait(0.002):
            break
    return [later - earlier for earlier, later in pairwise(times)]


def fill(cache: Cache) -> None:
    target, pod = target_of(cache, "primary"), by_role(cache)["primary"]
    before = metrics.value(pod, "evicted_keys_total")
    while metrics.value(pod, "evicted_keys_total") == before:
        write_mib(target, 8)


def write_mib(target: Target, mib: int) -> None:
    """Names are long, so that those of a full cache are too many for one reply."""
    client = target.client()
    for _ in range(mib):
        prefix = uuid4().hex * 32
        keys.write(client, {f"{prefix}:{n}": "." * 3072 for n in range(256)})


def by_role(cache: Cache) -> dict[str, Object]:
    pods = cache.pods()
    primary = pods.pop(cache.stored_primaries()[0])
    (replica,) = pods.values()
    return {"primary": primary, "replica": replica}


def target_of(cache: Cache, role: str) -> Target:
    return Target(by_role(cache)[role]["status"]["podIP"], cache.password())
