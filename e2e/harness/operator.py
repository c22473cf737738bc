"""The operator, as `e2e/run` installed it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import chart
from harness.kubectl import Kubectl, KubectlError, Object, condition
from harness.waiting import wait_for

KUBECTL = Kubectl("ringcache-system")
RELEASE = "ringcache"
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
def upgraded(*options: str, to: Path = chart.PATH) -> Iterator[None]:
    """Takes options of `helm upgrade`, and rolls back afterwards."""
    helm("upgrade", RELEASE, str(to), "--reuse-values", "--wait", *options)
    try:
        yield
    finally:
        helm("rollback", RELEASE, "--wait")


@contextmanager
def uninstalled() -> Iterator[None]:
    values = helm("get", "values", RELEASE, "--output=yaml")
    helm("uninstall", RELEASE, "--wait")
    try:
        _await_end()
        yield
    finally:
        _await_end()
        helm("install", RELEASE, str(chart.PATH), "--values=-", "--wait", stdin=values)
        leader()


def _await_end() -> None:
    wait_for("the operators to end", lambda: not pods())
    # They lost the right to give it up, and the next would wait for it to run out.
    KUBECTL.run("delete", "lease", "ringcache-operator", "--ignore-not-found")


def helm(*arguments: str, stdin: str = "") -> str:
    return chart.helm("--namespace", KUBECTL.namespace, *arguments, stdin=stdin)


def metrics() -> str:
    """Of all the operators, end to end."""
    return "".join(KUBECTL.metrics_of(pod) for pod in pods())


def recent_log(lines: int = 60) -> str:
    every = ("--selector=app.kubernetes.io/component=operator", "--prefix", "--ignore-errors")
    return KUBECTL.run("logs", *every, f"--tail={lines}")
