"""The operator, installed from its chart, and the shop's objective."""

import json
import urllib.request
from pathlib import Path
from typing import Any

import pods
import shop

DEPLOY = Path(__file__).absolute().parents[2] / "deploy"
HOME = "tailfit"
IMAGE = "local.test/tailfit"


def install(replicas: int, *more: str, chart: Path = DEPLOY / "chart") -> None:
    """Installs or upgrades it. `.ci/on-cluster` has imported the image."""
    values = [f"image.repository={IMAGE}", "image.tag=local", "image.pullPolicy=Never"]
    values += [f"prometheus={shop.url('prometheus')}", f"traces={shop.url('jaeger')}"]
    values += [f"replicas={replicas}", "resources.requests.cpu=10m", *more]
    place = ["--namespace", HOME, "--create-namespace"]
    flags = [f"--set={it}" for it in values]
    shop.run("helm", "upgrade", "--install", "tailfit", chart, *place, *flags, "--wait")


def uninstall() -> None:
    shop.run("helm", "uninstall", "tailfit", "--namespace", HOME, "--wait", "--ignore-not-found")
    pods.kubectl("delete", "latencyobjectives", "--all")


def instances() -> list[Any]:
    selector = "--selector=app.kubernetes.io/name=tailfit"
    return list(pods.get("pods", selector, namespace=HOME)["items"])


def scale(replicas: int) -> None:
    pods.kubectl("scale", "deployment/tailfit", f"--replicas={replicas}", namespace=HOME)
    pods.kubectl("rollout", "status", "deployment/tailfit", namespace=HOME)
    pods.wait(lambda: len(instances()) == replicas, f"{replicas} operators run")


def container_id(instance: Any) -> str:
    return str(instance["status"]["containerStatuses"][0]["containerID"].split("//")[1])


def metrics(instance: Any) -> str:
    """Empty if it does not answer."""
    try:
        address = f"http://{instance['status']['podIP']}:8080/metrics"
        with urllib.request.urlopen(address, timeout=1) as reply:
            return str(reply.read().decode())
    except OSError:
        return ""


def leaders() -> list[Any]:
    return [it for it in instances() if "tailfit_leader{} 1" in metrics(it)]


def log(instance: Any) -> list[Any]:
    lines = pods.kubectl("logs", instance["metadata"]["name"], namespace=HOME).splitlines()
    return [json.loads(line) for line in lines]


def objective(target: str, mode: str = "Recommend", name: str = "shop", **each: object) -> Any:
    """`each` is said of every service."""
    spec = {"entry": "storefront", "objectives": [target], "sources": {"history": "4m"}}
    more = {"mode": mode, "services": dict.fromkeys(pods.SERVICES, {"takeOver": False} | each)}
    head = {"apiVersion": "tailfit.dev/v1alpha1", "kind": "LatencyObjective"}
    return head | {"metadata": {"name": name, "namespace": "shop"}, "spec": spec | more}


def ask(target: str, mode: str = "Recommend", **each: object) -> None:
    pods.apply([objective(target, mode, "shop", **each)])
    pods.kubectl("annotate", "latencyobjective/shop", "tailfit.dev/paused-")


def status() -> Any:
    return pods.get("latencyobjective/shop").get("status", {})


def is_true(condition: str) -> bool:
    conditions = status().get("conditions", [])
    return any(it["type"] == condition and it["status"] == "True" for it in conditions)


def wait_for(condition: str, expected: bool = True) -> float:
    return pods.wait(lambda: is_true(condition) == expected, f"{condition} is {expected}", 600)


def hpa_specs() -> dict[str, Any]:
    return {it["metadata"]["name"]: it["spec"] for it in pods.get("hpa")["items"]}
