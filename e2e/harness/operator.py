"""The operator, as `e2e/run` installed it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.kubectl import Kubectl, KubectlError, Object, condition
from harness.waiting import wait_for

KUBECTL = Kubectl("ringcache-system")
DEPLOYMENT = "deployment/ringcache-operator"
REPLICAS = 2


def pods() -> dict[str, Object]:
    return {pod["metadata"]["name"]: pod for pod in KUBECTL.items("pods")}


def leader() -> Object:
    """Its pod, once every operator is ready."""

    def find() -> Object | None:
        holder = KUBECTL.get("lease", "ringcache-operator")["spec"].get("holderIdentity")
        found = pods()
        ready = [condition(pod, "Ready").get("status") == "True" for pod in found.values()]
        return found.get(holder) if ready == [True] * REPLICAS else None

    return wait_for("a leader", find, despite=(KubectlError,))


def restart() -> None:
    KUBECTL.run("delete", "pods", "--all")
    leader()


@contextmanager
def stopped() -> Iterator[None]:
    KUBECTL.run("scale", DEPLOYMENT, "--replicas=0")
    try:
        wait_for("the operators to end", lambda: not pods())
        yield
    finally:
        KUBECTL.run("scale", DEPLOYMENT, f"--replicas={REPLICAS}")
        leader()


@contextmanager
def upgraded() -> Iterator[None]:
    """To the same programs under another tag. The way back replaces pods too."""
    chart = Path(__file__).parents[2] / "charts/ringcache"
    helm = ["helm", "--namespace", KUBECTL.namespace]
    upgrade = ["upgrade", "ringcache", str(chart), "--reuse-values", "--set=image.tag=next"]
    subprocess.run([*helm, *upgrade, "--wait"], check=True, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        subprocess.run([*helm, "rollback", "ringcache", "--wait"], check=True)


def metrics() -> str:
    """Of all the operators, end to end."""
    paths = (f"/api/v1/namespaces/{KUBECTL.namespace}/pods/{pod}:9090/proxy" for pod in pods())
    return "".join(KUBECTL.run("get", f"--raw={path}/metrics") for path in paths)


def recent_log(lines: int = 60) -> str:
    every = ("--selector=app.kubernetes.io/component=operator", "--prefix", "--ignore-errors")
    return KUBECTL.run("logs", *every, f"--tail={lines}")
