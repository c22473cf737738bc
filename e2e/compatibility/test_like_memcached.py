"""The same random requests get the same replies from memcached and from three shards."""

import base64
import os
import re
import socket
import struct
import subprocess
from collections.abc import Iterator
from random import Random

import pytest

from harness import servers
from harness.servers import HOST, LocalCluster

SEEDS = int(os.environ.get("SEEDS", "4"))
STEPS = 4000
# memcached changes a number in place: it pads one that has become shorter, and keeps a lease.
# So counters are neither appended to nor leased.
COUNTED, EXTENDED = [b"k0", b"k1", b"k2"], [b"k3", b"k4", b"k5"]
KEYS, BINARY_KEY = COUNTED + EXTENDED, base64.b64encode(b"\0 \r\n\xff")
VALUES = [b"", b"0", b"7", b"100", b"18446744073709551615", b"x", b"two\r\nlines", b"v" * 5000]
TIMES = [0, 0, 100_000, 200_000, -1, 1_000_000_000, 2_100_000_000]
COUNTING = b"\x05\x06\x15\x16"
HEADER = struct.Struct(">BBHBBHIIQ")


class Server:
    """Tokens differ between servers, so a request names one by the key that it was last seen on."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.tokens = dict.fromkeys([*KEYS, BINARY_KEY], 1)

    def text(self, key: bytes, request: bytes) -> list[bytes]:
        self.socket.sendall(request.replace(b"TOKEN", b"%d" % self.tokens[key]) + b"mn\r\n")
        lines = []
        while (line := self.input.readline()) != b"MN\r\n":
            assert line, "the server closed the connection"
            words, value = line.split(), b""
            if words[0] in (b"VALUE", b"VA"):
                at = 3 if words[0] == b"VALUE" else 1
                value = self.input.read(int(words.pop(at)) + 2)[:-2].replace(b" ", b"")
            if words[0] == b"VALUE" and len(words) == 4:
                self.tokens[words[1]] = int(words.pop())
            for at, word in enumerate(words):
                if re.fullmatch(rb"c[1-9]\d*", word):
                    self.tokens[key], words[at] = int(word[1:]), b"c"
                elif re.fullmatch(rb"t\d+", word):
                    words[at] = b"t%d" % round(int(word[1:]), -4)
            lines += [b" ".join(words), value]
        return lines

    def binary(
        self, opcode: int, key: bytes, extras: bytes, value: bytes, compares: bool
    ) -> object:
        body, token = extras + key + value, self.tokens[key] if compares else 0
        request = HEADER.pack(0x80, opcode, len(key), len(extras), 0, 0, len(body), 7, token)
        self.socket.sendall(request + body + HEADER.pack(0x80, 0x0A, 0, 0, 0, 0, 0, 0, 0))
        responses = []
        while (header := HEADER.unpack(self.input.read(HEADER.size)))[1] != 0x0A:
            self.tokens[key] = header[-1] or self.tokens[key]
            body = self.input.read(header[6])
            responses.append((header[:6], header[7], bool(header[-1]), body.replace(b" ", b"")))
        return responses

    def has_top_bit(self, key: bytes) -> bool:
        """memcached 1.6.18 looks for the sign of such a number past its end, in freed memory.

        So whether it counts on from there is chance.
        """
        value = self.text(key, b"mg %b v\r\n" % key)[1]
        return value.isdigit() and int(value) >= 2**63


@pytest.fixture(scope="module")
def memcached() -> Iterator[int]:
    with servers.memcached() as port:
        yield port


def text_request(random: Random, key: bytes) -> bytes:
    value, time = random.choice(VALUES), random.choice(TIMES)
    keys = b" ".join(random.choices(KEYS, k=random.randint(1, 4)))
    quiet = random.choice([b"", b"", b" noreply"])
    amount = random.choice([b"1", b"95", b"18446744073709551615", b"-1", b"x"])

    def flags(offered: str) -> bytes:
        chosen = random.sample(offered.split(), random.randint(0, 4))
        chosen = [random.choice(flag.split("|")) for flag in chosen]
        return " ".join(chosen).encode()

    head = b"%b %d %d %d" % (key, random.choice([0, 1, 2**32 - 1]), time, len(value))
    extends = key in EXTENDED
    verb = random.choice([b"set", b"add", b"replace"] + [b"append", b"prepend"] * extends)
    stored = flags("c k Oab q F5 T100000 CTOKEN ME|MR|MS" + "|MA|MP" * extends)
    counted = b"absent" if extends else key
    requests = [
        b"%b %b%b\r\n%b" % (verb, head, quiet, value),
        b"cas %b TOKEN%b\r\n%b" % (head, quiet, value),
        b"%b %b" % (random.choice([b"get", b"gets"]), keys),
        b"%b %d %b" % (random.choice([b"gat", b"gats"]), time, keys),
        b"delete %b%b" % (key, quiet),
        b"%b %b %b%b" % (random.choice([b"incr", b"decr"]), counted, amount, quiet),
        b"touch %b %d%b" % (key, time, quiet),
        b"mg %b %b" % (key, flags("c f k Oab q t v T200000" + " R150000" * extends)),
        b"mg %b b k v" % BINARY_KEY,
        b"ms %b %d b k\r\n%b" % (BINARY_KEY, len(value), value),
        b"ms %b %d %b\r\n%b" % (key, len(value), stored, value),
        b"md %b %b" % (key, flags("k Oab q CTOKEN" + " I" * extends)),
        b"ma %b %b" % (counted, flags("c k Oab q v t D3 MI|MD CTOKEN")),
        b"ma k0 N100000 %b" % flags("k v t J9"),
        random.choice([b"", b"get", b"GET k0", b"nosuch", b"get " + b"k" * 251, b"mg k0 !"]),
    ]
    leases = [
        b"mg %b N100000 %b" % (key, flags("c f k t v")),
        b"ms %b %d I CTOKEN\r\n%b" % (key, len(value), value),
        b"md %b I T100000" % key,
    ]
    return random.choice(requests + leases * extends) + b"\r\n"


def binary_request(random: Random) -> tuple[int, bytes, bytes, bytes, bool]:
    key, value = random.choice(KEYS), random.choice(VALUES)
    time = struct.pack(">I", random.choice([time for time in TIMES if time >= 0]))
    amounts = struct.pack(">QQ", random.choice([1, 95, 2**64 - 1]), 5)
    opcodes, extras, value, may_compare = random.choice(
        [
            (b"\x00\x09\x0c\x0d", b"", b"", False),
            (b"\x1c\x1d\x1e\x23\x24", time, b"", False),
            (b"\x01\x02\x03\x11\x12\x13", b"\0\0\1\2" + time, value, True),
            (b"\x0e\x0f\x19\x1a", b"", value, True),
            (b"\x04\x14", b"", b"", True),
            (COUNTING, amounts + random.choice([b"\0" * 4, b"\xff" * 4]), b"", False),
        ]
    )
    if opcodes[0] in b"\x0e\x05":
        key = random.choice(EXTENDED if opcodes[0] == 0x0E else COUNTED)
    return random.choice(opcodes), key, extras, value, may_compare and random.random() < 0.3


def about(history: list[str], key: bytes) -> str:
    return "\n".join([it for it in history[:-1] if key.decode() in it][-6:] + history[-1:])


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_replies_agree(cluster: LocalCluster, memcached: int, seed: int, is_binary: bool) -> None:
    ports = [cluster.nodes[seed % len(cluster.nodes)].memcached, memcached]
    for port in ports:
        # So that 1 is an old token on both.
        Server(port).text(b"k0", b"set k0 0 0 0\r\n\r\n" * 3 + b"flush_all\r\n")
    random, (ours, theirs), history = Random(seed), map(Server, ports), []
    onlooker = Server(memcached)
    for _ in range(STEPS):
        if is_binary:
            parts = binary_request(random)
            key = parts[1]
            if parts[0] in COUNTING and onlooker.has_top_bit(key):
                continue
            history.append(repr(parts)[:80])
            assert ours.binary(*parts) == theirs.binary(*parts), about(history, key)
        else:
            key = random.choice(KEYS)
            request = text_request(random, key)
            counted = re.match(rb"(?:incr|decr|ma) (k\d)", request)
            if counted and onlooker.has_top_bit(counted[1]):
                continue
            history.append(repr(request)[:80])
            assert ours.text(key, request) == theirs.text(key, request), about(history, key)


def test_counting_goes_on_from_numbers_with_the_top_bit(cluster: LocalCluster) -> None:
    ours, top = Server(cluster.nodes[0].memcached), 2**64 - 1
    steps = [(b"decr k0 1", top - 1), (b"incr k0 95", 94), (b"ma k0 v D3", 2)]
    for request, expected in steps:
        replies = ours.text(b"k0", b"set k0 0 0 20\r\n%d\r\n%b\r\n" % (top, request))
        assert b"%d" % expected in replies[2:], replies


@pytest.mark.parametrize("protocol", ["-a", "-b"])
def test_memccapable_passes(cluster: LocalCluster, protocol: str) -> None:
    command = ["memccapable", "-h", HOST, "-p", str(cluster.nodes[0].memcached), protocol]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "All tests passed" in result.stdout, result.stdout + result.stderr
