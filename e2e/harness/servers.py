"""Servers on loopback, for the tests that need no Kubernetes."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.waiting import wait_for

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Node:
    name: str
    role: str
    pid: int
    redis: int
    cluster: int
    memcached: int
    http: int


class LocalCluster:
    """`cache-node local`. Its nodes are those of the last table that was read."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.nodes = self.await_table()

    def await_table(self) -> list[Node]:
        """One is printed whenever the cluster is whole again."""
        assert self.process.stdout
        lines = iter(self.process.stdout.readline, "")
        heading = next(line for line in lines if line.startswith("NAME")).lower().split()
        self.nodes = []
        while cells := next(lines).split():
            row = dict(zip(heading, cells, strict=True))
            ports = ("redis", "cluster", "memcached", "http")
            numbers = (int(row[port].rpartition(":")[2]) for port in ports)
            self.nodes.append(Node(row["name"], row["role"], int(row["pid"]), *numbers))
        return self.nodes


@contextmanager
def local_cluster(*arguments: str, password: str | None = None) -> Iterator[LocalCluster]:
    command = [os.environ["CACHE_NODE"], "local", "--free-ports", "--log-level=warn", *arguments]
    environment = os.environ | ({"RINGCACHE_PASSWORD": password} if password else {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield LocalCluster(process)
        finally:
            process.terminate()


@contextmanager
def valkey() -> Iterator[int]:
    with _serve("valkey-server", "--bind", HOST, "--save", "", "--port") as port:
        yield port


@contextmanager
def memcached() -> Iterator[int]:
    with _serve("memcached", "--user=nobody", f"--listen={HOST}", "--port") as port:
        yield port


@contextmanager
def _serve(*command: str) -> Iterator[int]:
    """The command's last word is the option for the port."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(command[0], is_listening)
            yield port
        finally:
            process.kill()
