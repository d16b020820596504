"""One objective's Prometheus and API calls hang, and another must still decide every 15 s."""

import socket
import time
from itertools import pairwise
from typing import Any

import chart
import pods
from check import expect

TARGET = "p95=2s"
WATCHED_S = 100
PERIOD_S = 15
# A reconciler takes up a reading within a second, and the check asks twice a second.
TOLERANCE_S = 2


def webhook(address: str) -> Any:
    """Holds every write of the hanging objective's status."""
    rule = {"apiGroups": ["tailfit.dev"], "apiVersions": ["*"], "operations": ["UPDATE"]}
    hook = {
        "name": "hanging.tailfit.dev",
        "clientConfig": {"url": f"https://{address}"},
        "rules": [rule | {"resources": ["latencyobjectives/status"]}],
        "objectSelector": {"matchLabels": {"hangs": "true"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    kind = "ValidatingWebhookConfiguration"
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
    return head | {"metadata": {"name": "hanging"}, "webhooks": [hook]}


def intervals(leader: Any) -> list[float]:
    """The seconds between changes of the shop's measured CPU, which each decision renews."""
    changes: list[float] = []
    end, shown = time.monotonic() + WATCHED_S, None
    while time.monotonic() < end:
        lines = chart.metrics(leader).splitlines()
        used = [it for it in lines if it.startswith('tailfit_used_cpu_cores{objective="shop/shop"')]
        if used and shown and used != shown:
            changes.append(time.monotonic())
        shown = used or shown
        time.sleep(0.5)
    return [round(later - earlier, 1) for earlier, later in pairwise(changes)]


def check_hanging() -> None:
    node = pods.get("nodes")["items"][0]["status"]["addresses"][0]["address"]
    # The kernel accepts connections to it, and nothing ever reads them.
    with socket.create_server((node, 0), backlog=1000) as silent, pods.loaded(30):
        address = f"{node}:{silent.getsockname()[1]}"
        hanging = chart.objective(TARGET, name="a-hanging")
        hanging["metadata"]["labels"] = {"hangs": "true"}
        hanging["spec"]["sources"]["prometheus"] = f"http://{address}"
        try:
            chart.install(1)
            pods.apply([webhook(address), hanging])
            chart.ask(TARGET)
            chart.wait_for("ModelReady")
            (leader,) = chart.leaders()
            found = intervals(leader)
            log = [it for it in chart.log(leader) if it.get("objective") == "shop/a-hanging"]
        finally:
            pods.kubectl("delete", "validatingwebhookconfiguration/hanging", "--ignore-not-found")
            chart.uninstall()
    expect(any(it["event"] == "StatusUnwritten" for it in log), "one objective's calls hang", log)
    is_steady = len(found) >= 4 and all(abs(it - PERIOD_S) <= TOLERANCE_S for it in found)
    expect(is_steady, f"the other decides every {PERIOD_S} s: {found}", found)
