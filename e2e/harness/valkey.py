"""Valkey Cluster as a cache is run, to measure beside: three shards of two pods, no persistence."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import redis

from harness import machines
from harness.kubectl import Kubectl, Object
from harness.waiting import wait_for

IMAGE = "localhost/valkey:e2e"
PORT = 6379
SHARDS = range(3)
SETTINGS = {
    "cluster-enabled": "yes",
    "cluster-node-timeout": "2000",
    # By default one failed shard stops all, and a full sync waits 5 s.
    "cluster-require-full-coverage": "no",
    "repl-diskless-sync-delay": "0",
    "save": "",
    "protected-mode": "no",
    "dir": "/data",
}


@dataclass(frozen=True)
class Valkey:
    kubectl: Kubectl

    def start(self) -> None:
        program, workers = _load_image(), machines.workers()
        for shard in SHARDS:
            for copy in range(2):
                machine = workers[(shard + copy) % len(workers)]
                self.kubectl.apply(_pod(f"valkey-{shard}-{copy}", machine, program))
        self.kubectl.run("wait", "--for=condition=Ready", "pods", "--selector=app=valkey")
        nodes = self._nodes()
        first = self.pods()["valkey-0-0"]["status"]["podIP"]
        for node in nodes.values():
            wait_for("it to listen", node.ping, despite=(redis.RedisError,))
            _ask(node, f"CLUSTER MEET {first} {PORT}")
        for shard in SHARDS:
            primary, replica = nodes[f"valkey-{shard}-0"], nodes[f"valkey-{shard}-1"]
            start, end = (16384 * n // len(SHARDS) for n in (shard, shard + 1))
            _ask(primary, f"CLUSTER ADDSLOTSRANGE {start} {end - 1}")
            _replicate(replica, _ask(primary, "CLUSTER MYID"))
        self.await_recovery()

    def pods(self) -> dict[str, Object]:
        pods = self.kubectl.items("pods", "--selector=app=valkey")
        return {pod["metadata"]["name"]: pod for pod in pods}

    def await_recovery(self) -> None:
        """Puts the primaries back too: with two on one machine, its loss leaves no majority."""
        nodes = self._nodes()

        def is_whole() -> bool:
            views = [_ask(node, "CLUSTER NODES") for node in nodes.values()]
            links = [node.info("replication").get("master_link_status") for node in nodes.values()]
            return links.count("up") == len(SHARDS) and all(
                view.count("slave") == len(SHARDS) and "fail" not in view for view in views
            )

        def is_primary(node: redis.Redis) -> bool:
            return bool(node.info("replication")["role"] == "master")

        homes = [nodes[f"valkey-{shard}-0"] for shard in SHARDS]
        wait_for("Valkey to recover", is_whole, despite=(redis.RedisError,))
        for home in filter(lambda home: not is_primary(home), homes):
            _ask(home, "CLUSTER FAILOVER")
        wait_for("Valkey to switch back", lambda: all(map(is_primary, homes)) and is_whole())

    def _nodes(self) -> dict[str, redis.Redis]:
        return {
            name: redis.Redis(pod["status"]["podIP"], PORT, socket_timeout=1, decode_responses=True)
            for name, pod in self.pods().items()
        }


def _replicate(replica: redis.Redis, primary_id: str) -> None:
    command = f"CLUSTER REPLICATE {primary_id}"
    wait_for("them to meet", lambda: _ask(replica, command), despite=(redis.RedisError,))


def _ask(node: redis.Redis, command: str) -> Any:
    return node.execute_command(*command.split())


def _load_image() -> str:
    """Of the installed server and its libraries. Gives the server's path."""
    program = str(Path(shutil.which("valkey-server") or "valkey-server").resolve())
    linked = subprocess.run(["ldd", program], check=True, stdout=subprocess.PIPE, text=True).stdout
    with TemporaryDirectory() as work:
        root, archive = Path(work, "root"), Path(work, "image.tar")
        for path in (program, *re.findall(r"(/\S+) \(0x", linked)):
            copy = root / path.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        (root / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
        machines.provider("build", IMAGE, archive, root)
        machines.provider("load", archive)
    return program


def _pod(name: str, machine: str, program: str) -> Object:
    container = {
        "name": "valkey",
        "image": IMAGE,
        "command": [program, *(word for k, v in SETTINGS.items() for word in (f"--{k}", v))],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": "valkey"}},
        "spec": {
            "nodeName": machine,
            "containers": [container],
            "volumes": [{"name": "data", "emptyDir": {}}],
        },
    }
