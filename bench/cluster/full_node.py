"""The operator and `release` on a node that has no room for another pod."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chart
import pods
import shop
from check import expect

TARGET = "p95=2s"
SIZE = 0.1
SETTING = dict.fromkeys(pods.SERVICES, pods.Scaled(cpu=SIZE, target=2.0, replicas=1))


def ask(**catalog: object) -> None:
    objective = chart.objective(TARGET)
    objective["spec"]["services"] = {"catalog": catalog}
    pods.apply([objective])


def replicas() -> int:
    return int(pods.get("deployment/catalog")["spec"]["replicas"])


def acting() -> Any:
    return next((it for it in chart.status().get("conditions", []) if it["type"] == "Acting"), {})


def free_millicores() -> int:
    (node,) = pods.get("nodes")["items"]
    placed = [
        it
        for it in pods.get("pods", "--all-namespaces")["items"]
        if it["spec"].get("nodeName") and it["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    containers = (it for pod in placed for it in pod["spec"]["containers"])
    requests = (it["resources"].get("requests", {}) for it in containers)
    reserved = sum(pods.cores(it.get("cpu", "0")) for it in requests)
    return round(1000 * (pods.cores(node["status"]["allocatable"]["cpu"]) - reserved))


@contextmanager
def filled() -> Iterator[None]:
    """A pod reserves the rest of the node's CPU. It has no image, so it uses none."""
    container = {"name": "filler", "image": "local.test/none", "imagePullPolicy": "Never"}
    resources = {"resources": {"requests": {"cpu": f"{free_millicores()}m"}}}
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "filler", "namespace": "shop"}}
    pods.apply([head | {"spec": {"containers": [container | resources]}}])
    try:
        pods.wait(lambda: pods.get("pod/filler")["spec"].get("nodeName"), "the node is full", 30)
        yield
    finally:
        pods.kubectl("delete", "pod/filler", "--now")


def check_pending_pods() -> None:
    ask(mode="Replicas")
    chart.wait_for("Acting")
    with filled():
        ask(mode="Replicas", minReplicas=3)
        pods.wait(lambda: pods.look()["pending"] == 2, "two pods are Pending")
        pods.wait(lambda: acting().get("reason") == "Unschedulable", "it notices", 30)
        expect("Insufficient cpu" in acting()["message"], "the condition gives the cause", acting())
        said = shop.run("tailfit", "explain", "catalog", "--namespace=shop")
        expect("1 of 3 pods is ready" in said, "explain counts no Pending pod as capacity", said)
        events = pods.get("events", "--field-selector=reason=Held")["items"]
        is_told = any("Insufficient cpu" in it["message"] for it in events)
        expect(is_told, "an Event gives the cause", events)

        # With no surge, this rollout needs no room. Only the Pending pods are in its way.
        strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        patch = json.dumps({"spec": {"strategy": strategy}})
        pods.kubectl("patch", "deployment/catalog", "--patch", patch)
        pods.kubectl("rollout", "restart", "deployment/catalog")
        pods.kubectl("rollout", "status", "deployment/catalog", "--timeout=150s")
        expect(replicas() == 1, "it withdraws its pods, and the rollout ends", replicas())


def check_release() -> None:
    ask(mode="ReplicasAndSize", minCpu=2 * SIZE, maxCpu=2 * SIZE, maxReplicas=1)
    pods.wait(lambda: pods.look()["ready"]["catalog"] == 2 * SIZE, "a pod is resized in place")
    chart.scale(0)
    with filled():
        command = ["tailfit", "release", "--namespace=shop", "--wait=20s", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
        expect("Insufficient cpu" in done.stderr, "release says what it waits for", done.stderr)
        (catalog,) = json.loads(done.stdout)["namespaces"][0]["workloads"]
        expect("could not safely" in catalog["left"], "it ends, and says what is left", catalog)
        expect(replicas() == 1, "it withdraws the pod that it added", replicas())
        expect(pods.look()["ready"]["catalog"] == 2 * SIZE, "the large pod stays", pods.look())


def check_full_node() -> None:
    pods.deploy(SETTING)
    try:
        with pods.loaded(10):
            chart.install(1)
            check_pending_pods()
            check_release()
    finally:
        chart.uninstall()
        pods.deploy(None)
