"""Reads one series from a pod's metrics."""

import http.client
from contextlib import closing

from harness.kubectl import Object


def value(pod: Object, series: str) -> float:
    """Of a node or a sidecar. The series is written as it is served, less `ringcache_`."""
    containers = [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]
    port = next(it for it in containers[0]["ports"] if it["name"].endswith("metrics"))
    address = (pod["status"]["podIP"], port["containerPort"])
    with closing(http.client.HTTPConnection(*address, timeout=10)) as server:
        server.request("GET", "/metrics")
        lines = server.getresponse().read().decode().splitlines()
    (found,) = (line for line in lines if line.startswith(f"ringcache_{series} "))
    return float(found.split()[-1])
