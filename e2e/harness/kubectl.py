"""Calls kubectl."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

Object = dict[str, Any]


class KubectlError(Exception):
    """Holds what kubectl printed."""


@dataclass(frozen=True)
class Kubectl:
    namespace: str = "default"

    def run(self, *arguments: str, stdin: str = "") -> str:
        command = ["kubectl", "--namespace", self.namespace, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=180)
        if done.returncode != 0:
            raise KubectlError(done.stderr)
        return done.stdout

    def apply(self, manifest: Object, *options: str) -> Object:
        arguments = ("apply", "--filename=-", "--output=json", *options)
        applied: Object = json.loads(self.run(*arguments, stdin=json.dumps(manifest)))
        return applied

    def get(self, kind: str, name: str) -> Object:
        found: Object = json.loads(self.run("get", kind, name, "--output=json"))
        return found

    def items(self, kinds: str, *options: str) -> list[Object]:
        items: list[Object] = json.loads(self.run("get", kinds, "--output=json", *options))["items"]
        return items

    def names(self, kinds: str, *options: str) -> set[str]:
        return {item["metadata"]["name"] for item in self.items(kinds, *options)}

    def metrics_of(self, pod: str) -> str:
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}:9090/proxy/metrics"
        return self.run("get", f"--raw={path}")


def in_new_namespace() -> Iterator[Kubectl]:
    """For a fixture. The namespace admits only pods that meet the restricted standard."""
    kubectl = Kubectl(f"test-{uuid4().hex[:8]}")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": kubectl.namespace, "labels": labels}
    kubectl.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    yield kubectl
    kubectl.run("delete", "namespace", kubectl.namespace, "--wait=false")


def condition(of: Object, name: str) -> Object:
    """Empty if the object has no such condition."""
    conditions = of.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == name), {})
