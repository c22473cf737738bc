"""A client that writes new keys to one shard without a break, and notes each acknowledgement."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, pairwise
from threading import Event, Thread

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness.keys import Client

PAUSE_SECONDS = 0.002
WAIT_MILLISECONDS = 50


def connect(host: str, port: int, password: str | None, timeout: float) -> redis.Redis:
    """It tries nothing twice, so that no backoff of the client's is measured."""
    return redis.Redis(
        host,
        port,
        password=password,
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 0),
        protocol=2,
        driver_info=None,
    )


@dataclass
class Writer:
    prefix: str
    # Called again after every failure.
    find_server: Callable[[], redis.Redis]
    # Counts a write only when `WAIT 1` has confirmed it.
    confirms: bool = False
    # Each key, with the time of its acknowledgement.
    acknowledged: list[tuple[str, float]] = field(default_factory=list)
    _ended: Event = field(default_factory=Event)

    def __enter__(self) -> "Writer":
        self._thread = Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def wrote_after(self, moment: float) -> bool:
        return bool(self.acknowledged) and self.acknowledged[-1][1] > moment

    def longest_gap(self) -> float:
        return max(later - earlier for (_, earlier), (_, later) in pairwise(self.acknowledged))

    def lost(self, client: Client) -> tuple[int, float]:
        """How many acknowledged keys are gone, and how many seconds of writing they stand for."""
        values = client.mget([key for key, _ in self.acknowledged])
        times = [self.acknowledged[0][1], *(at for _, at in self.acknowledged)]
        took = (later - earlier for earlier, later in pairwise(times))
        gone = [seconds for seconds, value in zip(took, values, strict=True) if value != b"1"]
        return len(gone), sum(gone)

    def _run(self) -> None:
        keys = (f"{self.prefix}:{number}" for number in count())
        while not self._ended.wait(PAUSE_SECONDS):
            with suppress(redis.RedisError), self.find_server() as server:
                while not self._ended.wait(PAUSE_SECONDS):
                    key = next(keys)
                    server.set(key, 1)
                    if not self.confirms or self._is_confirmed(server):
                        self.acknowledged.append((key, time.monotonic()))

    def _is_confirmed(self, server: redis.Redis) -> bool:
        return bool(server.wait(1, WAIT_MILLISECONDS))
