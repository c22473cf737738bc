"""Writes sets of keys, and checks every value that comes back."""

from collections.abc import Iterator

import redis

Client = redis.Redis | redis.RedisCluster
Items = dict[str, str]

PIPELINE_DEPTH = 1000


def items(prefix: str, count: int) -> Items:
    return {f"{prefix}:{n}": f"value-of-{prefix}-{n}" for n in range(count)}


def write(client: Client, written: Items) -> None:
    for batch in _batches(written):
        pipeline = client.pipeline(transaction=False)
        for key in batch:
            pipeline.set(key, written[key])
        assert pipeline.execute() == [True] * len(batch)


def assert_held(client: Client, expected: Items) -> None:
    wrong: list[tuple[str, object]] = []
    for batch in _batches(expected):
        pipeline = client.pipeline(transaction=False)
        for key in batch:
            pipeline.get(key)
        replies = zip(batch, pipeline.execute(), strict=True)
        wrong += [(key, value) for key, value in replies if value != expected[key].encode()]
    assert not wrong, f"{len(wrong)} of {len(expected)} keys are wrong, such as {wrong[:3]}"


def _batches(of: Items) -> Iterator[list[str]]:
    keys = list(of)
    for start in range(0, len(keys), PIPELINE_DEPTH):
        yield keys[start : start + PIPELINE_DEPTH]
