"""The examples' application, `shop`. Its container idles, and tests run clients in its network."""

import ctypes
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
import yaml
from pymemcache.client.base import Client as Memcached  # type: ignore[import-untyped]

from harness import chart, machines, processes, writer
from harness.cache import CLIENT_TIMEOUT_SECONDS, REDIS_PORT
from harness.kubectl import Kubectl, Object

WAYS = chart.ROOT / "examples/ways"
IMAGE = "localhost/ringcache:e2e"
LOOPBACK = "127.0.0.1"
MEMCACHED_PORT = 11211


def example(way: str) -> list[Object]:
    return list(yaml.safe_load_all((WAYS / f"{way}.yaml").read_text()))


def from_chart(**settings: object) -> Object:
    """The Deployment of examples/chart, with these settings for the sidecar."""
    with TemporaryDirectory() as work:
        # Helm writes the dependency into the chart.
        for directory in ("examples/chart", "charts/ringcache-sidecar"):
            shutil.copytree(chart.ROOT / directory, Path(work, directory))
        copy, values = f"{work}/examples/chart", json.dumps({"ringcache": settings})
        chart.helm("dependency", "update", "--skip-refresh", copy)
        text = chart.helm("template", "shop", copy, "--values=-", stdin=values)
    deployment: Object = yaml.safe_load(text)
    return deployment


def apply(kubectl: Kubectl, *manifests: Object) -> None:
    """Puts in images that the machines have."""
    for manifest in manifests:
        if manifest["kind"] == "Deployment":
            pod = manifest["spec"]["template"]["spec"]
            pod["initContainers"][0]["image"] = IMAGE
            pod["containers"][0]["image"] = machines.sandbox_image()
            # That image may ignore SIGTERM.
            pod["terminationGracePeriodSeconds"] = 1
        kubectl.apply(manifest)


def pods(kubectl: Kubectl) -> list[Object]:
    found = kubectl.items("pods", "--selector=app=shop")
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def await_pods(kubectl: Kubectl) -> list[Object]:
    kubectl.run("rollout", "status", "deployment/shop", "--timeout=90s")
    return pods(kubectl)


def redis_client(pod: Object, port: int = REDIS_PORT) -> redis.Redis:
    """It has one connection, and no password. It tries nothing twice."""
    client = writer.connect(LOOPBACK, port, None, CLIENT_TIMEOUT_SECONDS)
    with _network_of(pod):
        client.ping()
    return client


def memcached_client(pod: Object) -> Memcached:
    """The same."""
    client = Memcached(
        (LOOPBACK, MEMCACHED_PORT), timeout=CLIENT_TIMEOUT_SECONDS, default_noreply=False
    )
    with _network_of(pod):
        client.version()
    return client


@contextmanager
def _network_of(pod: Object) -> Iterator[None]:
    """A socket stays in the network where it was made, so no client can reconnect afterwards."""
    theirs = processes.on_host(pod) / "ns/net"
    with open("/proc/thread-self/ns/net") as home, theirs.open() as away:
        _enter(away.fileno())
        try:
            yield
        finally:
            _enter(home.fileno())


def _enter(namespace: int) -> None:
    # Python 3.11 has no `os.setns`.
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
