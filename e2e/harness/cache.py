"""One CacheCluster, as its user sees it."""

import base64
from dataclasses import dataclass

import redis

from harness.kubectl import Kubectl, Object, condition
from harness.waiting import wait_for

REDIS_PORT = 6379
CLUSTER_PORT = 6380
# Above the 5 s for which a node may hold a request.
CLIENT_TIMEOUT_SECONDS = 10


def manifest(name: str = "demo", **fields: object) -> Object:
    head = {"apiVersion": "ringcache.dev/v1alpha1", "kind": "CacheCluster"}
    return {**head, "metadata": {"name": name}, **fields}


@dataclass(frozen=True)
class Cache:
    kubectl: Kubectl
    name: str = "demo"

    def apply(self, **spec: object) -> None:
        self.kubectl.apply(manifest(self.name, spec=spec))

    def get(self) -> Object:
        return self.kubectl.get("cachecluster", self.name)

    def reason(self, name: str) -> str | None:
        """Of a condition, once it describes the latest spec. A true one's reason is its name."""
        cluster = self.get()
        found = condition(cluster, name)
        current = found.get("observedGeneration") == cluster["metadata"]["generation"]
        return found["reason"] if current else None

    def await_reason(self, name: str, reason: str, seconds: float = 60) -> None:
        wait_for(f"{name} to say {reason}", lambda: self.reason(name) == reason, seconds)

    def await_ready(self, seconds: float = 60) -> None:
        self.await_reason("Ready", "Ready", seconds)

    def primaries(self) -> list[str]:
        return list(self.get()["status"]["primaries"])

    def pods(self) -> dict[str, Object]:
        pods = self.kubectl.items("pods", f"--selector=ringcache.dev/cluster={self.name}")
        return {pod["metadata"]["name"]: pod for pod in pods}

    def machines(self) -> dict[str, str]:
        """By pod."""
        return {name: pod["spec"]["nodeName"] for name, pod in self.pods().items()}

    def events(self, reason: str) -> list[str]:
        found = self.kubectl.items("events", f"--field-selector=reason={reason}")
        return [event["message"] for event in found]

    def password(self) -> str:
        secret = self.kubectl.get("secret", f"{self.name}-auth")
        return base64.b64decode(secret["data"]["password"]).decode()

    def address(self, service: str | None = None) -> str:
        return str(self.kubectl.get("service", service or self.name)["spec"]["clusterIP"])

    def client(self, host: str | None = None) -> redis.Redis:
        return redis.Redis(
            host=host or self.address(),
            port=REDIS_PORT,
            password=self.password(),
            socket_timeout=CLIENT_TIMEOUT_SECONDS,
        )

    def cluster_client(self) -> redis.RedisCluster:
        return redis.RedisCluster(
            host=self.address(),
            port=CLUSTER_PORT,
            password=self.password(),
            socket_timeout=CLIENT_TIMEOUT_SECONDS,
        )
