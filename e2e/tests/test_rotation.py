"""Passwords and certificates change under checked traffic, and nothing restarts."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest
import redis

from harness import certificates, metrics, operator, processes
from harness.cache import CLUSTER_PORT, OWN_PASSWORD, REDIS_PORT, Cache, mounting
from harness.certificates import ADMIN_PORT, PEER_PORT, Issuer
from harness.kubectl import Kubectl, KubectlError, Object, condition
from harness.traffic import newcomers, traffic
from harness.waiting import hold, wait_for

# A kubelet that misses a nudge refreshes a volume in this time.
REFRESH_SECONDS = 100


@contextmanager
def no_restart(cache: Cache) -> Iterator[None]:
    before = cache.uids()
    yield
    assert cache.uids() == before
    assert not any(processes.restarts(pod) for pod in cache.pods().values())


def change_secret(cache: Cache, name: str, patch: Object) -> None:
    cache.kubectl.run("patch", "secret", name, "--type=merge", "--patch", json.dumps(patch))
    cache.kubectl.run("annotate", "pods", "--all", "--overwrite", f"refreshed={uuid4()}")


def reconcile(cache: Cache) -> None:
    """The operator does not watch Secrets."""
    cache.kubectl.run("annotate", "--overwrite", "cachecluster", cache.name, f"at={uuid4()}")


def message_of(cache: Cache) -> str:
    return str(condition(cache.get(), "Ready")["message"])


@pytest.mark.parametrize(("secret", "key"), [("demo-auth", "password"), ("mine", "redis")])
def test_the_password_rotates(kubectl: Kubectl, secret: str, key: str) -> None:
    cache, other = Cache(kubectl, password_at=(secret, key)), f"other-{key}"
    if secret == "mine":
        kubectl.run("create", "secret", "generic", secret, f"--from-literal={key}=first")
        cache.apply(shards=1, passwordSecret={"name": secret, "key": key})
    else:
        cache.apply(shards=2)
    cache.await_ready()
    old, new = cache.password(), "second"

    def await_passwords(count: int) -> None:
        def is_taken() -> bool:
            return all(metrics.value(pod, "passwords") == count for pod in cache.pods().values())

        wait_for(f"{count} passwords on every node", is_taken, REFRESH_SECONDS)

    def reloads() -> list[int]:
        return [kubectl.run("logs", pod).count("using new credentials") for pod in cache.pods()]

    with no_restart(cache), traffic(cache):
        with newcomers(cache, old):
            change_secret(cache, secret, {"stringData": {other: f"{new}\n"}})
            await_passwords(2)
        with newcomers(cache, old), newcomers(cache, new):
            change_secret(cache, secret, {"stringData": {key: new, other: old}})
            wait_for("the swap", lambda: set(reloads()) == {2}, REFRESH_SECONDS)
        with newcomers(cache, new):
            change_secret(cache, secret, {"data": {other: None}})
            await_passwords(1)
    for ip in cache.ips():
        with pytest.raises(redis.AuthenticationError):
            cache.connect_once(ip, old).ping()


def test_tls_is_awaited_served_by_name_and_rotates(
    kubectl: Kubectl, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    issuer, domain = Issuer.create(tmp_path), f"{kubectl.namespace}.svc"
    cache = Cache(kubectl, ca_file=issuer.certificate)
    first, second = (issuer.issue(f"*.{domain}") for _ in range(2))
    cache.apply(shards=2, tls={"secretName": "mine"}, podTemplate=mounting("mine"))
    cache.await_reason("Ready", "NoCertificate")
    assert "Secret mine does not exist" in message_of(cache)
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}}
    head |= {"type": "kubernetes.io/tls"}
    kubectl.apply(head | {"stringData": first | {"tls.key": second["tls.key"]}})
    reconcile(cache)
    wait_for("the cause", lambda: "tls.key is not the key of" in message_of(cache))
    assert not kubectl.names("statefulsets")
    kubectl.apply(head | {"stringData": first})
    reconcile(cache)
    cache.await_ready()

    # Not every provider gives the tests the cluster's DNS. `hot-keys` uses the real one.
    resolve = socket.getaddrinfo
    ips = {f"{name}.{domain}": cache.address(name) for name in kubectl.names("services")}
    monkeypatch.setattr(socket, "getaddrinfo", lambda it, *more: resolve(ips.get(it, it), *more))
    told = {node.host for node in cache.cluster_client().get_nodes()}
    assert told == {f"{pod}.{domain}" for pod in cache.pods()}
    seed = f"{min(told)}:{CLUSTER_PORT}"
    assert "ACCESS" in cache.hot_keys(seed, OWN_PASSWORD, "--ca-file=/mine/ca.crt")
    with pytest.raises(redis.RedisError):
        Cache(kubectl).connect_once(cache.address(), cache.password()).ping()

    def served() -> set[str]:
        ports = (REDIS_PORT, CLUSTER_PORT, 8080, 11211)
        return {certificates.served(ip, port) for ip in cache.ips() for port in ports}

    assert served() == {first["tls.crt"]}
    with no_restart(cache), traffic(cache), newcomers(cache, cache.password()):
        change_secret(cache, "mine", {"stringData": second})
        wait_for("the new certificate", lambda: served() == {second["tls.crt"]}, REFRESH_SECONDS)
    with pytest.raises(KubectlError, match="tls cannot be turned on or off"):
        cache.patch(tls=None)


def ask_for_renewal(cache: Cache, request: str) -> None:
    annotation = f"ringcache.dev/renew-authority={request}"
    cache.kubectl.run("annotate", "--overwrite", "cachecluster", cache.name, annotation)


def authority_of(cache: Cache) -> Object:
    return dict(cache.get()["status"]["authority"])


def await_renewal(cache: Cache, request: str) -> None:
    wait_for("the renewal", lambda: authority_of(cache).get("request") == request, REFRESH_SECONDS)


def assert_only_the_present_authority_is_trusted(cache: Cache, old: Path) -> None:
    new = cache.save_identity(old.with_name("new.pem"))
    for ip in cache.ips():
        assert certificates.admin_status(ip, new) == 200
        assert all(certificates.is_refused(ip, port, old) for port in (ADMIN_PORT, PEER_PORT))


def test_the_authority_is_renewed_and_an_absent_operator_catches_up(
    cache: Cache, tmp_path: Path
) -> None:
    old = cache.save_identity(tmp_path / "old.pem")
    leader = operator.leader()["metadata"]["name"]
    (follower,) = (pod for name, pod in operator.pods().items() if name != leader)
    with traffic(cache):
        with no_restart(cache), newcomers(cache, cache.password()), processes.frozen(follower):
            ask_for_renewal(cache, "now")
            await_renewal(cache, "now")
        assert_only_the_present_authority_is_trusted(cache, old)
        assert len(cache.events("AuthorityRenewed")) == 1

        # Links that were open prove nothing, and a new pod needs new ones with everybody.
        cache.kubectl.run("delete", "pod", cache.primaries()[0])
        cache.await_recovery()
    labels = f'{{cache="demo",cache_namespace="{cache.kubectl.namespace}"}}'
    whole = [f"ringcache_operator_{it}{labels} 0\n" for it in ("shards_down", "replicas_missing")]
    wait_for(
        "each operator to reach every node",
        lambda: all(operator.metrics().count(line) == operator.REPLICAS for line in whole),
        seconds=10,
    )


def test_a_renewal_waits_for_a_needed_node_and_outlives_pods_and_operators(
    kubectl: Kubectl, tmp_path: Path
) -> None:
    cache = Cache(kubectl)
    # So long that the frozen primary is not deposed.
    cache.apply(shards=1, failover={"timeout": "30s"})
    cache.await_ready()
    old, primary = cache.save_identity(tmp_path / "old.pem"), cache.primaries()[0]

    def is_held() -> bool:
        found = authority_of(cache)
        return (found["renewal"], found["awaited"]) == ("TrustingNew", [primary])

    with processes.frozen(cache.pods()[primary]):
        ask_for_renewal(cache, "now")
        wait_for("the replica to take the first step", is_held)
        hold("the renewal waits", is_held, seconds=2)
        # This keeps it in the middle.
        cache.patch(paused=True)
        cache.await_reason("Progressing", "Paused")
    (replica,) = cache.pods().keys() - {primary}
    kubectl.run("delete", "pod", replica)
    cache.await_recovery()
    operator.restart()
    assert authority_of(cache)["renewal"] == "TrustingNew"
    with no_restart(cache):
        cache.patch(paused=False)
        await_renewal(cache, "now")
    assert_only_the_present_authority_is_trusted(cache, old)
    assert not cache.failovers()


def test_a_node_that_misses_a_whole_renewal_comes_back(kubectl: Kubectl, tmp_path: Path) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1)
    cache.await_ready()
    old, primary = cache.save_identity(tmp_path / "old.pem"), cache.primaries()[0]
    with no_restart(cache):
        with processes.frozen(cache.pods()[primary]):
            cache.await_promotion(0, primary)
            ask_for_renewal(cache, "now")
            await_renewal(cache, "now")
        cache.await_recovery()
    assert_only_the_present_authority_is_trusted(cache, old)


def test_a_lost_authority_is_replaced_and_an_old_one_can_be_restored(
    kubectl: Kubectl, tmp_path: Path
) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1)
    cache.await_ready()
    old, primary = cache.save_identity(tmp_path / "old.pem"), cache.primaries()[0]
    copies = {name: kubectl.get("secret", name) for name in ("demo-ca", "demo-identity")}

    def restore(name: str) -> None:
        copy = copies[name]
        del copy["metadata"]["uid"], copy["metadata"]["resourceVersion"]
        kubectl.run("create", "--filename=-", stdin=json.dumps(copy))
        reconcile(cache)

    def await_unwatched(value: int) -> None:
        labels = f'{{cache="demo",cache_namespace="{kubectl.namespace}"}}'
        line = f"ringcache_operator_cluster_unwatched{labels} {value}\n"
        wait_for(line, lambda: operator.metrics().count(line) == operator.REPLICAS)

    # Or an operator could make either again from the other.
    with operator.stopped():
        kubectl.run("delete", "secret", *copies)
    cache.await_reason("Ready", "SecretLost")
    assert "restore either" in message_of(cache)
    await_unwatched(1)

    with no_restart(cache), traffic(cache):
        restore("demo-identity")
        wait_for("a new authority", lambda: cache.events("AuthorityRenewed"), REFRESH_SECONDS)
    await_unwatched(0)
    assert_only_the_present_authority_is_trusted(cache, old)
    assert len(cache.events("AuthorityLost")) == 1

    # Paused, so that this failover comes with no authority at all.
    cache.patch(paused=True)
    cache.await_reason("Progressing", "Paused")
    kubectl.run("delete", "secret", "demo-ca")
    operator.restart()
    with processes.frozen(cache.pods()[primary]):
        cache.await_promotion(0, primary)
    cache.await_recovery()

    def marks() -> set[str]:
        pods = cache.pods().values()
        return {pod["metadata"]["annotations"]["ringcache.dev/identity"] for pod in pods}

    replaced, before = cache.save_identity(tmp_path / "replaced.pem"), marks()
    restore("demo-ca")
    cache.patch(paused=False)
    wait_for("the pods to be told", lambda: marks().isdisjoint(before), seconds=10)
    wait_for(
        "the nodes to take it",
        lambda: all(certificates.admin_status(ip, old) == 200 for ip in cache.ips()),
        REFRESH_SECONDS,
        despite=(OSError,),
    )
    assert_only_the_present_authority_is_trusted(cache, replaced)
    cache.await_recovery()
