"""A real Prometheus, which scrapes and alerts as the chart's objects say."""

import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from harness import chart
from harness.kubectl import Object
from harness.waiting import wait_for


@dataclass(frozen=True)
class Prometheus:
    address: str

    def query(self, expression: str) -> list[Object]:
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
            series: list[Object] = json.load(answer)["data"]["result"]
        return series


def write_rules(directory: Path) -> Path:
    (rule,) = chart.render("PrometheusRule", "--set=monitoring.alerts=true")
    path = directory / "alerts.yaml"
    path.write_text(yaml.safe_dump(rule["spec"]))
    return path


@contextmanager
def running(directory: Path) -> Iterator[Prometheus]:
    monitors = chart.render("PodMonitor", "--set=monitoring.podMonitors=true")
    config = {
        # More often than the chart asks for, to spare the wait.
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(write_rules(directory))],
        "scrape_configs": [_scrape_config(monitor) for monitor in monitors],
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        prometheus = Prometheus(f"127.0.0.1:{free.getsockname()[1]}")
    command = ["prometheus", f"--web.listen-address={prometheus.address}", "--log.level=error"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            wait_for("a scrape", lambda: prometheus.query("up == 1"), despite=(OSError,))
            yield prometheus
        finally:
            process.kill()


def _scrape_config(monitor: Object) -> Object:
    """What the Prometheus Operator makes of a PodMonitor."""
    spec = monitor["spec"]
    (endpoint,) = spec["podMetricsEndpoints"]
    own = {"matchNames": [monitor["metadata"]["namespace"]]}
    selector = ",".join(f"{key}={value}" for key, value in spec["selector"]["matchLabels"].items())
    discovery = {
        "role": "pod",
        "kubeconfig_file": os.environ["KUBECONFIG"],
        "namespaces": {"names": spec.get("namespaceSelector", own).get("matchNames", [])},
        "selectors": [{"role": "pod", "label": selector}],
    }
    port = "__meta_kubernetes_pod_container_port_name"
    relabelings = [
        {"action": "keep", "sourceLabels": [port], "regex": endpoint["port"]},
        {"targetLabel": "namespace", "sourceLabels": ["__meta_kubernetes_namespace"]},
        {"targetLabel": "pod", "sourceLabels": ["__meta_kubernetes_pod_name"]},
        *endpoint["relabelings"],
    ]
    return {
        "job_name": monitor["metadata"]["name"],
        "kubernetes_sd_configs": [discovery],
        "relabel_configs": [{_snake_case(key): it[key] for key in it} for it in relabelings],
    }


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()
