"""The Helm templates that add a sidecar to a pod."""

import pytest

from harness import application, chart, metrics, processes
from harness.cache import Cache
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
    ],
)
def test_a_bad_setting_is_refused(settings: Object, message: str) -> None:
    with pytest.raises(chart.HelmError, match=message):
        application.from_chart(**settings)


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
