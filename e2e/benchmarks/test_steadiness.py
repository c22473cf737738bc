"""Strain that must not be taken for a failure."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import processes
from harness.cache import Cache
from harness.kubectl import Kubectl
from harness.waiting import hold, wait_for

GIB = 2**30


def test_five_minutes_with_every_core_saturated_with_and_without_a_cpu_limit(
    cache: Cache,
) -> None:
    limits = [{"type": "Container", "default": {"cpu": "250m"}}]
    limit = {"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": limits}}
    cache.kubectl.apply(limit | {"metadata": {"name": "cpu"}})
    limited = Cache(cache.kubectl, "limited")
    limited.apply()
    limited.await_ready()
    container = limited.pods()["limited-0-0"]["spec"]["containers"][0]
    assert container["resources"]["limits"]["cpu"] == "250m"

    with ExitStack() as strain:
        for _ in range(os.cpu_count() or 1):
            strain.enter_context(running("sh", "-c", "while :; do :; done"))
        for each in (cache, limited):
            strain.enter_context(running(*load(each, "-t", "set,get", "-l", "-r", "5000000")))
        idle_before = idle_seconds()
        hold("no failover", lambda: not cache.failovers(), seconds=300, poll_seconds=10)
        print(f"\nidle CPU time: {idle_seconds() - idle_before:.1f} s")
    report_drops(cache)


def test_a_full_sync_of_2_gib_under_writes(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, memory="3Gi")
    cache.await_ready()
    client, value_bytes = cache.client(), 1024
    count = str(2 * GIB // value_bytes)
    fill = ("-t", "set", "-d", str(value_bytes), "-r", count)
    subprocess.run(load(cache, *fill, "-n", count, "--sequential"), check=True, capture_output=True)
    assert client.dbsize() == int(count)
    cache.await_recovery()

    (replica,) = cache.pods().keys() - cache.primaries()
    with running(*load(cache, *fill, "-l", "--rps", "20000")):
        processes.kill(cache.pods()[replica])
        began = time.monotonic()
        wait_for("the loss to show", lambda: cache.reason("Ready") != "Ready")
        cache.await_recovery(seconds=300)
        print(f"\nkill to Ready: {time.monotonic() - began:.1f} s")
    assert not cache.failovers()


def test_pauses_of_500_ms(cache: Cache) -> None:
    pods = cache.pods()
    for primary in cache.primaries() * 4:
        processes.pause(pods[primary], 0.5)
        hold("no failover", lambda: not cache.failovers(), seconds=1.5)
        cache.await_recovery()
    report_drops(cache)


def load(cache: Cache, *options: str) -> list[str]:
    primary = cache.pods()[cache.primaries()[0]]["status"]["podIP"]
    server = ("-h", primary, "-a", cache.password())
    return ["valkey-benchmark", *server, "-q", "-P", "32", "-d", "100", *options]


@contextmanager
def running(*command: str) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
            assert process.poll() is None, f"{command[0]} ended early"
        finally:
            process.kill()


def idle_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")


def report_drops(cache: Cache) -> None:
    print(f"\ntimes that a replica was dropped: {len(cache.events('ReplicaOutOfSync'))}")
