"""Calls kubectl."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection
from subprocess import PIPE
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

Object = dict[str, Any]

TIMEOUT_SECONDS = 180
# Tests poll these, and a new kubectl for each read would take much of a core.
POLLED = {
    "cacheclusters": "apis/ringcache.dev/v1alpha1",
    "endpointslices": "apis/discovery.k8s.io/v1",
    "leases": "apis/coordination.k8s.io/v1",
    **dict.fromkeys(("configmaps", "events", "pods", "secrets", "services"), "api/v1"),
}
SELECTORS = {"--selector": "labelSelector", "--field-selector": "fieldSelector"}


class KubectlError(Exception):
    """Holds what kubectl printed."""


@dataclass(frozen=True)
class Kubectl:
    namespace: str = "default"

    def run(self, *arguments: str, stdin: str = "") -> str:
        command = ["kubectl", "--namespace", self.namespace, *arguments]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        if done.returncode != 0:
            raise KubectlError(done.stderr)
        return done.stdout

    def apply(self, manifest: Object, *options: str) -> Object:
        arguments = ("apply", "--filename=-", "--output=json", *options)
        applied: Object = json.loads(self.run(*arguments, stdin=json.dumps(manifest)))
        return applied

    def get(self, kind: str, name: str) -> Object:
        if f"{kind}s" in POLLED:
            return self._read(f"{kind}s", f"/{name}")
        found: Object = json.loads(self.run("get", kind, name, "--output=json"))
        return found

    def items(self, kinds: str, *options: str) -> list[Object]:
        if kinds in POLLED:
            pairs = (option.split("=", 1) for option in options)
            query = urlencode({SELECTORS[flag]: value for flag, value in pairs})
            return list(self._read(kinds, f"?{query}")["items"])
        items: list[Object] = json.loads(self.run("get", kinds, "--output=json", *options))["items"]
        return items

    def names(self, kinds: str, *options: str) -> set[str]:
        return {item["metadata"]["name"] for item in self.items(kinds, *options)}

    def metrics_of(self, pod: str) -> str:
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}:9090/proxy/metrics"
        return self.run("get", f"--raw={path}")

    def _read(self, kinds: str, rest: str) -> Object:
        with closing(HTTPConnection("127.0.0.1", _proxy()[0], TIMEOUT_SECONDS)) as api:
            api.request("GET", f"/{POLLED[kinds]}/namespaces/{self.namespace}/{kinds}{rest}")
            response = api.getresponse()
            text = response.read().decode()
        if response.status != HTTPStatus.OK:
            raise KubectlError(text)
        found: Object = json.loads(text)
        # As kubectl does.
        for each in found.get("items", [found]):
            each["metadata"].pop("managedFields", None)
        return found


@cache
def _proxy() -> tuple[int, subprocess.Popen[str]]:
    """With its port. It ends when its input closes, and so however this process ends."""
    script = "kubectl proxy --port=0 --reject-methods='^[^G]' & exec >&-; read -r _; kill $!"
    proxy = subprocess.Popen(
        script, shell=True, stdin=PIPE, stdout=PIPE, text=True, start_new_session=True
    )
    assert proxy.stdout
    greeting = proxy.stdout.readline()
    assert greeting, "kubectl proxy did not start"
    return int(greeting.rpartition(":")[2]), proxy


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
