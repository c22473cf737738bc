"""Pods that are replaced, drained or deleted, under traffic."""

import pytest

from harness import keys, machines, operator, processes
from harness.cache import Cache
from harness.kubectl import Kubectl, Object, condition
from harness.traffic import traffic
from harness.waiting import hold, wait_for

NEXT_IMAGE = "localhost/ringcache:next"


def test_clients_notice_nothing_of_an_operator_upgrade_or_of_more_memory(cache: Cache) -> None:
    before = cache.uids()
    with traffic(cache):
        cache.change(memory="300Mi")
        assert not set(cache.uids().values()) & set(before.values())
        with operator.upgraded("--set=image.tag=next"):
            wait_for("every pod to be new", lambda: images_with_one_down_at_most(cache), 120)
            cache.await_ready()
            cache.patch(image=NEXT_IMAGE)
    assert len(cache.events("SwitchedOver")) >= 6


def test_clients_notice_nothing_of_a_drain_of_each_machine(cache: Cache) -> None:
    with traffic(cache):
        for machine in machines.workers():
            with machines.cordoned(machine):
                cache.kubectl.run("drain", machine, "--delete-emptydir-data", "--timeout=150s")
                assert machine not in cache.machines().values()
        cache.await_recovery()
        cache.await_even_primaries()
    operator.leader()


@pytest.mark.parametrize("shards", [2, 1])
def test_without_replicas_a_rollout_and_a_deletion_lose_no_key(
    kubectl: Kubectl, shards: int
) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=shards, replicasPerShard=0)
    cache.await_ready()
    with traffic(cache):
        cache.change(image=NEXT_IMAGE)
        kubectl.run("delete", "pod", "demo-0-0")
        wait_for("its successor", lambda: "demo-0-0" in cache.routed())
        cache.await_ready()
    assert [image(pod) for pod in cache.pods().values()] == [NEXT_IMAGE] * shards
    assert set(cache.shares()) == {16384 // shards}


def test_a_rollout_waits_for_a_slow_sync(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1)
    cache.await_ready()
    written, (primary,) = keys.items("key", 1000), cache.primaries()
    keys.write(cache.client(), written)
    before = cache.uids()

    with processes.firewalled(cache.pods()[primary], "INPUT -p tcp --dport 7387 --syn -j DROP"):
        cache.patch(image=NEXT_IMAGE)
        cache.await_reason("Ready", "Syncing")
        hold("the primary stays", lambda: cache.uids()[primary] == before[primary], seconds=6)
        assert [cache.reason(it) for it in ("Progressing", "Degraded")] == [
            "RollingOut",
            "ReplicaMissing",
        ]
        assert kubectl.get("pdb", "demo-0")["status"]["disruptionsAllowed"] == 0
    cache.await_ready()
    assert cache.uids()[primary] != before[primary]
    keys.assert_held(cache.client(), written)


def test_an_image_that_never_starts_takes_one_replica_and_a_revert_mends_it(cache: Cache) -> None:
    before = cache.uids()

    def replaced() -> list[str]:
        return [pod for pod, uid in cache.uids().items() if uid != before[pod]]

    with traffic(cache):
        # It is on every machine, and has no /cache-node.
        cache.patch(image=machines.sandbox_image())
        (pod,) = wait_for("a new pod", replaced)
        hold("no other goes", lambda: replaced() == [pod], seconds=6)
        assert pod not in cache.primaries()
        cache.change(image=None)
    assert replaced() == [pod]


def test_a_primary_that_is_held_in_terminating_gets_no_role_back(cache: Cache) -> None:
    primary = cache.primaries()[0]

    def set_finalizers(value: str) -> None:
        patch = f'--patch={{"metadata": {{"finalizers": {value}}}}}'
        cache.kubectl.run("patch", "pod", primary, "--type=merge", patch)

    def has_role() -> bool:
        shard = cache.topology()["shards"][0]
        return primary in (member["name"] for member in [shard["primary"], *shard["replicas"]])

    with traffic(cache):
        set_finalizers('["ringcache.dev/test"]')
        try:
            cache.kubectl.run("delete", "pod", primary, "--wait=false")
            wait_for("it to hand over", lambda: not has_role())
            hold("it has no role", lambda: not has_role(), seconds=6)
            assert primary not in cache.routed()
        finally:
            set_finalizers("null")
        cache.await_recovery()


def test_a_cut_in_memory_waits_until_it_may_evict(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, memory="128Mi")
    cache.await_ready()
    written, before = {f"key:{n}": "." * 8000 for n in range(5000)}, cache.uids()
    keys.write(cache.client(), written)

    cache.patch(memory="40Mi")
    cache.await_reason("Progressing", "WouldEvict")
    message = condition(cache.get(), "Progressing")["message"]
    assert "have room for 24 MiB; set spec.resize.allowEviction" in message
    assert (cache.uids(), cache.reason("Ready")) == (before, "Ready")

    cache.change(resize={"allowEviction": True})
    containers = (pod["spec"]["containers"][0] for pod in cache.pods().values())
    assert {container["resources"]["limits"]["memory"] for container in containers} == {"40Mi"}
    assert 2000 < cache.client().dbsize() < len(written)


def test_a_size_that_cannot_be_scheduled_is_reverted_on_a_full_cache(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, memory="40Mi")
    cache.await_ready()
    keys.write(cache.client(), {f"key:{n}": "." * 8000 for n in range(5000)})
    cache.patch(memory="640Gi")
    wait_for("a pod to find no place", lambda: "not scheduled" in str(cache.get()["status"]))
    cache.change(memory="40Mi")
    assert cache.client().dbsize() > 2000


def images_with_one_down_at_most(cache: Cache) -> bool:
    """Says whether all pods have the next image, and fails if a shard has none that is ready."""
    pods = cache.pods()
    ready = (name for name, pod in pods.items() if condition(pod, "Ready").get("status") == "True")
    assert {name.rpartition("-")[0] for name in ready} == {"demo-0", "demo-1", "demo-2"}
    return [image(pod) for pod in pods.values()] == [NEXT_IMAGE] * 6


def image(pod: Object) -> str:
    return str(pod["spec"]["containers"][0]["image"])
