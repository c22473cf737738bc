"""Which manifests are taken."""

import re
import shutil
from pathlib import Path

import pytest

from harness import chart, keys, operator
from harness.cache import Cache, manifest
from harness.kubectl import Kubectl, KubectlError, Object
from harness.waiting import wait_for

DRY_RUN = "--dry-run=server"
DEFAULTS = {
    "shards": 3,
    "replicasPerShard": 1,
    "memory": "256Mi",
    "evictionPolicy": "LRU",
    "reads": "Primary",
    "failover": {"timeout": "1s"},
    "partitioning": {"strategy": "ConsistentHash", "boundaries": []},
    "resize": {"allowEviction": False, "mibPerSecond": 32},
    "memcached": {"withoutPassword": False},
    "service": {"type": "ClusterIP"},
    "networkPolicy": {"enabled": True},
    "paused": False,
}


def ranged(*boundaries: str) -> Object:
    return manifest(spec={"partitioning": {"strategy": "Range", "boundaries": boundaries}})


def admitting(*clients: Object) -> Object:
    return manifest(spec={"networkPolicy": {"clients": clients}})


def expression(operator: str, *values: str, key: str = "app") -> Object:
    wanted = {"key": key, "operator": operator, "values": values}
    return {"namespaceSelector": {"matchExpressions": [wanted]}}


def test_a_missing_spec_gets_the_defaults(kubectl: Kubectl) -> None:
    assert kubectl.apply(manifest(), DRY_RUN)["spec"] == DEFAULTS
    assert kubectl.apply(manifest(spec=None), DRY_RUN)["spec"] == DEFAULTS


def test_memory_is_taken_as_people_write_it(kubectl: Kubectl) -> None:
    for memory in ("32Mi", "1Gi", "1G", "1.5Gi", "268435456", 268435456, 8 * 2**30):
        assert kubectl.apply(manifest(spec={"memory": memory}), DRY_RUN)["spec"]["memory"] == memory


def test_cpu_is_taken_as_people_write_it(kubectl: Kubectl) -> None:
    for cpu in (2, "2", "0.5", "500m"):
        assert kubectl.apply(manifest(spec={"cpu": cpu}), DRY_RUN)["spec"]["cpu"] == cpu


def test_clients_are_taken_only_as_a_network_policy_would_take_them(kubectl: Kubectl) -> None:
    good = admitting(
        {"podSelector": {}},
        {"podSelector": {"matchLabels": {"example.com/App_1": ""}}, "namespaceSelector": {}},
        {"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}},
        {"ipBlock": {"cidr": "fd00::/8"}},
        expression("In", "shop"),
        expression("Exists"),
    )
    kubectl.apply(good, DRY_RUN)
    for bad, message in (
        (admitting(), "an empty list would admit anyone"),
        (admitting({}), "needs a podSelector"),
        (admitting({"ipBlock": {"cidr": "10.0.0.0/8"}, "podSelector": {}}), "an item of its own"),
        (admitting({"ipBlock": {"cidr": "10.0.0.1"}}), "written like 10.0.0.0/8"),
        (admitting({"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/8"]}}), "smaller"),
        (admitting({"ipBlock": {"cidr": "10.0.0.0/16", "except": ["10.1.0.0/24"]}}), "within"),
        (admitting({"podSelector": {"matchLabels": {"a b": "c"}}}), "written like app"),
        (admitting({"podSelector": {"matchLabels": {"a": "b c"}}}), "should match"),
        (admitting(expression("Exists", key="a b")), "should match"),
        (admitting(expression("Equals", "shop")), 'supported values: "In"'),
        (admitting(expression("In")), "need values"),
        (admitting(expression("Exists", "shop")), "take none"),
    ):
        with pytest.raises(KubectlError, match=message):
            kubectl.apply(bad, DRY_RUN)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (manifest(spec={"memory": "31Mi"}), "from 32Mi"),
        (manifest(spec={"memory": 256}), "from 32Mi"),
        (manifest(spec={"memory": "256m"}), "written like 256Mi"),
        (manifest(spec={"memory": "1GB"}), "written like 256Mi"),
        (manifest(spec={"cpu": "1Gi"}), "written like 500m"),
        (manifest(spec={"reads": "Replica"}), '"Primary", "Spread", "Nearest"'),
        (manifest(spec={"cpu": 0.5}), "a fraction in quotes, like '0.5'"),
        (manifest(spec={"cpu": 500}), "from 10m to 256"),
        (manifest(spec={"service": {"type": "ExternalName"}}), "supported values"),
        (manifest(spec={"passwordSecret": {"key": "a"}}), "name: Required"),
        (manifest(spec={"tls": {}}), "secretName: Required"),
        (manifest(spec={"podTemplate": {"tolerations": []}}), "unknown field"),
        (manifest(spec={"shards": 0}), "greater than or equal to 1"),
        (manifest(spec={"shards": 129}), "less than or equal to 128"),
        (manifest(spec={"replicasPerShard": -1}), "greater than or equal to 0"),
        (manifest(spec={"evictionPolicy": "LFU"}), 'supported values: "LRU", "S3FIFO"'),
        (manifest(spec={"failover": {"timeout": "2"}}), "written like 800ms"),
        (manifest(spec={"failover": {"timeout": "100ms"}}), "from 500ms to 30s"),
        (manifest(spec={"partitioning": {"boundaries": ["G"]}}), "only for the strategy Range"),
        (ranged("M"), "one more than the number of boundaries"),
        (ranged("M", "G"), "must ascend"),
        (ranged("M", "M"), "must ascend"),
        (ranged("G", "Mary"), "Too long"),
        (manifest(spec={"replicas": 2}), "unknown field"),
        (manifest("a" * 49), "at most 48 characters"),
        (manifest("my.cache"), "have no dots"),
        (manifest("1cache"), "start with a letter"),
    ],
)
def test_a_bad_manifest_is_refused(bad: Object, message: str) -> None:
    with pytest.raises(KubectlError, match=message):
        Kubectl().apply(bad, "--dry-run=server")


def test_the_longest_name_works_with_the_least_memory_and_no_replica(kubectl: Kubectl) -> None:
    cache = Cache(kubectl, "a" * 48)
    cache.apply(shards=1, replicasPerShard=0, memory="32Mi")
    cache.await_ready()
    written = keys.items("key", 1000)
    keys.write(cache.client(), written)
    keys.assert_held(cache.cluster_client(), written)


def test_a_manifest_that_does_not_decode_holds_up_no_other(
    kubectl: Kubectl, tmp_path: Path
) -> None:
    """As after a downgrade of the operator, the definition allows more than the operator knows.

    That the definition changes at all shows that the chart upgrades it.
    """
    later = Path(shutil.copytree(chart.PATH, tmp_path / "chart"))
    definition = later / "files/cachecluster.yaml"
    definition.write_text(re.sub(r"( *- )LRU\n", r"\g<0>\1Future\n", definition.read_text()))

    with operator.upgraded(to=later):
        odd = manifest("odd", spec={"evictionPolicy": "Future"})
        wait_for("the definition to change", lambda: kubectl.apply(odd), despite=(KubectlError,))
        Cache(kubectl, "odd").await_reason("Ready", "InvalidSpec")
        cache = Cache(kubectl)
        cache.apply(shards=1)
        cache.await_ready()
