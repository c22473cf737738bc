"""Stock clients and frameworks, on three shards, through a switchover."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
from redis.cache import CacheConfig

from harness.servers import HOST, LocalCluster, local_cluster
from harness.waiting import wait_for

CLIENTS = Path(__file__).parent / "clients"
PYTHON = [sys.executable, str(CLIENTS / "python_clients.py")]
OTHERS = [
    ["node", str(CLIENTS / "node_clients.js")],
    ["php", str(CLIENTS / "phpredis.php")],
    ["ruby", str(CLIENTS / "dalli.rb")],
]


@pytest.mark.parametrize("password", ["secret", None])
def test_clients_go_through_a_switchover(password: str | None) -> None:
    with (
        local_cluster("--failover-timeout-ms=5000", password=password) as cluster,
        ExitStack() as stack,
    ):
        node = cluster.nodes[0]
        ports = {"REDIS": node.redis, "CLUSTER": node.cluster, "MEMCACHED": node.memcached}
        settings = {f"{name}_PORT": str(port) for name, port in ports.items()} | {"HOST": HOST}
        environment = os.environ | settings | ({"PASSWORD": password} if password else {})
        clients = []
        for command in [PYTHON, *OTHERS] if password else [PYTHON]:
            pipe = subprocess.PIPE
            client = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)
            clients.append(stack.enter_context(client))
            assert client.stdout
            assert client.stdout.readline() == "running\n", command

        primary = next(it for it in cluster.nodes[2:] if it.role == "primary")
        os.kill(primary.pid, signal.SIGTERM)
        while primary.pid in [node.pid for node in cluster.await_table()]:
            pass
        for client in clients:
            assert client.poll() is None, client.args
            assert (client.communicate("", timeout=30)[0], client.returncode) == ("", 0), (
                client.args
            )


def test_the_cache_aside_example_asks_its_database_once(cluster: LocalCluster) -> None:
    example = Path(__file__).parents[2] / "examples/cache_aside.py"
    environment = os.environ | {"CACHE_URL": f"redis://{HOST}:{cluster.nodes[0].redis}/9"}
    output = subprocess.check_output([sys.executable, example], env=environment, text=True)
    assert output.splitlines() == [
        "asking the database",
        "Ada",
        "Ada",
        "asking the database",
        "Grace",
    ]


def test_redis_pys_own_cache_is_used_until_the_key_changes(
    cluster: LocalCluster, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(redis.connection.CacheProxyConnection, "MIN_ALLOWED_VERSION", "7.2.0")
    writer = redis.Redis(HOST, cluster.nodes[0].redis)
    for node in cluster.nodes:
        reader = redis.Redis(HOST, node.redis, protocol=3, cache_config=CacheConfig())
        writer.set("tracked", "old")
        assert reader.get("tracked") == b"old"
        assert reader.get_cache().size == 1
        writer.set("tracked", "new")
        wait_for("the new value", lambda reader=reader: reader.get("tracked") == b"new")
