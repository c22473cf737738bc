"""Calls Helm."""

import subprocess
from pathlib import Path

import yaml

from harness.kubectl import Object

ROOT = Path(__file__).parents[2]
PATH = ROOT / "charts/ringcache"


class HelmError(Exception):
    """Holds what Helm printed."""


def helm(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run(["helm", *arguments], input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        raise HelmError(done.stderr)
    return done.stdout


def render(kind: str, *options: str) -> list[Object]:
    text = helm("template", "ringcache", str(PATH), "--namespace=ringcache-system", *options)
    return [found for found in yaml.safe_load_all(text) if found and found["kind"] == kind]
