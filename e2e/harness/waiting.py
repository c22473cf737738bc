"""Waits for conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.1


def wait_for(
    what: str,
    check: Callable[[], T | None],
    seconds: float = 60,
    despite: tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first true result of `check`, which may raise any of `despite` until then."""
    deadline = time.monotonic() + seconds
    while True:
        error = None
        try:
            if result := check():
                return result
        except despite as raised:
            error = raised
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}") from error
        time.sleep(POLL_SECONDS)


def hold(
    what: str, check: Callable[[], object], seconds: float, poll_seconds: float = POLL_SECONDS
) -> None:
    """Fails as soon as `check` is false, for claims that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"no longer true: {what}"
        time.sleep(poll_seconds)
    assert check(), f"no longer true: {what}"
