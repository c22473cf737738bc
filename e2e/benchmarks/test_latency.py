"""Latency at 100,000 requests a second, through the default cluster's Service."""

import os
import subprocess
from pathlib import Path

from harness.cache import REDIS_PORT, Cache

ROOT = Path(__file__).parents[2]


def test_p99_is_under_10_ms(cache: Cache) -> None:
    bench = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/ringcache-bench"
    report = subprocess.check_output(
        [bench, "steady", f"{cache.host()}:{REDIS_PORT}"],
        env={"RINGCACHE_PASSWORD": cache.password()},
        text=True,
    )
    print(report)
    assert "p99 under 10 ms: met" in report
    assert not cache.failovers()
