"""The metrics, and the chart's alerts and dashboard."""

import json
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import yaml

from harness import chart, machines, operator, prometheus
from harness.cache import Cache
from harness.prometheus import Prometheus
from harness.traffic import traffic
from harness.waiting import wait_for

ALERT_TESTS = Path(__file__).with_name("alerts.test.yaml")


def test_every_alert_has_a_runbook_entry_and_passes_its_test(tmp_path: Path) -> None:
    values = "--set=monitoring.alerts=true,monitoring.runbookURL=monitoring.md"
    (rule,) = chart.render("PrometheusRule", values)
    alerts = [alert for group in rule["spec"]["groups"] for alert in group["rules"]]
    headings = re.findall(r"^### (\w+)$", (chart.ROOT / "docs/monitoring.md").read_text(), re.M)
    links = [alert["annotations"]["runbook_url"] for alert in alerts]
    assert links == [f"monitoring.md#{heading.lower()}" for heading in headings]

    cases = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == set(headings)
    prometheus.write_rules(tmp_path)
    subprocess.run(["promtool", "test", "rules", shutil.copy(ALERT_TESTS, tmp_path)], check=True)


def test_prometheus_fills_the_dashboard_and_alerts_of_an_unplugged_machine(
    cache: Cache, tmp_path: Path
) -> None:
    namespace = cache.kubectl.namespace
    own = f'cache_namespace="{namespace}"'
    with prometheus.running(tmp_path) as server:
        with traffic(cache):
            for query in dashboard_queries(namespace):
                wait_for(f"data for {query}", partial(has_data, server, query), seconds=20)
            cache.change(shards=2)
        moved = f"sum(ringcache_operator_moved_slots_total{{{own}}}) == {16384 // 3}"
        wait_for("the moves to be counted", lambda: server.query(moved), seconds=5)
        assert not server.query(f'ALERTS{{alertstate="firing", {own}}}')

        leader = operator.leader()["metadata"]["name"]
        for page in (operator.KUBECTL.metrics_of(leader), cache.kubectl.metrics_of("demo-0-0")):
            subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)

        def firing(alert: str) -> set[str]:
            found = server.query(f'ALERTS{{alertname="{alert}", alertstate="firing", {own}}}')
            return {series["metric"].get("pod") for series in found}

        placed = cache.machines()
        machine = placed[cache.primaries()[0]]
        there = {pod for pod in placed if placed[pod] == machine}
        with machines.unplugged(machine):
            cut = time.monotonic()
            wait_for("the failover's alert", lambda: firing("RingcacheFailover"), seconds=15)
            wait_for("the pods' alerts", lambda: firing("RingcacheNodeUnreachable") == there, 30)
            print(f"\nunplugged to alert: {time.monotonic() - cut:.0f} s")
    operator.leader()


def dashboard_queries(namespace: str) -> list[str]:
    (config,) = chart.render("ConfigMap", "--set=monitoring.dashboard=true")
    text = config["data"]["ringcache.json"].replace("$__rate_interval", "1m")
    panels = json.loads(text.replace("$namespace", namespace).replace("$cache", "demo"))["panels"]
    return [target["expr"] for it in panels if it["type"] != "row" for target in it["targets"]]


def has_data(server: Prometheus, query: str) -> bool:
    return any(series["value"][1] != "NaN" for series in server.query(query))
