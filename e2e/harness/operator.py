"""The operator, as `e2e/run` installed it."""

from harness.kubectl import Kubectl, Object
from harness.waiting import wait_for

KUBECTL = Kubectl("ringcache-system")
DEPLOYMENT = "deployment/ringcache-operator"


def pod() -> Object:
    (only,) = KUBECTL.items("pods")
    return only


def machine() -> str:
    return str(pod()["spec"]["nodeName"])


def restart() -> None:
    KUBECTL.run("delete", "pods", "--all")
    wait_for("a new operator pod", lambda: KUBECTL.items("pods"))
    KUBECTL.run("wait", "--for=condition=Ready", "--timeout=60s", "pods", "--all")


def recent_log() -> str:
    return KUBECTL.run("logs", DEPLOYMENT, "--tail=60")
