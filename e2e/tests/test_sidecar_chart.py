"""The Helm templates that add a sidecar to a pod."""

import json
from pathlib import Path

import pytest

from harness import application, chart, metrics, processes
from harness.cache import Cache
from harness.certificates import Issuer
from harness.kubectl import Kubectl, Object
from harness.waiting import hold, wait_for


def test_the_plain_manifest_has_the_sidecar_that_the_chart_gives() -> None:
    plain, charted = application.example("sharded")[1], application.from_chart()
    assert plain["spec"]["template"] == charted["spec"]["template"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cluster": None}, "set `cluster`"),
        ({"image": ""}, "set `image`"),
        ({"nearcache": {"size": "1Mi"}}, "no setting `nearcache`"),
        ({"ports": {"resp": 1}}, "no setting `ports.resp`; there are http, memcached"),
        ({"nearCache": "16Mi"}, "write `nearCache` like"),
        ({"memory": "31Mi"}, "`memory` must be from 32Mi to 1Ti"),
        ({"memory": "1.5Ti"}, "`memory` must be from 32Mi to 1Ti"),
        ({"memory": "1GB"}, "written like 256Mi"),
        ({"requests": {"memory": "1G"}}, "`requests.memory` is above `memory`"),
        ({"workers": 17}, "`workers` must be from 1 to 16"),
        ({"nearCache": {"size": "65Mi"}}, "a quarter of `memory`"),
        ({"nearCache": {"size": 16}}, "must be from 64Ki"),
        ({"nearCache": {"size": "1Mi", "stalenessMs": "1s"}}, "a number from 1 to 3600000"),
    ],
)
def test_a_bad_setting_is_refused(settings: Object, message: str) -> None:
    with pytest.raises(chart.HelmError, match=message):
        application.from_chart(**settings)


def test_settings_at_their_bounds_are_taken() -> None:
    application.from_chart(memory="32Mi", workers=2, nearCache={"size": "64Ki", "stalenessMs": 1})
    application.from_chart(memory=1 << 40, nearCache={"size": "0.25Ti"})


def test_the_application_waits_for_a_sidecar_that_has_its_own_settings(kubectl: Kubectl) -> None:
    literals = ("--from-literal=word=open sesame", "--from-literal=other=private")
    kubectl.run("create", "secret", "generic", "mine", *literals)
    secret = {"name": "mine", "key": "word"}
    deployment = application.from_chart(
        cluster=f"demo.{kubectl.namespace}",
        passwordSecret=secret,
        memory=64 << 20,
        nearCache={"size": "8Mi", "stalenessMs": 3_600_000},
        ports={"redis": 7000, "metrics": 7001},
    )
    application.apply(kubectl, deployment)

    def runs(containers: str) -> bool:
        statuses = (
            it for pod in application.pods(kubectl) for it in pod["status"].get(containers, [])
        )
        return any("running" in status["state"] for status in statuses)

    wait_for("the sidecar", lambda: runs("initContainerStatuses"))
    hold("the application waits for the cluster", lambda: not runs("containerStatuses"), seconds=3)
    Cache(kubectl).apply(shards=1, replicasPerShard=0, passwordSecret=secret)
    (pod,) = application.await_pods(kubectl)

    client = application.redis_client(pod, port=7000)
    client.set("key", "value")
    assert [client.get("key") for _ in range(100)] == [b"value"] * 100
    assert metrics.value(pod, 'near_cache_reads_total{outcome="hit"}') > 90
    assert pod["spec"]["initContainers"][0]["resources"]["limits"] == {"memory": str(64 << 20)}
    mounted = (processes.on_host(pod) / "root/etc/ringcache").glob("[!.]*")
    assert [file.name for file in mounted] == ["password"]
    assert processes.restarts(pod) == 0


def test_a_sidecar_uses_tls_and_follows_a_new_password(kubectl: Kubectl, tmp_path: Path) -> None:
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}}
    kubectl.apply(head | {"stringData": Issuer.create(tmp_path).issue("demo")})
    cache = Cache(kubectl)
    cache.apply(shards=1, replicasPerShard=0, tls={"secretName": "tls"})
    application.apply(kubectl, application.from_chart(caSecret={"name": "tls"}))
    (pod,) = application.await_pods(kubectl)
    client, mounted = application.redis_client(pod), processes.on_host(pod) / "root/etc/ringcache"
    assert client.set("key", "value")
    assert {file.name for file in mounted.glob("[!.]*")} == {"password", "ca.crt"}

    patch = json.dumps({"stringData": {"password": "second"}})
    kubectl.run("patch", "secret", "demo-auth", "--type=merge", "--patch", patch)
    # Otherwise the kubelet takes a minute.
    kubectl.run("annotate", "pods", "--all", "refreshed=1")
    wait_for("the new password", lambda: (mounted / "password").read_text() == "second", 100)
    # Its successor has never known the old one, and the sidecar must make new links.
    before = cache.uids()
    cache.change(memory="300Mi")
    assert not set(cache.uids().values()) & set(before.values())
    assert client.get("key") == b"value"
