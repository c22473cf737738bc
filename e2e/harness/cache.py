"""One CacheCluster, as its user sees it."""

import base64
import json
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from harness import processes
from harness.kubectl import Kubectl, Object, condition
from harness.waiting import wait_for

REDIS_PORT = 6379
CLUSTER_PORT = 6380
SLOTS = 16384
OWN_PASSWORD = "--password-file=/etc/ringcache/auth/password"
# Above the 5 s for which a node may hold a request.
CLIENT_TIMEOUT_SECONDS = 10
# Far below the 40 s or more that Kubernetes takes to notice a dead machine.
FAILOVER_SECONDS = 10


def manifest(name: str = "demo", **fields: object) -> Object:
    head = {"apiVersion": "ringcache.dev/v1alpha1", "kind": "CacheCluster"}
    return {**head, "metadata": {"name": name}, **fields}


def mounting(secret: str) -> Object:
    """A pod template that gives the nodes this Secret too, as /SECRET."""
    node = {"name": "node", "volumeMounts": [{"name": secret, "mountPath": f"/{secret}"}]}
    volume = {"name": secret, "secret": {"secretName": secret}}
    return {"spec": {"volumes": [volume], "containers": [node]}}


@dataclass(frozen=True)
class Cache:
    kubectl: Kubectl
    name: str = "demo"
    # The Secret and its key, if they are the user's own.
    password_at: tuple[str, str] | None = None
    # With it, clients use TLS.
    ca_file: Path | None = None

    def apply(self, **spec: object) -> None:
        self.kubectl.apply(manifest(self.name, spec=spec))

    def get(self) -> Object:
        return self.kubectl.get("cachecluster", self.name)

    def reason(self, name: str) -> str | None:
        """Of a condition, once it describes the latest spec. A true `Ready` says "Ready"."""
        cluster = self.get()
        found = condition(cluster, name)
        current = found.get("observedGeneration") == cluster["metadata"]["generation"]
        return found["reason"] if current else None

    def await_reason(self, name: str, reason: str, seconds: float = 60) -> None:
        wait_for(f"{name} to say {reason}", lambda: self.reason(name) == reason, seconds)

    def await_ready(self, seconds: float = 60) -> None:
        self.await_reason("Ready", "Ready", seconds)

    def change(self, seconds: float = 120, **spec: object) -> None:
        """Patches the spec, and waits until the cluster is as it says."""
        self.patch(**spec)
        self.await_ready(seconds)

    def patch(self, **spec: object) -> None:
        patch = json.dumps({"spec": spec})
        self.kubectl.run("patch", "cachecluster", self.name, "--type=merge", "--patch", patch)

    def uids(self) -> dict[str, str]:
        return {name: pod["metadata"]["uid"] for name, pod in self.pods().items()}

    def shares(self) -> list[int]:
        """How many slots each shard has."""
        topology = self.topology()
        shares, last = [0] * len(topology["shards"]), topology["ring"][-1][0] - SLOTS
        for position, owner in topology["ring"]:
            shares[owner], last = shares[owner] + position - last, position
        return shares

    def primaries(self) -> list[str]:
        return list(self.get()["status"]["primaries"])

    def topology(self) -> Object:
        stored = self.kubectl.get("configmap", f"{self.name}-topology")
        topology: Object = json.loads(stored["data"]["topology.json"])
        return topology

    def stored_primaries(self) -> list[str]:
        """Unlike the status, this needs no leader."""
        return [shard["primary"]["name"] for shard in self.topology()["shards"]]

    def pods(self) -> dict[str, Object]:
        pods = self.kubectl.items("pods", f"--selector=ringcache.dev/cluster={self.name}")
        return {pod["metadata"]["name"]: pod for pod in pods}

    def machines(self) -> dict[str, str]:
        """By pod, for those that are scheduled."""
        specs = ((name, pod["spec"]) for name, pod in self.pods().items())
        return {name: spec["nodeName"] for name, spec in specs if "nodeName" in spec}

    def routed(self) -> set[str]:
        """The pods that the cluster's Service leads to."""
        selector = f"--selector=kubernetes.io/service-name={self.name}"
        slices = self.kubectl.items("endpointslices", selector)
        return {to["targetRef"]["name"] for it in slices for to in it["endpoints"] or []}

    def await_promotion(self, shard: int, former: str, seconds: float = FAILOVER_SECONDS) -> str:
        """Gives the event's text."""
        wait_for("a new primary", lambda: self.stored_primaries()[shard] != former, seconds)
        about = f"primary {former} "
        return wait_for("an event", lambda: [e for e in self.events("Promoted") if about in e])[-1]

    def await_copies(self, keys: int) -> None:
        """Replication is asynchronous, and a fault takes what is still on its way."""
        client = self.cluster_client()
        replicas = [client.get_redis_connection(node) for node in client.get_replicas()]
        wait_for("the replicas", lambda: sum(replica.dbsize() for replica in replicas) == keys)

    def await_recovery(self, seconds: float = 120) -> None:
        """Unlike `await_ready`, it is not misled by a status from before a fault."""

        def is_whole() -> bool:
            shards = self.topology()["shards"]
            standings = [[it["standing"] for it in shard["replicas"]] for shard in shards]
            wanted = ["guard"] * self.get()["spec"]["replicasPerShard"]
            return all(it == wanted for it in standings) and self.reason("Ready") == "Ready"

        wait_for("every replica to be back", is_whole, seconds)

    def primary_on(self, machine: str) -> tuple[int, str]:
        """A shard, and its primary. If the machine has only replicas, one is made to take over."""
        there = sorted(pod for pod, its in self.machines().items() if its == machine)
        if not set(there) & set(self.stored_primaries()):
            shard = int(there[0].split("-")[-2])
            with processes.frozen(self.pods()[self.stored_primaries()[shard]]):
                wait_for("a failover", lambda: there[0] in self.stored_primaries())
            self.await_recovery()
        return next(it for it in enumerate(self.stored_primaries()) if it[1] in there)

    def await_even_primaries(self) -> None:
        """Until then the operator may switch one over by itself."""

        def is_even() -> bool:
            placed = self.machines()
            counts = Counter(placed[pod] for pod in self.primaries())
            loads = [counts[machine] for machine in placed.values()]
            return max(loads) - min(loads) <= 1

        wait_for("even primaries", is_even)
        self.await_ready()

    def failovers(self) -> list[str]:
        return self.events("Promoted") + self.events("ShardLost")

    def events(self, reason: str) -> list[str]:
        found = self.kubectl.items("events", f"--field-selector=reason={reason}")
        return [event["message"] for event in found]

    def ips(self) -> list[str]:
        return [pod["status"]["podIP"] for pod in self.pods().values()]

    def password(self) -> str:
        return self._secret(*(self.password_at or (f"{self.name}-auth", "password")))

    def save_identity(self, to: Path) -> Path:
        """The nodes' certificate and key."""
        to.write_text(self._secret(f"{self.name}-identity", "identity.pem"))
        return to

    def _secret(self, name: str, key: str) -> str:
        return base64.b64decode(self.kubectl.get("secret", name)["data"][key]).decode()

    def hot_keys(self, host: str, *options: str) -> str:
        """Asks from within a pod."""
        command = ("/cache-node", "hot-keys", host, *options)
        return self.kubectl.run("exec", f"{self.name}-0-0", "--", *command)

    def address(self, service: str | None = None) -> str:
        return str(self.kubectl.get("service", service or self.name)["spec"]["clusterIP"])

    def host(self) -> str:
        """What clients are given."""
        return f"{self.name}.{self.kubectl.namespace}.svc" if self.ca_file else self.address()

    def client(self, host: str | None = None) -> redis.Redis:
        return redis.Redis(host or self.host(), REDIS_PORT, **self._options(self.password()))

    def connect_once(self, host: str, password: str) -> redis.Redis:
        """It tries nothing twice."""
        return redis.Redis(host, REDIS_PORT, retry=Retry(NoBackoff(), 0), **self._options(password))

    def client_of(self, pod: str) -> redis.Redis:
        return self.client(self.pods()[pod]["status"]["podIP"])

    def key_of(self, shard: int) -> str:
        """It is a hash tag too, so that any suffix keeps it in that shard."""
        ring = self.topology()["ring"]
        tags = (f"{{{n}}}" for n in count())

        def owner(slot: int) -> object:
            return next((owner for at, owner in ring if at >= slot), ring[0][1])

        return next(tag for tag in tags if owner(key_slot(tag.encode())) == shard)

    def cluster_client(self) -> redis.RedisCluster:
        return redis.RedisCluster(self.host(), CLUSTER_PORT, **self._options(self.password()))

    def _options(self, password: str) -> Object:
        tls = {"ssl": True, "ssl_ca_certs": str(self.ca_file)} if self.ca_file else {}
        return {"password": password, "socket_timeout": CLIENT_TIMEOUT_SECONDS, **tls}
