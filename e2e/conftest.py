from collections.abc import Generator, Iterator

import pytest

from harness import keys, operator
from harness.cache import Cache
from harness.kubectl import Kubectl, KubectlError, in_new_namespace


@pytest.fixture
def kubectl() -> Iterator[Kubectl]:
    yield from in_new_namespace()


@pytest.fixture
def other_kubectl() -> Iterator[Kubectl]:
    yield from in_new_namespace()


@pytest.fixture
def cache(kubectl: Kubectl) -> Cache:
    """A ready cluster with the default spec."""
    cache = Cache(kubectl)
    cache.apply()
    cache.await_ready()
    return cache


@pytest.fixture
def written(cache: Cache) -> keys.Items:
    """Keys that the cache's primaries and replicas all hold."""
    written = keys.items("key", 10_000)
    keys.write(cache.client(), written)
    cache.await_copies(len(written))
    return written


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Short tests come last, so that the clusters finish together."""
    short = ("test_install", "test_sidecar_chart", "test_spec", "test_strangers")
    items.sort(key=lambda item: item.path.stem in short)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Function,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds the cluster's state to a failure, since the cluster is gone when that is read."""
    report = yield
    kubectl = item.funcargs.get("kubectl")
    if report.failed and isinstance(kubectl, Kubectl):
        try:
            report.sections += _state(kubectl)
        except KubectlError as error:
            report.sections.append(("state unavailable", str(error)))
    return report


def _state(kubectl: Kubectl) -> list[tuple[str, str]]:
    nodes = ("--selector=ringcache.dev/cluster", "--prefix", "--tail=10", "--ignore-errors")
    return [
        ("status", kubectl.run("get", "cacheclusters", "--output=jsonpath={.items[*].status}")),
        ("pods", kubectl.run("get", "pods", "--output=wide")),
        ("operator", operator.recent_log()),
        ("nodes", kubectl.run("logs", *nodes)),
    ]
