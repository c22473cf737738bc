"""Cache-aside with redis-py: read through the cache, and delete from it after a write."""

import os
import sqlite3

import redis

cache = redis.Redis.from_url(os.environ.get("CACHE_URL", "redis://localhost:6379"))
database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE users AS SELECT 1 AS id, 'Ada' AS name")


def name_of(user: int) -> str:
    if isinstance(cached := cache.get(f"user:{user}"), bytes):
        return cached.decode()
    print("asking the database")
    name: str = database.execute("SELECT name FROM users WHERE id = ?", [user]).fetchone()[0]
    # The TTL bounds how long a value can be wrong, should a delete be lost or overtaken.
    cache.set(f"user:{user}", name, ex=300)
    return name


def rename(user: int, name: str) -> None:
    database.execute("UPDATE users SET name = ? WHERE id = ?", [name, user])
    cache.delete(f"user:{user}")


rename(1, "Ada")
print(name_of(1))
print(name_of(1))
rename(1, "Grace")
print(name_of(1))
