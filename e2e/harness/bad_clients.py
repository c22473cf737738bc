"""Clients that ask too much of a node with 128Mi. Each asserts how the node puts a stop to it."""

import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest
import redis

from harness import writer
from harness.cache import CLIENT_TIMEOUT_SECONDS, REDIS_PORT
from harness.waiting import wait_for

MIB = 1 << 20
LARGEST_VALUE = 8 * MIB


@dataclass(frozen=True)
class Target:
    host: str
    password: str

    def client(self) -> redis.Redis:
        return writer.connect(self.host, REDIS_PORT, self.password, CLIENT_TIMEOUT_SECONDS)

    @contextmanager
    def sockets(self, count: int) -> Iterator[list[socket.socket]]:
        """They have given the password."""
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        with ExitStack() as stack:
            opened = []
            for _ in range(count):
                new = socket.create_connection((self.host, REDIS_PORT), CLIENT_TIMEOUT_SECONDS)
                opened.append(stack.enter_context(new))
                new.sendall(f"AUTH {self.password}\r\n".encode())
            for each in opened:
                assert each.recv(100) == b"+OK\r\n"
            yield opened


def ten_thousand_connections(target: Target) -> None:
    with target.sockets(10_000) as sockets:
        for each in sockets:
            each.sendall(b"SET crowd 1\r\n")
        for each in sockets:
            assert each.recv(100) == b"+OK\r\n"
        assert target.client().info("clients")["connected_clients"] > 10_000


def never_reading(target: Target) -> None:
    target.client().set("large", bytes(MIB))
    with target.sockets(200) as sockets:
        for each in sockets:
            each.sendall(b"GET large\r\n" * 1000)
        _await_a_hang_up(target, len(sockets))


def half_of_a_large_request(target: Target) -> None:
    half = b"*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$%d\r\n" % LARGEST_VALUE + bytes(LARGEST_VALUE // 2)
    with target.sockets(100) as sockets:
        unsent = {each: memoryview(half) for each in sockets}
        for each in sockets:
            each.setblocking(False)

        def send_more() -> None:
            for each, rest in unsent.items():
                with suppress(BlockingIOError, ConnectionError):
                    unsent[each] = rest[each.send(rest) :]

        _await_a_hang_up(target, len(sockets), meanwhile=send_more)
    assert not target.client().exists("half")


def huge_keys(target: Target) -> None:
    with pytest.raises(redis.ResponseError, match="reply"):
        target.client().keys("*")


def huge_mget(target: Target) -> None:
    client = target.client()
    client.set("large", bytes(MIB))
    with pytest.raises(redis.ResponseError, match="reply"):
        client.mget(["large"] * 100_000)


def greedy_script(target: Target) -> None:
    for script, error in [
        ("local t = {} while true do t[#t + 1] = string.rep('x', 1000) .. #t end", "memory"),
        ("return string.rep('x', 2^30)", "memory"),
        ("while true do end", "stopped"),
        (
            "for i = 1, 1e9 do redis.call('SET', 'greedy' .. i, string.rep('x', 1e5)) end",
            "stopped|may have",
        ),
    ]:
        with pytest.raises(redis.ResponseError, match=error):
            target.client().eval(script, 0)


def endless_collection(target: Target) -> None:
    """It adds three times the node's memory."""
    client, length, was_stopped = target.client(), 0, False
    for _ in range(3 * 128 * 10):
        before = length
        try:
            length = client.rpush("endless", *[bytes(10_486)] * 10)
            was_stopped |= length <= before
        except redis.OutOfMemoryError:
            was_stopped = True
    assert was_stopped
    client.delete("endless")


def _await_a_hang_up(
    target: Target, connected: int, meanwhile: Callable[[], None] = lambda: None
) -> None:
    client = target.client()

    def has_hung_up() -> bool:
        meanwhile()
        return bool(client.info("clients")["connected_clients"] < connected)

    wait_for("the node to close stalled connections", has_hung_up, seconds=30)
