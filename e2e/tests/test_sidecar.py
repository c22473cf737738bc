"""What an application with a sidecar sees of changes and faults in its cluster."""

import time
from contextlib import ExitStack

from harness import application, machines, metrics, processes
from harness.cache import Cache
from harness.kubectl import Kubectl
from harness.plain_clients import KEY_COUNT, PlainClient

# Replication is asynchronous, so a failover may take the last writes with it.
REPLICATION_SECONDS = 0.2


def test_plain_clients_ride_out_scaling_a_rollout_a_drain_and_a_lost_machine(
    kubectl: Kubectl,
) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=2)
    application.apply(kubectl, application.from_chart())
    cache.await_ready()
    (pod,) = application.await_pods(kubectl)
    drained, unplugged = (it for it in machines.workers() if it != pod["spec"]["nodeName"])

    def accepted() -> float:
        return metrics.value(pod, 'connections_total{outcome="accepted"}')

    with ExitStack() as stack:
        # One that only writes is sure to have a write on its way when a machine is lost.
        clients = [
            stack.enter_context(PlainClient(protocol, pod, read_share))
            for protocol in ("redis", "memcached")
            for read_share in (0, 0.9)
        ]

        def report(event: str) -> None:
            for client in clients:
                client.await_more(KEY_COUNT)
                print(
                    f"\n{event}, {client.name}: {client.requests} requests so far, "
                    f"{len(client.failed)} failed, {len(client.lost)} lost, "
                    f"the longest took {client.longest_seconds:.2f} s"
                )
                client.longest_seconds = 0

        def assert_unnoticed(event: str) -> None:
            report(event)
            assert not [it for client in clients for it in client.failed + client.lost]
            assert accepted() == len(clients)

        assert_unnoticed("at rest")
        cache.change(shards=3)
        assert_unnoticed("scale-out")

        before = cache.uids()
        cache.change(image="localhost/ringcache:next")
        assert not set(cache.uids().values()) & set(before.values())
        assert_unnoticed("rollout")

        assert drained in cache.machines().values()
        with machines.cordoned(drained):
            kubectl.run("drain", drained, "--delete-emptydir-data", "--timeout=150s")
            assert drained not in cache.machines().values()
        cache.await_recovery()
        cache.await_even_primaries()
        assert_unnoticed("drain")
        assert not cache.failovers()

        placed = cache.machines()
        doomed = [it for it in enumerate(cache.primaries()) if placed[it[1]] == unplugged]
        assert doomed
        began = time.monotonic()
        with machines.unplugged(unplugged):
            cut = time.monotonic()
            for shard, primary in doomed:
                cache.await_promotion(shard, primary)
            replaced = time.monotonic()
            report("unplugged")
        cache.await_recovery()
        report("plugged back")

    for client in clients:
        assert len(client.failed) <= len(doomed)
        assert all(began - REPLICATION_SECONDS < it.sent < replaced for it in client.failed)
        assert all(began - REPLICATION_SECONDS < it.sent < cut for it in client.lost)
    assert accepted() == sum(client.connections for client in clients)
    assert processes.restarts(kubectl.get("pod", pod["metadata"]["name"])) == 0
