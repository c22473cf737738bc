"""A cluster whose operators or API server are away, cut off or refused."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import redis

from harness import keys, machines, operator, processes
from harness.cache import REDIS_PORT, Cache
from harness.kubectl import Kubectl, KubectlError
from harness.waiting import hold, wait_for


def test_the_operators_are_on_different_machines_and_one_leads() -> None:
    operator.restart()
    assert len({pod["spec"]["nodeName"] for pod in operator.pods().values()}) == 2
    wait_for("one leader", lambda: operator.metrics().count("\nringcache_operator_leader 1") == 1)


def test_the_other_operator_takes_over_from_a_frozen_leader(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    with processes.frozen(operator.leader()):
        cache.apply(shards=1)
        cache.await_ready()


def test_a_primary_that_restarts_without_an_operator_does_not_wipe_its_replica(
    cache: Cache, written: keys.Items
) -> None:
    primary = cache.primaries()[0]
    with operator.stopped():
        processes.kill(cache.pods()[primary])
        await_restart(cache, primary)
        # The other shards keep serving.
        assert cache.client_of(primary).set(cache.key_of(1), "value")
        hold("no promotion", lambda: cache.stored_primaries()[0] == primary, seconds=3)

    assert "was replaced by a new process" in cache.await_promotion(0, primary)
    cache.await_recovery()
    keys.assert_held(cache.client(), written)


def test_a_replica_that_restarts_without_an_operator_stops_no_shard(
    cache: Cache, written: keys.Items
) -> None:
    replica = min(cache.pods().keys() - cache.primaries())
    with operator.stopped():
        processes.kill(cache.pods()[replica])
        await_restart(cache, replica)
        keys.assert_held(cache.client(), written)
    cache.await_recovery()
    assert not cache.failovers()


def test_operators_that_reach_no_node_change_nothing(cache: Cache, written: keys.Items) -> None:
    cache.await_even_primaries()
    topology, routed = cache.topology(), cache.routed()
    with ExitStack() as faults:
        for pod in operator.pods().values():
            faults.enter_context(processes.firewalled(pod, "OUTPUT -p tcp --dport 7386 -j DROP"))
        cache.await_reason("Ready", "PrimaryDown")
        # Longer than any wait of the planner's.
        hold("no change", lambda: (cache.topology(), cache.routed()) == (topology, routed), 8)
        keys.assert_held(cache.client(), written)
    cache.await_ready()
    assert cache.topology() == topology


def test_failover_goes_on_while_applying_a_stateful_set_fails(
    cache: Cache, written: keys.Items
) -> None:
    with stateful_sets_refused(cache.kubectl):
        cache.apply(memory="128Mi")
        cache.await_reason("Progressing", "ApplyFailed")
        operator.restart()
        primary = cache.primaries()[0]
        processes.kill(cache.pods()[primary])
        cache.await_promotion(0, primary)
        cache.await_recovery()
        keys.assert_held(cache.client(), written)


def test_the_cache_serves_through_a_minute_without_the_api_server(
    cache: Cache, written: keys.Items
) -> None:
    cache.await_even_primaries()
    address, password, cluster = cache.address(), cache.password(), cache.cluster_client()
    topology, before = cache.topology(), processes_of(cache)

    def serves() -> bool:
        keys.assert_held(cluster, written)
        # A new connection, so that the Service has to lead somewhere.
        with socket.create_connection((address, REDIS_PORT), timeout=5) as connection:
            connection.sendall(f"AUTH {password}\r\nSET other value\r\nQUIT\r\n".encode())
            return connection.makefile("rb").read() == b"+OK\r\n" * 3

    with machines.api_server_paused():
        hold("the cache serves", serves, seconds=60, poll_seconds=1)
    # Kubernetes now takes its machines for dead, for some seconds.
    hold("the cache serves", serves, seconds=15, poll_seconds=0.5)

    cache.await_ready()
    assert cache.topology() == topology
    assert processes_of(cache) == before


def await_restart(cache: Cache, pod: str) -> None:
    wait_for("the kubelet to restart it", lambda: processes.restarts(cache.pods()[pod]))
    wait_for("it to listen", lambda: cache.client_of(pod).ping(), despite=(redis.RedisError,))


def processes_of(cache: Cache) -> set[tuple[str, int]]:
    pods = [*cache.pods().values(), *operator.pods().values()]
    return {(pod["metadata"]["uid"], processes.restarts(pod)) for pod in pods}


@contextmanager
def stateful_sets_refused(kubectl: Kubectl) -> Iterator[None]:
    name = kubectl.namespace
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": f"object.metadata.namespace != '{name}'"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    kubectl.apply(head | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    kubectl.apply(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def is_refused() -> bool:
        try:
            kubectl.run("annotate", "statefulset/demo-0", "a=b", "--dry-run=server")
        except KubectlError:
            return True
        return False

    try:
        wait_for("the policy", is_refused)
        yield
    finally:
        kubectl.run("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", name)
