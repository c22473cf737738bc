"""The three ways to run a cluster, as in examples/ways."""

import re
import shlex
from collections.abc import Iterator

import pytest
import redis

from harness import application, chart, keys, metrics, processes
from harness.cache import Cache
from harness.kubectl import Kubectl, Object, in_new_namespace
from harness.waiting import wait_for

ZONE_LABEL = "topology.kubernetes.io/zone"
WRITTEN = keys.items("key", 3000)


@pytest.fixture(scope="module")
def sharded() -> Iterator[Cache]:
    for kubectl in in_new_namespace():
        application.apply(kubectl, *application.example("sharded"))
        Cache(kubectl).await_ready()
        yield Cache(kubectl)


def test_no_example_is_left_out() -> None:
    ways = {path.stem for path in application.WAYS.iterdir()}
    assert ways == {"own-cache", "full-copies", "sharded"}


def test_every_pod_has_a_cache_of_its_own(kubectl: Kubectl) -> None:
    application.apply(kubectl, *application.example("own-cache"))
    one, other = application.await_pods(kubectl)
    client = application.redis_client(one)
    keys.write(client, {f"filler:{n}": "." * 10_000 for n in range(10_000)})
    client.set("key", "value")

    assert application.memcached_client(one).get("key") == b"value"
    assert application.redis_client(other).dbsize() == 0
    assert metrics.value(one, "evicted_keys_total") > 0
    # It has no password, so only its own pod may reach it.
    with pytest.raises(redis.ConnectionError, match="refused"):
        redis.Connection(one["status"]["podIP"]).connect()


def test_every_node_answers_from_a_full_copy(kubectl: Kubectl) -> None:
    application.apply(kubectl, *application.example("full-copies"))
    cache = Cache(kubectl, "copies")
    cache.await_ready()
    keys.write(cache.client(), WRITTEN)
    cache.await_copies(2 * len(WRITTEN))

    assert len(cache.routed()) == 3
    for pod in cache.routed():
        await_reads_answered_by(pod, cache, cache.client_of(pod))


def test_sidecars_share_the_keys_of_all_shards(sharded: Cache) -> None:
    one, other = application.await_pods(sharded.kubectl)
    keys.write(application.redis_client(one), WRITTEN)

    keys.assert_held(application.redis_client(other), WRITTEN)
    expected = {key: value.encode() for key, value in WRITTEN.items()}
    assert application.memcached_client(other).get_many(list(WRITTEN)) == expected
    held = [metrics.value(sharded.pods()[primary], "keys") for primary in sharded.primaries()]
    assert min(held) > len(WRITTEN) / 4
    assert processes.restarts(one) == processes.restarts(other) == 0


def test_the_documented_command_finds_a_hot_key(sharded: Cache) -> None:
    manual = (chart.ROOT / "docs/hot-keys.md").read_text()
    (command,) = re.findall(r"^kubectl (exec .* hot-keys .*)$", manual, re.MULTILINE)
    client = application.redis_client(application.await_pods(sharded.kubectl)[0])
    key = sharded.key_of(2)
    client.set(key, "value")

    def is_first() -> bool:
        for _ in range(2000):
            client.get(key)
        rows = [row.split() for row in sharded.kubectl.run(*shlex.split(command)).splitlines()]
        return [[row[0], *row[2:]] for row in rows[1:2]] == [["read", "2", "0", key]]

    wait_for("the hot key to come first", is_first, seconds=15)


def test_nearest_keeps_a_sidecars_reads_in_its_zone(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, replicasPerShard=2, reads="Nearest")
    cache.await_ready()
    cache.await_reason("Spread", "Spread")
    keys.write(cache.client(), WRITTEN)
    cache.await_copies(2 * len(WRITTEN))
    placed = cache.machines()
    beside, elsewhere = placed.keys() - set(cache.primaries())

    def client_with(labels: Object) -> redis.Redis:
        deployment = application.from_chart()
        deployment["spec"]["template"]["metadata"]["labels"] |= labels
        deployment["spec"]["template"]["spec"]["nodeName"] = placed[beside]
        application.apply(kubectl, deployment)
        (pod,) = application.await_pods(kubectl)
        return application.redis_client(pod)

    await_reads_answered_by(beside, cache, client_with({}))
    # With `nodeName` there is no binding, at which Kubernetes would set this label itself.
    zone = kubectl.get("node", placed[elsewhere])["metadata"]["labels"][ZONE_LABEL]
    await_reads_answered_by(elsewhere, cache, client_with({ZONE_LABEL: zone}))


def await_reads_answered_by(pod: str, cache: Cache, client: redis.Redis) -> None:
    """A replica leaves reads to its primary whenever that has been silent for a moment."""
    pods = cache.pods()

    def hits() -> dict[str, float]:
        return {name: metrics.value(it, "hits_total") for name, it in pods.items()}

    def answers_all() -> bool:
        expected = hits()
        expected[pod] += len(WRITTEN)
        keys.assert_held(client, WRITTEN)
        return hits() == expected

    wait_for(f"{pod} to answer every read", answers_all, seconds=5)
