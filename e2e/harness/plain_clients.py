"""An application that writes and reads through its sidecar, and notes what goes wrong."""

import random
import time
from dataclasses import dataclass
from threading import Event, Thread
from typing import Any

import redis
from pymemcache.exceptions import MemcacheServerError, MemcacheUnexpectedCloseError  # type: ignore[import-untyped]

from harness import application
from harness.kubectl import Object
from harness.waiting import wait_for

KEY_COUNT = 500
PAUSE_SECONDS = 0.002


@dataclass(frozen=True)
class Write:
    value: bytes
    sent: float


class PlainClient(Thread):
    """One request at a time. A failed read or a closed connection ends it, and `check` tells."""

    def __init__(self, protocol: str, pod: Object, read_share: float) -> None:
        super().__init__(name=f"{protocol}-{read_share:.0%}-reads")
        self.protocol, self.pod, self.read_share = protocol, pod, read_share
        self.client = self._connect()
        self.connections, self.requests, self.longest_seconds = 1, 0, 0.0
        self.failed: list[Write] = []
        # Acknowledged, and then not read back.
        self.lost: list[Write] = []
        self._model: dict[str, Write] = {}
        self._ended = Event()
        self._failure: Exception | None = None

    def __enter__(self) -> "PlainClient":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self.join()
        self.check()

    def run(self) -> None:
        try:
            while not self._ended.wait(PAUSE_SECONDS):
                key, began = f"{self.name}:{random.randrange(KEY_COUNT)}", time.monotonic()
                if key not in self._model or random.random() >= self.read_share:
                    self._write(key)
                else:
                    self._read(key)
                self.requests += 1
                self.longest_seconds = max(self.longest_seconds, time.monotonic() - began)
        except Exception as failure:
            self._failure = failure

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def await_more(self, requests: int) -> None:
        goal = self.requests + requests
        wait_for(f"{self.name} to be served", lambda: self._failure or self.requests >= goal)
        self.check()

    def _connect(self) -> Any:
        if self.protocol == "redis":
            return application.redis_client(self.pod)
        return application.memcached_client(self.pod)

    def _write(self, key: str) -> None:
        write = Write(str(self.requests).encode(), time.monotonic())
        try:
            assert self.client.set(key, write.value) is True
            self._model[key] = write
        except (redis.ResponseError, MemcacheServerError) as error:
            if isinstance(error, MemcacheUnexpectedCloseError):
                raise
            print(f"\n{self.name}: {error}")
            self.failed.append(write)
            self._model.pop(key, None)
            # pymemcache hangs up after any error.
            if isinstance(error, MemcacheServerError):
                self.client = self._connect()
                self.connections += 1

    def _read(self, key: str) -> None:
        if self.client.get(key) != self._model[key].value:
            self.lost.append(self._model.pop(key))
