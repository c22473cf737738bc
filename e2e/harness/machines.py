"""Faults of the Kubernetes cluster itself, made by its provider. Each ends with its block."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.kubectl import Kubectl, condition
from harness.waiting import wait_for

PROVIDERS = Path(__file__).parent.parent / "providers"


@contextmanager
def unplugged(machine: str) -> Iterator[None]:
    """Its processes run on, and its peers get silence."""
    with _fault("cut", "heal", machine):
        yield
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
    provider = PROVIDERS / os.environ["E2E_PROVIDER"]
    subprocess.run([provider, begin, *arguments], check=True)
    try:
        yield
    finally:
        subprocess.run([provider, end, *arguments], check=True)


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
