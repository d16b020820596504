"""`tailfit scan` with no flags on both testbeds. Its patch is applied, and then KRR's."""

import json
import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import backfill
import news
import news_patches
import pods
import shop
from check import expect
from store import FOLDER, kept

RATE = 20
WARM_UP_S = 100
MEASURED_S = 120
IDLE = "while true; do sleep 1; done"
# Each new pod needs 60 MiB once, and then rests.
PEAK = "dd if=/dev/zero of=/dev/null bs=60M count=1 || { sleep 1; exit 137; }"
HUNGRY = f"[ -e /state/ran ] || {{ touch /state/ran; {PEAK}; }}; {IDLE}"


def container(name: str, script: str, memory: str) -> Any:
    resources = {"requests": {"cpu": "30m", "memory": memory}, "limits": {"memory": memory}}
    return {
        "name": name,
        "image": "local.test/testbed:local",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "resources": resources,
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
    }


def template(name: str, containers: list[Any], **more: object) -> Any:
    volumes = [{"name": "state", "emptyDir": {}}]
    spec = {
        "containers": containers,
        "volumes": volumes,
        "terminationGracePeriodSeconds": 0,
        **more,
    }
    return {"metadata": {"labels": {"app": name}}, "spec": spec}


def extras() -> list[Any]:
    """A workload with a sidecar under an HPA, one that was OOM-killed, and a CronJob."""

    def deployment(name: str, pod: Any) -> Any:
        spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
        return news.resource("apps/v1", "Deployment", name, spec)

    sidecar = container("log-agent", IDLE, "128Mi") | {"restartPolicy": "Always"}
    worker = template("worker", [container("app", IDLE, "256Mi")], initContainers=[sidecar])
    run = template("report", [container("app", "sleep 30", "64Mi")], restartPolicy="Never")
    job = {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": run}}}
    return [
        deployment("worker", worker),
        news.resource(
            "autoscaling/v2", "HorizontalPodAutoscaler", "worker", pods.hpa("worker", 0.5)["spec"]
        ),
        deployment("hungry", template("hungry", [container("app", HUNGRY, "32Mi")])),
        news.resource("batch/v1", "CronJob", "report", job),
    ]


def restarts() -> dict[str, int]:
    """By pod, for the pods that have any."""
    found = {
        pod["metadata"]["name"]: sum(it["restartCount"] for it in statuses)
        for pod in pods.get("pods", "--all-namespaces")["items"]
        if (statuses := pod["status"].get("containerStatuses"))
    }
    return {name: count for name, count in found.items() if count}


def requested() -> list[float]:
    """The cores and the MiB that the news site's namespace requests."""
    totals = shop.tailfit("scan", "--namespace", news.NAMESPACE, "--no-traces")["totals"]
    return [totals["current_cpu"], totals["current_memory_mib"]]


def after(change: Callable[[], None]) -> dict[str, Any]:
    """Clients' p95 once the pods that `change` starts are warm."""
    with news.start_load("daytime", RATE, WARM_UP_S, seed=0) as load:
        time.sleep(3)
        change()
        news.wait_for_rollouts()
        failed = json.loads(load.communicate()[0])["failed"]
    (result,) = news.load("daytime", [RATE], MEASURED_S, seed=1)
    figures = {"p95": result["latency_ms"]["p95"], "failed": failed + result["failed"]}
    return figures | {"restarts": restarts(), "requested": requested()}


def krr_patch(used: list[Any], scan: Any) -> str:
    """KRR's rule for the news site's Deployments, from the same minutes. It skips an HPA's."""
    documents = []
    for workload in scan["workloads"]:
        name = workload["name"]
        is_own = (workload["namespace"], workload["kind"]) == (news.NAMESPACE, "Deployment")
        if not is_own or name in ("worker", "prometheus"):
            continue
        own = {
            it["metric"]["__name__"]: backfill.repeated(it)[:10]
            for it in used
            if it["metric"].get("pod", "").startswith(f"{name}-")
            and it["metric"].get("container") == "app"
        }
        counter = own["container_cpu_usage_seconds_total"]
        cpu = max(0.01, *((b - a) / 60 for a, b in pairwise(counter)))
        peak = max(own["container_memory_working_set_bytes"]) / 2**20
        memory = f"{math.ceil(max(100, 1.15 * peak))}Mi"
        requests = {"cpu": f"{math.ceil(1000 * cpu)}m", "memory": memory}
        resources = {"requests": requests, "limits": {"cpu": None, "memory": memory}}
        spec = {"template": {"spec": {"containers": [{"name": "app", "resources": resources}]}}}
        documents.append(json.dumps(news.resource("apps/v1", "Deployment", name, spec)))
    return "\n---\n".join(documents)


def check_listing(scan: Any) -> None:
    rows = {(it["namespace"], it["name"]): it for it in scan["workloads"]}
    objects = pods.get("deployments,cronjobs", "--all-namespaces")["items"]
    names = {(it["metadata"]["namespace"], it["metadata"]["name"]) for it in objects}
    expect(names <= set(rows), "every workload is listed", sorted(names - set(rows)))
    sidecars = [it["name"] for it in rows[news.NAMESPACE, "worker"]["containers"]]
    expect(sidecars == ["app", "log-agent"], "a native sidecar is listed", sidecars)
    first = scan["workloads"][0]
    is_first = first["name"] == "hungry" and "oom-killed" in first["containers"][0]["risks"]
    expect(is_first, "the killed container comes first", first)


def check_scan() -> None:
    """The history is minutes long, so only the killed container may change."""
    pods.apply(extras())
    pods.wait(lambda: any(it.startswith("hungry") for it in restarts()), "a container is killed")
    scan = shop.tailfit("scan")
    check_listing(scan)
    changed = [it["name"] for it in scan["workloads"] if it["monthly_saving"]]
    expect(changed == ["hungry"], "nothing is cut on a short history", changed)
    expect(scan["nodes"]["needed"] == 1, "the pods need the one node", scan["nodes"])
    news_patches.apply(shop.run("tailfit", "scan", "--namespace=news", "--output=patch"))
    limits = pods.get("deployment", "hungry", namespace=news.NAMESPACE)["spec"]["template"]["spec"]
    limit = limits["containers"][0]["resources"]["limits"]["memory"]
    expect(limit == "165Mi", "the API server takes the patch", limit)


def measure() -> dict[str, Any]:
    # The node has room for both testbeds only if the idle one requests little.
    pods.kubectl("set", "resources", "deployment", *pods.SERVICES, "--requests=cpu=10m")
    pods.kubectl("scale", "deployment", *pods.SERVICES, "--replicas=1")
    pods.apply(extras())
    results = {"Before": after(lambda: None)}
    used = backfill.measured(news.url("prometheus"), MEASURED_S)
    with backfill.week_of(news.url("prometheus"), MEASURED_S):
        scan = shop.tailfit("scan", "--report", FOLDER / "scan.html")
        patch = shop.run("tailfit", "scan", "--namespace=news", "--output=patch")
    (FOLDER / "scan-patch.yaml").write_text(patch)
    check_listing(scan)
    results["tailfit"] = after(lambda: news_patches.apply(patch))
    results["KRR"] = after(lambda: news_patches.apply(krr_patch(used, scan)))
    return {"scan": scan, "results": results}


def report() -> None:
    try:
        with news.brought_up():
            found = kept("scan", measure)
    finally:
        pods.deploy(None)
    bases = {
        it["name"]: it["basis"] for it in found["scan"]["workloads"] if it["namespace"] == "news"
    }
    print(f"Bases: {bases}\n\n| Sizes | Cores | MiB | p95, ms | Failed | Restarts |")
    for name, it in found["results"].items():
        cells = [name, *it["requested"], f"{it['p95']:.0f}", it["failed"], it["restarts"]]
        print(f"| {' | '.join(map(str, cells))} |")
