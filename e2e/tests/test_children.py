"""The objects that the operator makes for a cluster."""

import re

from harness import keys, operator
from harness.cache import Cache, manifest
from harness.kubectl import Kubectl, condition
from harness.waiting import hold, wait_for

KINDS = "statefulsets,pods,services,endpointslices,secrets,configmaps,pdb,networkpolicies"
WRITTEN = {
    "cacheclusters",
    "configmaps",
    "networkpolicies",
    "poddisruptionbudgets",
    "pods",
    "secrets",
    "services",
    "statefulsets",
}


def test_deleting_the_manifest_leaves_nothing(cache: Cache) -> None:
    cache.kubectl.run("delete", "cachecluster", "demo")
    wait_for("every child to go", lambda: cache.kubectl.names(KINDS) == {"kube-root-ca.crt"})


def test_a_cluster_made_again_at_once_under_its_name_is_a_new_one(cache: Cache) -> None:
    password = cache.password()
    cache.client().set("key", "old")
    cache.kubectl.run("delete", "cachecluster", "demo")
    cache.apply()
    cache.await_ready()
    assert cache.password() != password
    assert cache.client().get("key") is None


def test_a_cluster_at_rest_causes_no_writes(cache: Cache) -> None:
    kubectl = cache.kubectl
    wait_for(
        "the namespaces of earlier tests to go",
        lambda: not kubectl.items("namespaces", "--field-selector=status.phase=Terminating"),
        seconds=120,
    )
    cache.await_even_primaries()
    before = write_requests(kubectl)
    assert before["cacheclusters"] > 0

    # Longer than the operator's resync period.
    hold("no write", lambda: write_requests(kubectl) == before, seconds=65, poll_seconds=5)


def test_a_new_operator_changes_nothing(cache: Cache) -> None:
    def versions() -> list[str]:
        found = cache.kubectl.items(f"cacheclusters,{KINDS}")
        return [item["metadata"]["resourceVersion"] for item in found]

    cache.await_even_primaries()
    before = versions()
    operator.restart()
    hold("nothing has changed", lambda: versions() == before, seconds=5)


def test_changed_and_deleted_children_are_put_back(cache: Cache) -> None:
    kubectl = cache.kubectl
    ports = kubectl.get("service", "demo")["spec"]["ports"]
    topology = kubectl.get("configmap", "demo-topology")["metadata"]["uid"]
    written = keys.items("key", 1000)
    keys.write(cache.client(), written)

    remove_port = '--patch=[{"op": "remove", "path": "/spec/ports/2"}]'
    kubectl.run("patch", "service", "demo", "--type=json", remove_port)
    kubectl.run(
        "delete", "pdb/demo-0", f"service/{cache.primaries()[0]}", "configmap/demo-topology"
    )

    wait_for("the port", lambda: kubectl.get("service", "demo")["spec"]["ports"] == ports)
    wait_for("the budget", lambda: "demo-0" in kubectl.names("pdb"))
    wait_for("the topology", lambda: "demo-topology" in kubectl.names("configmaps"))
    assert kubectl.get("configmap", "demo-topology")["metadata"]["uid"] != topology
    wait_for("the Service", lambda: cache.primaries()[0] in kubectl.names("services"))
    address = cache.address(cache.primaries()[0])
    wait_for(
        "clients to be told of it",
        lambda: address in str(kubectl.get("configmap", "demo-topology")),
    )
    cache.await_ready()
    keys.assert_held(cache.cluster_client(), written)


def test_the_manifests_labels_are_not_copied_and_restart_nothing(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    kubectl.apply(manifest(metadata={"name": "demo", "labels": {"gitops": "shop"}}))
    cache.await_ready()
    before = cache.uids()
    kubectl.run("label", "cachecluster", "demo", "gitops=store", "--overwrite")
    hold("the pods stay", lambda: (cache.uids(), cache.reason("Ready")) == (before, "Ready"), 3)
    assert kubectl.names(KINDS, "--selector=gitops") == set()


def test_anothers_object_is_left_alone_and_holds_up_no_other_cluster(kubectl: Kubectl) -> None:
    kubectl.run("create", "service", "clusterip", "demo", "--tcp=80")
    theirs = kubectl.get("service", "demo")
    blocked, other = Cache(kubectl), Cache(kubectl, "other")
    blocked.apply(shards=1)
    other.apply(shards=1)

    other.await_ready()
    blocked.await_reason("Ready", "NameTaken")
    assert "Service demo exists" in condition(blocked.get(), "Ready")["message"]
    assert kubectl.get("service", "demo") == theirs
    # Nor the children that come after it.
    assert "demo-0" in kubectl.names("statefulsets") & kubectl.names("pdb")

    kubectl.run("delete", "service", "demo")
    blocked.await_ready()


def test_a_failing_policy_holds_up_only_pods_that_nothing_else_would_guard(
    kubectl: Kubectl,
) -> None:
    for name, is_open in (("guarded", False), ("open", True)):
        head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
        spec = {"podSelector": {"matchLabels": {"app": "other"}}}
        kubectl.apply(head | {"metadata": {"name": f"{name}-ringcache"}, "spec": spec})
        cache = Cache(kubectl, name)
        cache.apply(shards=1, replicasPerShard=0, memcached={"withoutPassword": is_open})
        cache.await_reason("Ready", "NameTaken")
    assert kubectl.names("services") >= {"guarded", "open"}
    assert kubectl.names("statefulsets") == {"guarded-0"}


def test_a_lost_password_is_not_replaced_under_running_nodes(cache: Cache) -> None:
    cache.kubectl.run("delete", "secret", "demo-auth")
    cache.kubectl.run("annotate", "cachecluster", "demo", "reconcile=now")
    cache.await_reason("Ready", "SecretLost")
    assert "demo-auth" not in cache.kubectl.names("secrets")


def write_requests(kubectl: Kubectl) -> dict[str, float]:
    """By resource, as the API server counts them: a write that changes nothing is one too."""
    counts: dict[str, float] = {}
    for labels, count in re.findall(
        r"^apiserver_request_total\{(.*)\} (\S+)$", kubectl.run("get", "--raw=/metrics"), re.M
    ):
        label = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        if label["resource"] in WRITTEN and label["verb"] not in ("GET", "LIST", "WATCH"):
            counts[label["resource"]] = counts.get(label["resource"], 0) + float(count)
    return counts
