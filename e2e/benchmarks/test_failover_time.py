"""The longest gap between acknowledged writes under each fault, beside Valkey Cluster."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from statistics import median
from typing import Any
from uuid import uuid4

import redis
from redis.crc import key_slot

from harness import keys, machines, operator, processes, valkey
from harness.cache import CLIENT_TIMEOUT_SECONDS, CLUSTER_PORT, REDIS_PORT, Cache
from harness.kubectl import Object
from harness.valkey import Valkey
from harness.waiting import wait_for
from harness.writer import Writer, connect

ROUNDS = int(os.environ.get("ROUNDS", "10"))
# After this a cluster client asks another node who the primary is.
GIVE_UP_SECONDS = 0.1
# Longer than a lease, so that a gap which begins late is seen.
LEAST_FAULT_SECONDS = 2


@dataclass(frozen=True)
class Shard:
    tag: str
    primary: Object
    replica: Object


@dataclass(frozen=True)
class System:
    name: str
    port: int
    password: str | None
    # By the address that cluster clients are told.
    pods: Callable[[], dict[str, Object]]

    def client(self) -> redis.RedisCluster:
        return redis.RedisCluster(min(self.pods()), self.port, password=self.password)

    def shards(self) -> list[Shard]:
        pods, found = self.pods(), {}
        for first, last, primary, replica in self._slots(min(pods)):
            if last - first > 100:
                tags = (f"{{{n}}}" for n in count())
                tag = next(tag for tag in tags if first <= key_slot(tag.encode()) <= last)
                copies = (pods[node[0].decode()] for node in (primary, replica))
                found[primary[0]] = Shard(tag, *copies)
        return list(found.values())

    def writers(self, shard: Shard, spared: Callable[[Object], bool]) -> dict[str, Writer]:
        witness, pod = next(item for item in self.pods().items() if spared(item[1]))
        slot = key_slot(shard.tag.encode())

        def primary() -> redis.Redis:
            host = next(it[2][0] for it in self._slots(witness) if it[0] <= slot <= it[1])
            return connect(host.decode(), self.port, self.password, GIVE_UP_SECONDS)

        def forwarder() -> redis.Redis:
            host = pod["status"]["podIP"]
            return connect(host, REDIS_PORT, self.password, CLIENT_TIMEOUT_SECONDS)

        def prefix() -> str:
            return f"{shard.tag}{uuid4().hex[:8]}"

        writers = {"cluster": Writer(prefix(), primary), "WAIT 1": Writer(prefix(), primary, True)}
        if self.port == CLUSTER_PORT:
            writers["plain"] = Writer(prefix(), forwarder)
        return writers

    def _slots(self, host: str) -> list[list[Any]]:
        with connect(host, self.port, self.password, 1) as node:
            return list(node.execute_command("CLUSTER", "SLOTS"))


@dataclass(frozen=True)
class Sample:
    gap: float
    lost_keys: int
    lost_seconds: float


# The fault, the system, the kind of client.
Row = tuple[str, str, str]


class Trials:
    def __init__(self, cache: Cache, peer: Valkey) -> None:
        self.cache, self.peer = cache, peer
        services = {pod: cache.address(pod) for pod in cache.pods()}

        def our_pods() -> dict[str, Object]:
            return {services[name]: pod for name, pod in cache.pods().items()}

        def their_pods() -> dict[str, Object]:
            return {pod["status"]["podIP"]: pod for pod in peer.pods().values()}

        self.ours = System("ringcache", CLUSTER_PORT, cache.password(), our_pods)
        self.systems = [self.ours, System("Valkey", valkey.PORT, None, their_pods)]
        self.samples: dict[Row, list[Sample]] = defaultdict(list)

    def unplug(self, machine: str, title: str) -> None:
        def is_there(pod: Object) -> bool:
            return bool(pod["spec"]["nodeName"] == machine)

        self.cache.primary_on(machine)
        primaries = self.cache.stored_primaries()
        writers: dict[Row, Writer] = {}
        for system in self.systems:
            shards = system.shards()
            by_title = {title: [shard for shard in shards if is_there(shard.primary)]}
            by_title["replica unplugged"] = [shard for shard in shards if is_there(shard.replica)]
            for fault, struck in by_title.items():
                for shard in struck[:1]:
                    found = system.writers(shard, lambda pod: not is_there(pod))
                    writers |= {(fault, system.name, kind): it for kind, it in found.items()}
        if not self._measure(writers, [machines.unplugged(machine, await_return=False)], primaries):
            self.unplug(machine, title)

    def strike(
        self, title: str, turn: int, fault: Callable[[Shard], AbstractContextManager[None]]
    ) -> None:
        primaries = self.cache.stored_primaries()
        writers: dict[Row, Writer] = {}
        faults = []
        for system in self.systems:
            shards = system.shards()
            shard, bystander = shards[turn % 3], shards[(turn + 1) % 3].primary["metadata"]["uid"]
            found = system.writers(shard, has_uid(bystander))
            writers |= {(title, system.name, kind): it for kind, it in found.items()}
            faults.append(fault(shard))
        if not self._measure(writers, faults, primaries):
            self.strike(title, turn, fault)

    def _measure(
        self,
        writers: dict[Row, Writer],
        faults: list[AbstractContextManager[None]],
        primaries: list[str],
    ) -> bool:
        """Does nothing if the operator has evened out the primaries since the victim was chosen."""
        timed = [writer for writer in writers.values() if not writer.confirms]
        with ExitStack() as writing:
            for writer in writers.values():
                writing.enter_context(writer)
            warm = time.monotonic() + 0.5
            wait_for("writes", lambda: all(it.wrote_after(warm) for it in writers.values()))
            if self.cache.stored_primaries() != primaries:
                return False
            with ExitStack() as failing:
                for fault in faults:
                    failing.enter_context(fault)
                late = time.monotonic() + LEAST_FAULT_SECONDS
                wait_for("writes to resume", lambda: all(it.wrote_after(late) for it in timed))
            self.cache.await_recovery()
        self.peer.await_recovery()
        clients = {system.name: system.client() for system in self.systems}
        for row, writer in writers.items():
            self.samples[row].append(Sample(writer.longest_gap(), *writer.lost(clients[row[1]])))
        return True

    def report(self) -> None:
        print("\n| fault | system | client | runs | median gap | longest gap | most lost |")
        for (fault, system, kind), samples in sorted(self.samples.items()):
            gaps = [sample.gap * 1000 for sample in samples]
            times = f"{median(gaps):.0f} ms | {max(gaps):.0f} ms" if kind != "WAIT 1" else " | "
            worst = max(samples, key=lambda sample: (sample.lost_seconds, sample.lost_keys))
            lost = f"{worst.lost_keys} writes, {worst.lost_seconds * 1000:.0f} ms"
            print(f"| {fault} | {system} | {kind} | {len(samples)} | {times} | {lost} |")


def has_uid(uid: str) -> Callable[[Object], bool]:
    return lambda pod: bool(pod["metadata"]["uid"] == uid)


@contextmanager
def killed(pod: Object) -> Iterator[None]:
    processes.kill(pod)
    yield


def test_failover_time(cache: Cache) -> None:
    peer = Valkey(cache.kubectl)
    peer.start()
    trials = Trials(cache, peer)
    for system in trials.systems:
        keys.write(system.client(), keys.items("key", 100_000))

    try:
        for turn in range(ROUNDS):
            leaders = operator.leader()["spec"]["nodeName"]
            trials.unplug(leaders, "primary and leader unplugged")
            trials.strike("replica killed", turn, lambda shard: killed(shard.replica))
            leaders = operator.leader()["spec"]["nodeName"]
            others = [machine for machine in machines.workers() if machine != leaders]
            trials.unplug(others[turn % 2], "primary unplugged")
            trials.strike("primary killed", turn, lambda shard: killed(shard.primary))
            trials.strike("primary frozen", turn + 1, lambda it: processes.frozen(it.primary))
    finally:
        trials.report()

    for (fault, name, kind), samples in trials.samples.items():
        of_replica = fault.startswith("replica")
        for sample in samples if name == "ringcache" else []:
            if of_replica or kind == "WAIT 1":
                assert sample.lost_keys == 0, (fault, kind)
            if kind != "WAIT 1":
                assert sample.gap <= (0.1 if of_replica else 1.3), (fault, kind)
                assert sample.lost_seconds <= 0.01, (fault, kind)
