"""Faults of the process in a pod, made from its machine and unknown to Kubernetes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.kubectl import Object
from harness.machines import provider


def kill(pod: Object) -> None:
    _shell(pod, f"kill -KILL {_pid(pod)}")


def pause(pod: Object, seconds: float) -> None:
    pid = _pid(pod)
    _shell(pod, f"kill -STOP {pid}; sleep {seconds}; kill -CONT {pid}")


@contextmanager
def frozen(pod: Object) -> Iterator[None]:
    pid = _pid(pod)
    _shell(pod, f"kill -STOP {pid}")
    try:
        yield
    finally:
        _shell(pod, f"kill -CONT {pid}")


@contextmanager
def firewalled(pod: Object, *rules: str) -> Iterator[None]:
    """Each rule is what follows `iptables -A`, in the pod's own network."""
    program = "ip6tables" if ":" in pod["status"]["podIP"] else "iptables"
    iptables = f"nsenter --net --target {_pid(pod)} {program}"
    _shell(pod, " && ".join(f"{iptables} -A {rule}" for rule in rules))
    try:
        yield
    finally:
        _shell(pod, f"{iptables} -F")


def restarts(pod: Object) -> int:
    return sum(container["restartCount"] for container in _containers(pod))


def peak_resident_bytes(pod: Object) -> int:
    return int(_shell(pod, f"grep VmHWM /proc/{_pid(pod)}/status").split()[1]) * 1024


def on_host(pod: Object) -> Path:
    """Its directory in our own /proc. Every provider's machines are containers on this host."""
    mounts = _shell(pod, f"readlink /proc/{_pid(pod)}/ns/mnt").strip()
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda it: int(it.name)):
        with suppress(OSError):
            if str((process / "ns/mnt").readlink()) == mounts:
                return process
    raise LookupError(f"no process of {pod['metadata']['name']} is on this host")


def _containers(pod: Object) -> list[Object]:
    """A sidecar is first, as the process that tests are about."""
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"]["containerStatuses"]]


def _pid(pod: Object) -> int:
    container = _containers(pod)[0]["containerID"].removeprefix("containerd://")
    tasks = map(str.split, _shell(pod, "ctr --namespace k8s.io tasks list").splitlines())
    return next(int(pid) for task, pid, _ in tasks if task == container)


def _shell(pod: Object, script: str) -> str:
    return provider("exec", pod["spec"]["nodeName"], "sh", "-c", script)
