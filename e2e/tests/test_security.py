"""Passwords, network policies, and what the operator may do."""

import base64
import json

import pytest
import redis

from harness import operator, processes
from harness.cache import REDIS_PORT, Cache
from harness.kubectl import Kubectl, KubectlError, Object, condition
from harness.waiting import hold, wait_for

ACCOUNT = "system:serviceaccount:ringcache-system:ringcache-operator"


def test_the_users_own_secret_is_awaited_used_and_left_alone(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)

    def await_fault(text: str) -> None:
        wait_for(text, lambda: text in condition(cache.get(), "Ready").get("message", ""))

    def put(key: str) -> Object:
        head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}}
        # As `echo` writes it.
        return kubectl.apply(head | {"stringData": {key: "open sesame\n"}})

    cache.apply(shards=1, passwordSecret={"name": "mine", "key": "redis"})
    await_fault("Secret mine does not exist")
    put("other")
    await_fault("Secret mine has no text under the key redis")
    secret = put("redis")
    cache.await_ready()

    assert redis.Redis(cache.address(), REDIS_PORT, password="open sesame").set("key", "value")
    assert kubectl.names("secrets") == {"mine", "demo-ca", "demo-identity"}
    assert kubectl.get("secret", "mine") == secret
    for other in (None, {"name": "other"}):
        with pytest.raises(KubectlError, match="passwordSecret cannot change"):
            cache.patch(passwordSecret=other)


def test_no_secret_key_or_value_shows_in_a_log_an_event_or_a_metric(cache: Cache) -> None:
    kubectl, primary = cache.kubectl, cache.primaries()[0]
    hidden = ["hidden-key", "hidden-value", "hidden-guess"]
    cache.client().set(hidden[0], hidden[1])
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(cache.address(), REDIS_PORT, password=hidden[2]).ping()
    with processes.frozen(cache.pods()[primary]):
        cache.await_promotion(0, primary)
    for secret in kubectl.items("secrets"):
        for value in secret["data"].values():
            lines = base64.b64decode(value).decode().splitlines()
            hidden += [value, *(line for line in lines if len(line) >= 32)]
    assert cache.password() in hidden

    shown = [operator.recent_log(lines=-1), operator.metrics()]
    shown.append(json.dumps(kubectl.items("events,cacheclusters,configmaps,pods")))
    for pod in cache.pods():
        shown += [kubectl.run("logs", pod), kubectl.metrics_of(pod)]
    assert all(shown)
    assert not [text for text in hidden if any(text in page for page in shown)]


def test_the_policy_keeps_internal_ports_to_the_nodes_and_the_operator(kubectl: Kubectl) -> None:
    """It is read, not tried: kubebed enforces no policy."""
    cache, clients = Cache(kubectl), [{"podSelector": {"matchLabels": {"app": "shop"}}}]
    cache.apply(shards=1, networkPolicy={"clients": clients})
    cache.await_ready()
    policy = kubectl.get("networkpolicy", "demo-ringcache")["spec"]

    def selector(of: Object) -> str:
        return "--selector=" + ",".join(f"{key}={it}" for key, it in of["matchLabels"].items())

    def peers(port: int) -> list[Object]:
        rules = (it for it in policy["ingress"] if {"port": port, "protocol": "TCP"} in it["ports"])
        return [peer for rule in rules for peer in rule.get("from", [{}])]

    def pods(peer: Object) -> set[str]:
        spaces = {kubectl.namespace}
        if "namespaceSelector" in peer:
            spaces = kubectl.names("namespaces", selector(peer["namespaceSelector"]))
        (space,) = spaces
        return Kubectl(space).names("pods", selector(peer["podSelector"]))

    nodes = set(cache.pods())
    assert pods(policy) == nodes
    assert [pods(peer) for peer in peers(7386)] == [nodes, set(operator.pods())]
    assert [pods(peer) for peer in peers(7387)] == [nodes]
    assert [peers(port) for port in (6379, 6380, 8080, 11211, 9090)] == [clients] * 4 + [[{}]]

    cache.change(networkPolicy={"enabled": False})
    assert kubectl.names("networkpolicies") == set()


def test_the_operator_has_no_right_that_it_does_not_need() -> None:
    assert may("get secrets")
    for action in (
        "list secrets",
        "watch secrets",
        "patch secrets",
        "delete secrets",
        "list configmaps",
        "create pods",
        "create pods --subresource=exec",
        "patch nodes",
        "patch cacheclusters",
        "create leases",
    ):
        assert not may(action), action


def test_a_confined_operator_has_rights_and_clusters_only_in_its_namespaces(
    kubectl: Kubectl, other_kubectl: Kubectl
) -> None:
    inside, outside = Cache(kubectl), Cache(other_kubectl)
    with operator.upgraded(f"--set=watchNamespaces={{kube-public,{kubectl.namespace},default}}"):
        operator.leader()
        assert may("get secrets", kubectl.namespace)
        assert not may("get secrets", other_kubectl.namespace)
        assert not may("list pods", other_kubectl.namespace)

        # A namespace that is closed to it holds up no other.
        Kubectl("kube-public").run("delete", "rolebinding", "ringcache-operator-caches")
        operator.restart()
        for cache in (inside, outside):
            cache.apply(shards=1)
        inside.await_ready()
        hold("the other is left alone", lambda: "status" not in outside.get(), seconds=1)
    operator.leader()
    outside.await_ready()


def may(action: str, namespace: str = "default") -> bool:
    try:
        return (
            Kubectl(namespace).run("auth", "can-i", *action.split(), f"--as={ACCOUNT}") == "yes\n"
        )
    except KubectlError as error:
        # It says no by its exit status, and has nothing to add but warnings.
        if "error" in str(error).lower():
            raise
        return False
