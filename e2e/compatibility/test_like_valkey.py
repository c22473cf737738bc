"""The same random commands get the same replies from Valkey and from three shards."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from random import Random

import pytest
from redis_grammar import command, key
from resp import Connection, Reply

from harness import servers
from harness.servers import LocalCluster

SEEDS = int(os.environ.get("SEEDS", "4"))
STEPS = 5000
UNORDERED = ["SMEMBERS", "SUNION", "SINTER", "SDIFF", "HKEYS", "HVALS", "KEYS", "SSCAN"]
UNORDERED_PAIRS = ["HGETALL", "HSCAN", "ZSCAN"]
RANDOM = ["HRANDFIELD", "SRANDMEMBER", "ZRANDMEMBER", "SPOP"]
# A script's keys are not declared, so that it finds them on other shards as it runs.
SCRIPT = """
    local replies, at = {}, 1
    while at <= #ARGV do
        replies[#replies + 1] = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
        at = at + ARGV[at] + 1
    end
    return replies
"""
# Valkey 9 words these otherwise than Redis 7.2 does.
WORDINGS = [
    (rb"^ERR value is out of range, (value )?must (be )?between", b"ERR out of range"),
    (rb"^ERR (Unknown|Wrong number of args calling) .*script.*", b"ERR bad call"),
]


@pytest.fixture(scope="module")
def valkey() -> Iterator[int]:
    with servers.valkey() as port:
        yield port


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_replies_agree(cluster: LocalCluster, valkey: int, seed: int, version: int) -> None:
    random, node = Random(seed * 2 + version), cluster.nodes[seed % len(cluster.nodes)]
    with (
        closing(Connection(node.redis, version)) as ours,
        closing(Connection(valkey, version)) as theirs,
    ):

        def compare(words: list[str], nested: list[list[str]] | None = None) -> None:
            got = ours.call(words)
            wanted = theirs.call(words) if words[0] != "SPOP" else pop_alike(theirs, words, got)
            if normal(words, got, nested) != normal(words, wanted, nested):
                shown = [" ".join(it)[:100] for it in nested or [words]]
                pytest.fail(f"{words[0]}: {shown}\nours:   {got!r:.400}\nValkey: {wanted!r:.400}")

        compare(["FLUSHALL"])
        for _ in range(STEPS):
            choice = random.random()
            several = [command(random) for _ in range(random.randrange(5) if choice < 0.2 else 0)]
            several = [words for words in several if words[0] != "SPOP"]
            if choice < 0.1:
                for words in [["MULTI"], *several]:
                    compare(words)
                compare(["EXEC"], several)
            elif choice < 0.2:
                keys = [key(random) for _ in range(random.randrange(3))]
                flat = [word for words in several for word in (str(len(words)), *words)]
                compare(["EVAL", SCRIPT, str(len(keys)), *keys, *flat], several)
            elif choice < 0.22:
                compare(["WATCH", f"w{random.randrange(4)}", f"w{random.randrange(4)}"])
            elif choice < 0.25:
                compare([random.choice(["INCR", "DEL"]), f"w{random.randrange(4)}"])
            elif choice < 0.251:
                compare(["FLUSHDB"])
            else:
                compare(command(random))


def test_lua_patterns_agree(cluster: LocalCluster, valkey: int) -> None:
    script = """
        local text, pattern = ARGV[1], ARGV[2]
        local function all()
            local t = {} for a in text:gmatch(pattern) do table.insert(t, a) end return t
        end
        local ok, results = pcall(function() return {
            {text:find(pattern)}, {text:find(pattern, -3, true)}, {text:match(pattern, 2)}, all(),
            {text:gsub(pattern, '<%1%0%%>')}, {text:gsub(pattern, {a = 'A', b = false}, 2)},
            {text:gsub(pattern, function(first) return first .. '!' end)},
        } end)
        return ok and results or 'malformed'
    """
    pieces = "a b . %a %d %S %. [ab] [^a] [a-c1] [%d]] ( ) () (a) (.-) * + - ? ^ $ %b() %f[%w] %1 ["
    random = Random(1)
    with (
        closing(Connection(cluster.nodes[0].redis, 2)) as ours,
        closing(Connection(valkey, 2)) as theirs,
    ):
        for _ in range(STEPS):
            text = "".join(random.choices("aab1 .()", k=random.randrange(9)))
            pattern = "".join(random.choices(pieces.split(), k=random.randrange(5)))
            words = ["EVAL", script, "0", text, pattern]
            assert ours.call(words) == theirs.call(words), (text, pattern)


def pop_alike(theirs: Connection, words: list[str], popped: Reply) -> Reply:
    """Takes from Valkey the members that we took, and gives a reply of the shape of its own."""
    members = popped[1] if isinstance(popped[1], list) else [popped]
    names = [it.decode() for marker, it in members if marker == "$" and isinstance(it, bytes)]
    theirs.call(["COPY", words[1], "spare"])
    wanted = theirs.call(["SPOP", "spare", *words[2:]])
    theirs.call(["DEL", "spare"])
    if names not in ([], ["-1"]):
        assert theirs.call(["SREM", words[1], *names]) == (":", b"%d" % len(names))
    return wanted


def shape(reply: Reply) -> object:
    """Without the values, of which one that is drawn may be -1 and so look like a null."""
    marker, body = reply
    return marker if isinstance(body, bytes) else (marker, [shape(it) for it in body])


def normal(words: list[str], reply: Reply, nested: list[list[str]] | None = None) -> object:
    name, (marker, body) = words[0], reply
    if isinstance(body, bytes):
        if marker == "-":
            for pattern, wording in WORDINGS:
                body = re.sub(pattern, wording, body)
        elif name in RANDOM:
            return marker, body == b"-1"
        elif marker == ":" and abs(int(body)) >= 2**63 - 1:
            # Through Lua's doubles the largest integer overflows, and C does not say to what.
            return marker, "extreme"
        elif name == "TTL" and body.isdigit():
            return marker, round(int(body), -3)
        elif name == "ZSCAN" and marker == "$" and not body.startswith(b"m"):
            return marker, float(body)
        elif marker == "," or (name.startswith("Z") and re.fullmatch(rb"[-+.e\d]{17,}", body)):
            # The last of 17 digits may differ, and still be the same number.
            return marker, float(body)
        return marker, body
    if nested is not None:
        return [normal(words, it) for words, it in zip(nested, body, strict=False)], len(body)
    if name in RANDOM:
        return shape(reply)
    if name.endswith("SCAN") and len(body) == 2 and isinstance(body[1][1], list):
        return body[0], normal(words, body[1])
    elements = [normal(words, element) for element in body]
    if name in UNORDERED_PAIRS:
        return marker, sorted(map(repr, zip(elements[::2], elements[1::2], strict=True)))
    return marker, sorted(map(repr, elements)) if name in UNORDERED else elements
