"""Each port, with no credentials, wrong ones and another cluster's."""

import http.client
import socket
import struct
from pathlib import Path

import pytest
import redis

from harness import certificates
from harness.cache import CLUSTER_PORT, OWN_PASSWORD, REDIS_PORT, Cache, mounting
from harness.certificates import ADMIN_PORT, PEER_PORT, Issuer
from harness.kubectl import Kubectl, KubectlError
from harness.waiting import wait_for
from harness.writer import connect

VALUE = b"hidden-value"


def by_resp(ip: str, port: int, password: str | None) -> bytes:
    try:
        return repr(connect(ip, port, password, timeout=10).get("key")).encode()
    except redis.AuthenticationError:
        return b"refused"


def by_http(ip: str, password: str | None) -> bytes:
    web = http.client.HTTPConnection(ip, 8080, timeout=10)
    headers = {"Authorization": f"Bearer {password}"} if password else {}
    web.request("GET", "/v1/keys/key", headers=headers)
    response = web.getresponse()
    return b"refused" if response.status == 401 else response.read()


def by_memcached_text(ip: str, password: str | None) -> bytes:
    login = f"set any 0 0 {4 + len(password)}\r\nany {password}\r\n" if password else ""
    reply = memcached(ip, f"{login}get key\r\nmg key v\r\nquit\r\n".encode())
    return b"refused" if reply.startswith(b"CLIENT_ERROR") and VALUE not in reply else reply


def by_memcached_binary(ip: str, password: str | None) -> bytes:
    get, leave, sasl, unauthenticated = 0x00, 0x07, 0x21, b"\x00\x20"

    def packet(opcode: int, key: bytes = b"", value: bytes = b"") -> bytes:
        return struct.pack(">BBH4xI12x", 0x80, opcode, len(key), len(key + value)) + key + value

    login = packet(sasl, b"PLAIN", f"\0any\0{password}".encode()) if password else b""
    reply = memcached(ip, login + packet(get, b"key") + packet(leave))
    return b"refused" if reply[6:8] == unauthenticated and VALUE not in reply else reply


def memcached(ip: str, requests: bytes) -> bytes:
    with socket.create_connection((ip, 11211), timeout=10) as link:
        link.sendall(requests)
        return link.makefile("rb").read()


def by_each_protocol(ip: str, password: str | None) -> list[bytes]:
    resp = [by_resp(ip, port, password) for port in (REDIS_PORT, CLUSTER_PORT)]
    return resp + [ask(ip, password) for ask in (by_http, by_memcached_text, by_memcached_binary)]


def test_no_port_lets_a_stranger_in(kubectl: Kubectl, tmp_path: Path) -> None:
    ours, theirs = Cache(kubectl), Cache(kubectl, "other")
    theirs.apply(shards=1, replicasPerShard=0)
    wait_for("its credentials", lambda: "other-identity" in kubectl.names("secrets"))
    guesses = ("--from-literal=wrong=wrong", f"--from-literal=theirs={theirs.password()}")
    kubectl.run("create", "secret", "generic", "guesses", *guesses)
    ours.apply(shards=1, replicasPerShard=0, podTemplate=mounting("guesses"))
    ours.await_ready()
    ours.client().set("key", VALUE)
    (ip,) = ours.ips()

    assert all(VALUE in reply for reply in by_each_protocol(ip, ours.password()))
    for password in (None, "wrong", theirs.password()):
        assert by_each_protocol(ip, password) == [b"refused"] * 5

    # As a sidecar comes in.
    for host in (f"localhost:{port}" for port in (REDIS_PORT, CLUSTER_PORT)):
        assert "ACCESS" in ours.hot_keys(host, OWN_PASSWORD)
        with pytest.raises(KubectlError, match="it needs a password"):
            ours.hot_keys(host)
        for guess in ("wrong", "theirs"):
            with pytest.raises(KubectlError, match="the password is wrong"):
                ours.hot_keys(host, f"--password-file=/guesses/{guess}")

    assert certificates.admin_status(ip, ours.save_identity(tmp_path / "ours.pem")) == 200
    wrong = tmp_path / "wrong.pem"
    wrong.write_text("".join(Issuer.create(tmp_path).issue("node.ringcache.internal").values()))
    for bundle in (None, wrong, theirs.save_identity(tmp_path / "theirs.pem")):
        assert all(certificates.is_refused(ip, port, bundle) for port in (ADMIN_PORT, PEER_PORT))

    with pytest.raises(KubectlError, match="tls cannot be turned on or off"):
        ours.patch(tls={"secretName": "mine"})


def test_opening_memcached_opens_no_other_port(kubectl: Kubectl) -> None:
    cache = Cache(kubectl)
    cache.apply(shards=1, replicasPerShard=0, memcached={"withoutPassword": True})
    cache.await_ready()
    cache.client().set("key", VALUE)
    *others, text, binary = by_each_protocol(cache.address(), None)
    assert others == [b"refused"] * 3
    assert VALUE in text
    assert VALUE in binary
