"""The machines of the Kubernetes cluster, through its provider. A fault ends with its block."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.kubectl import Kubectl, condition
from harness.waiting import wait_for

PROVIDERS = Path(__file__).parent.parent / "providers"


def provider(*arguments: str | Path) -> str:
    command = [PROVIDERS / os.environ["E2E_PROVIDER"], *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def workers() -> list[str]:
    return sorted(Kubectl().names("nodes", "--selector=!node-role.kubernetes.io/control-plane"))


def sandbox_image() -> str:
    """A test may name no image that a machine would have to pull."""
    images = provider("exec", workers()[0], "ctr", "--namespace=k8s.io", "images", "list", "-q")
    return next(image for image in images.split() if "/pause:" in image)


@contextmanager
def cordoned(*machines: str) -> Iterator[None]:
    Kubectl().run("cordon", *machines)
    try:
        yield
    finally:
        Kubectl().run("uncordon", *machines)


@contextmanager
def unplugged(machine: str, await_return: bool = True) -> Iterator[None]:
    """Its processes run on, and its peers get silence."""
    with _fault("cut", "heal", machine):
        yield
    if await_return:
        _await_heartbeat(machine)


@contextmanager
def stopped(machine: str) -> Iterator[None]:
    """Its processes end without warning, and its peers get silence."""
    with _fault("stop", "start", machine):
        yield
    _await_heartbeat(machine)


@contextmanager
def api_server_paused() -> Iterator[None]:
    with _fault("pause", "resume"):
        yield


@contextmanager
def _fault(begin: str, end: str, *arguments: str) -> Iterator[None]:
    provider(begin, *arguments)
    try:
        yield
    finally:
        provider(end, *arguments)


def _await_heartbeat(machine: str) -> None:
    """After a short fault a machine shows `Ready` whether it is back or not."""
    kubectl = Kubectl("kube-node-lease")
    last = kubectl.get("lease", machine)["spec"]["renewTime"]
    wait_for(
        f"{machine} to be back",
        lambda: (
            kubectl.get("lease", machine)["spec"]["renewTime"] != last
            and condition(kubectl.get("node", machine), "Ready")["status"] == "True"
        ),
        seconds=120,
    )
