"""Stock clients that write, delete and read all the while, and check each reply against a model."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any
from unittest.mock import patch

import redis

from harness import keys
from harness.cache import Cache

KEY_COUNT = 3000
PAUSE_SECONDS = 0.001
NEWCOMER_PAUSE_SECONDS = 0.02


class Traffic(Thread):
    """The client has redis-py's default retries. Any exception that it lets out is a failure."""

    def __init__(self, client: keys.Client, prefix: str) -> None:
        super().__init__()
        self.client, self.model = client, keys.items(prefix, KEY_COUNT)
        self.names, self.requests, self.ended = list(self.model), 0, Event()
        self.failure: Exception | None = None
        keys.write(client, self.model)

    def run(self) -> None:
        try:
            while not self.ended.wait(PAUSE_SECONDS):
                self._step(random.choice(self.names))
                self.requests += 1
        except Exception as failure:
            self.failure = failure

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def _step(self, key: str) -> None:
        known, choice = self.model.get(key), random.random()
        if choice < 0.3:
            self.model[key] = f"value-{self.requests}"
            assert self.client.set(key, self.model[key], ex=3600) is True, key
        elif choice < 0.4:
            self.model.pop(key, None)
            assert self.client.delete(key) == (known is not None), key
        else:
            found = self.client.get(key)
            assert found == (known and known.encode()), f"{key} is {found!r}, not {known!r}"


@contextmanager
def no_error_replies() -> Iterator[None]:
    """Looks below redis-py's retries, which would hide `CLUSTERDOWN`, `TRYAGAIN` and timeouts."""
    read, seen = redis.Connection.read_response, []

    def watched(connection: redis.Connection, *args: Any, **kwargs: Any) -> Any:
        try:
            return read(connection, *args, **kwargs)
        except (redis.ResponseError, redis.TimeoutError) as error:
            # As it connects, redis-py tries a command that Redis 7.2 does not have either.
            if not isinstance(error, redis.exceptions.MovedError) and "MAINT_" not in str(error):
                seen.append(error)
            raise

    with patch.object(redis.Connection, "read_response", watched):
        yield
    assert not seen


@contextmanager
def newcomers(cache: Cache, password: str) -> Iterator[None]:
    """A new connection for each request, since one that is open outlasts its credentials."""
    host, ended = cache.host(), Event()

    def visit() -> int:
        visits = 0
        while not ended.wait(NEWCOMER_PAUSE_SECONDS):
            with cache.connect_once(host, password) as client:
                assert client.set(f"newcomer:{visits}", 1) is True
            visits += 1
        return visits

    with ThreadPoolExecutor() as pool:
        visiting = pool.submit(visit)
        try:
            yield
        finally:
            ended.set()
    assert visiting.result() > 0
    print(f"\n{visiting.result()} new connections served")


@contextmanager
def traffic(cache: Cache, cluster_port: bool = True) -> Iterator[None]:
    """On both RESP ports. At the end every key is read back, and there has been no failover."""
    clients = [Traffic(cache.client(), "plain")]
    if cluster_port:
        clients.append(Traffic(cache.cluster_client(), "cluster"))
    for client in clients:
        client.start()
    try:
        with no_error_replies():
            yield
    finally:
        for client in clients:
            client.ended.set()
            client.join()
    for client in clients:
        client.check()
        assert client.requests > 100
        keys.assert_held(client.client, client.model)
        assert not cache.client().exists(*(client.names - client.model.keys()))
    assert not cache.failovers()
    print(f"\n{sum(client.requests for client in clients)} replies checked")
