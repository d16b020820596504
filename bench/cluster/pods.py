"""The shop's pods and HPAs, as the operator's benchmarks set and watch them."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shop

SERVICES = ["storefront", "catalog", "pricing", "search", "orders", "mailer"]
DEPLOYED = Path(__file__).absolute().parents[2] / "crates/testbed/shop.yaml"
SAMPLE_EVERY_S = 2


@dataclass(frozen=True)
class Scaled:
    """One service under an HPA. Each pod's limit is its request."""

    cpu: float
    target: float
    replicas: int


def kubectl(*arguments: object, namespace: str = "shop") -> str:
    return shop.run("kubectl", f"--namespace={namespace}", *arguments)


def get(*arguments: object, namespace: str = "shop") -> Any:
    return json.loads(kubectl("get", *arguments, "--output=json", namespace=namespace))


def apply(objects: list[Any]) -> None:
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    command = ["kubectl", "apply", "--server-side", "--force-conflicts", "--filename=-"]
    subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)


def wait(holds: Callable[[], object], what: str, limit_s: float = 240) -> float:
    """The seconds until it holds."""
    began = time.monotonic()
    while not holds():
        if time.monotonic() - began > limit_s:
            raise SystemExit(f"not true after {limit_s} s: {what}")
        time.sleep(1)
    return time.monotonic() - began


def hpa(name: str, target: float, namespace: str = "shop") -> Any:
    aim = {"type": "Utilization", "averageUtilization": round(100 * target)}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": 1,
        "maxReplicas": 20,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": aim}}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}},
    }
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return head | {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def deploy(setting: dict[str, Scaled] | None) -> None:
    """New pods, under HPAs. With no setting, as the shop was deployed."""
    kubectl("delete", "hpa", "--all")
    kubectl("delete", "deployments", *SERVICES, "--cascade=foreground")
    listed = kubectl("create", "--dry-run=client", "--filename", DEPLOYED, "--output=json")
    objects = [it for it in documents(listed) if it["kind"] == "Deployment"]
    for it in objects if setting else []:
        own = (setting or {})[it["metadata"]["name"]]
        resources = it["spec"]["template"]["spec"]["containers"][0]["resources"]
        resources["requests"]["cpu"] = resources["limits"]["cpu"] = f"{round(1000 * own.cpu)}m"
        it["spec"]["replicas"] = own.replicas
    apply(objects)
    for name in SERVICES:
        kubectl("rollout", "status", f"deployment/{name}", "--timeout=120s")
    # A Service leads to a pod only some time after that is ready.
    trial = ["tailfit-testbed", "load", shop.url("storefront"), "--rps=20", "--seconds=1"]
    wait(lambda: shop.run(*trial, statuses=(0, 1)), "the shop answers")


def add_hpas(setting: dict[str, Scaled]) -> None:
    apply([hpa(name, it.target) for name, it in setting.items()])


def documents(text: str) -> Iterator[Any]:
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield from document.get("items", [document])
        text = text[end:]


def cores(quantity: str) -> float:
    return int(quantity[:-1]) / 1000 if quantity.endswith("m") else float(quantity)


def look(namespace: str = "shop", services: Sequence[str] = SERVICES) -> dict[str, Any]:
    """By service, the CPU that its pods request and that its ready pods have."""
    requested, ready = dict.fromkeys(services, 0.0), dict.fromkeys(services, 0.0)
    unscheduled = 0
    for pod in get("pods", "--selector=app", namespace=namespace)["items"]:
        name, status = pod["metadata"]["labels"]["app"], pod["status"]
        if name not in services or "deletionTimestamp" in pod["metadata"]:
            continue
        container = (status.get("containerStatuses") or [{}])[0]
        resources = container.get("resources") or pod["spec"]["containers"][0]["resources"]
        requested[name] += cores(resources["requests"]["cpu"])
        ready[name] += cores(resources["requests"]["cpu"]) * container.get("ready", False)
        reasons = [it.get("reason") for it in status.get("conditions", [])]
        unscheduled += bool({"Unschedulable", "Deferred", "Infeasible"} & set(reasons))
    return {"time": time.time(), "requested": requested, "ready": ready, "pending": unscheduled}


@contextmanager
def watched(look: Callable[[], dict[str, Any]] = look) -> Iterator[list[dict[str, Any]]]:
    """A list that gains a look every few seconds."""
    looks, ended = [look()], threading.Event()

    def watch() -> None:
        while not ended.wait(looks[-1]["time"] + SAMPLE_EVERY_S - time.time()):
            looks.append(look())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield looks
    finally:
        ended.set()
        thread.join()


@contextmanager
def started(words: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def loaded(rate: int) -> AbstractContextManager[object]:
    """Steady load, whose latency is not looked at."""
    flags = [f"--rps={rate}", "--seconds=1800"]
    return started(["tailfit-testbed", "load", shop.url("storefront"), *flags])
