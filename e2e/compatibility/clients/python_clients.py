"""Uses redis-py on both ports and Django's two back ends, until standard input closes."""

import os
import select
import sys
from itertools import count

import redis
from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.memcached import PyLibMCCache

HOST, PASSWORD = os.environ["HOST"], os.environ.get("PASSWORD")
SCRIPT = "return {redis.call('HGET', KEYS[1], 'field'), redis.call('GET', KEYS[2])}"

BACK_ENDS = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": f"redis://:{PASSWORD or ''}@{HOST}:{os.environ['REDIS_PORT']}/2",
    },
    "memcached": {
        "BACKEND": "django.core.cache.backends.memcached.PyMemcacheCache",
        "LOCATION": f"{HOST}:{os.environ['MEMCACHED_PORT']}",
    },
}
if PASSWORD:
    # pymemcache cannot log in. pylibmc can, by the binary protocol.
    BACK_ENDS["memcached"] = BACK_ENDS["memcached"] | {
        "BACKEND": "django.core.cache.backends.memcached.PyLibMCCache",
        "OPTIONS": {"binary": True, "username": "any", "password": PASSWORD},
    }
settings.configure(CACHES=BACK_ENDS)

plain = redis.Redis(HOST, int(os.environ["REDIS_PORT"]), password=PASSWORD)
cluster = redis.RedisCluster(HOST, int(os.environ["CLUSTER_PORT"]), password=PASSWORD)

for turn in count():
    if select.select([sys.stdin], [], [], 0)[0]:
        break
    for client, tag in ((plain, f"{turn % 20}"), (cluster, f"{{{turn % 20}}}")):
        a, b = f"py:{tag}a", f"py:{tag}b"
        transaction = client.pipeline(transaction=True)
        transaction.hset(a, "field", "1")
        transaction.set(b, "value", ex=100)
        transaction.hincrby(a, "field", 2)
        assert transaction.execute()[2] == 3
        assert client.register_script(SCRIPT)([a, b]) == [b"3", b"value"]
    with plain.lock("py:lock", timeout=10):
        for cache in caches.all():
            values = {f"django:{n}": {"turn": turn} for n in range(10)}
            assert cache.set_many(values, 100) == []
            assert cache.get_many(values) == values
            assert cache.add("django:count", turn)
            assert cache.incr("django:count") == turn + 1
            # pylibmc's wheel waits 5 s after a binary touch, with memcached too.
            assert isinstance(cache, PyLibMCCache) or cache.touch("django:0", 50)
            cache.delete_many(["django:count", *values])
            assert cache.get("django:9") is None
    if turn == 20:
        print("running", flush=True)
