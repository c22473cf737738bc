"""A new cluster, used by stock clients."""

import http.client
import os
import socket
import subprocess
import time
from itertools import product

import pytest
import redis

from harness import keys
from harness.cache import CLUSTER_PORT, REDIS_PORT, Cache
from harness.kubectl import Kubectl

KEY_COUNT = 100_000


def test_an_empty_spec_is_ready_within_20_seconds_and_serves_at_once(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    started = time.monotonic()
    cache.apply()
    cache.await_ready()
    seconds = time.monotonic() - started
    print(f"\napply to Ready: {seconds:.1f} s")

    # Plain sockets first: redis-py would hide a refused connection by trying again.
    for service in kubectl.items("services"):
        socket.create_connection((service["spec"]["clusterIP"], CLUSTER_PORT), timeout=1).close()
    assert cache.client().set("greeting", "hello")
    assert cache.cluster_client().get("greeting") == b"hello"
    assert seconds <= 20


def test_the_service_leads_to_memcached_and_http_too(cache: Cache) -> None:
    address, password = cache.address(), cache.password()
    web = http.client.HTTPConnection(address, 8080, timeout=10)
    web.request("PUT", "/v1/keys/greeting", b"hello", {"Authorization": f"Bearer {password}"})
    assert web.getresponse().status == 201
    with socket.create_connection((address, 11211), timeout=10) as memcached:
        login = f"set any 0 0 {4 + len(password)}\r\nany {password}\r\n"
        memcached.sendall(f"{login}mg greeting v\r\nquit\r\n".encode())
        assert memcached.makefile("rb").read() == b"STORED\r\nVA 5\r\nhello\r\n"


def test_stock_clients_read_back_their_own_keys_and_each_others(cache: Cache) -> None:
    plain, cluster = cache.client(), cache.cluster_client()
    by_plain, by_cluster, by_cli = (keys.items(p, KEY_COUNT) for p in ("plain", "cluster", "cli"))

    keys.write(plain, by_plain)
    keys.write(cluster, by_cluster)
    sets = [f"SET {key} {value}" for key, value in by_cli.items()]
    assert valkey_cli(cache, REDIS_PORT, sets) == ["OK"] * KEY_COUNT

    keys.assert_held(plain, by_plain | by_cluster)
    keys.assert_held(cluster, by_cluster | by_cli)
    assert valkey_cli(cache, REDIS_PORT, [f"GET {key}" for key in by_cli]) == [*by_cli.values()]
    assert plain.dbsize() == 3 * KEY_COUNT

    # Few, because it connects anew for each redirection.
    some = keys.items("plain", 100)
    replies = valkey_cli(cache, CLUSTER_PORT, [f"GET {key}" for key in some], "-c")
    assert [reply for reply in replies if not reply.startswith("->")] == [*some.values()]


def test_cluster_clients_are_told_each_pods_own_service(cache: Cache) -> None:
    told = {node.host for node in cache.cluster_client().get_nodes()}
    assert told == {cache.address(pod) for pod in cache.pods()}


def test_the_password_is_needed(cache: Cache) -> None:
    for port, password in product((REDIS_PORT, CLUSTER_PORT), (None, "wrong")):
        with pytest.raises(redis.AuthenticationError):
            redis.Redis(cache.address(), port, password=password).get("key")


def valkey_cli(cache: Cache, port: int, commands: list[str], *options: str) -> list[str]:
    return subprocess.run(
        ["valkey-cli", "-h", cache.address(), "-p", str(port), *options],
        env=os.environ | {"REDISCLI_AUTH": cache.password()},
        input="\n".join(commands) + "\n",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    ).stdout.splitlines()
