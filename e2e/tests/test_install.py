"""The chart, the rendered manifest and the examples."""

import subprocess

import pytest
import yaml

from harness import chart, keys, operator
from harness.cache import Cache
from harness.kubectl import Kubectl


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("replicas=-1", "replicas"),
        ("image.pullPolicy=Sometimes", "IfNotPresent"),
        ("watchNamespaces=shop", "want array"),
        ("monitoring.podMonitor=true", "'podMonitor' not allowed"),
    ],
)
def test_a_bad_value_is_refused(value: str, message: str) -> None:
    with pytest.raises(chart.HelmError, match=message):
        chart.render("Deployment", f"--set={value}")


def test_the_notes_warn_of_an_unknown_value_and_of_no_other() -> None:
    upgrade = ("upgrade", operator.RELEASE, str(chart.PATH), "--dry-run=client")
    notes = operator.helm(*upgrade, "--set=watchNamespace=shop").partition("NOTES:")[2]
    assert notes.count("WARNING") == 1
    assert 'no value "watchNamespace"' in notes


def test_a_release_that_has_only_the_first_charts_values_renders_the_same() -> None:
    """`helm upgrade --reuse-values` brings no defaults for values that are new."""
    values = yaml.safe_load((chart.PATH / "values.yaml").read_text())
    unset = [f"--set={name}=null" for name in values.keys() - {"image", "replicas", "resources"}]
    template = ("template", str(chart.PATH))
    assert chart.helm(*template, *unset) == chart.helm(*template)


def test_a_cache_outlives_the_chart_and_the_rendered_manifest_takes_over(kubectl: Kubectl) -> None:
    cache, written = Cache(kubectl), keys.items("key", 1000)
    cache.apply(shards=1)
    cache.await_ready()
    keys.write(cache.client(), written)
    before = cache.uids()
    values = "--set=image.repository=localhost/ringcache,image.tag=e2e"
    rendered = subprocess.check_output([chart.ROOT / "scripts/render-manifest", values], text=True)
    # Deleting these two would end every cache, and the other tests' namespace for the operator.
    kept = ("Namespace", "CustomResourceDefinition")
    rest = [it for it in yaml.safe_load_all(rendered) if it["kind"] not in kept]

    with operator.uninstalled():
        keys.assert_held(cache.client(), written)
        try:
            operator.KUBECTL.run("apply", "--filename=-", stdin=rendered)
            cache.change(replicasPerShard=2)
        finally:
            operator.KUBECTL.run("delete", "--filename=-", stdin=yaml.safe_dump_all(rest))
    assert before.items() < cache.uids().items()
    keys.assert_held(cache.client(), written)


def test_every_example_serves(kubectl: Kubectl) -> None:
    examples = chart.ROOT / "examples"
    kubectl.run("apply", f"--filename={examples}")
    names = kubectl.names("cacheclusters")
    assert len(names) == len(list(examples.glob("*.yaml")))
    for name in names:
        cache = Cache(kubectl, name)
        cache.await_ready()
        assert cache.client().set("key", "value")
