"""The three real Python functions of `crates/testbed/functions`, as pods and under load."""

import json
import statistics
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import host
import pods
import shop

# The milliseconds that a call waits after its work, as if for a store.
WAITS_MS = {"sentiment": 0, "markdown": 0, "thumbnail": 20}
NAMES = list(WAITS_MS)
PAUSE_S = 0.005
PERCENTILES = (1, 10, 25, 50, 75, 90, 95, 99)


def template(name: str, cpu: float, command: list[str]) -> Any:
    container = host.container("app", command, {}) | {
        "resources": {"requests": {"cpu": str(cpu)}},
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1},
        # A Service leads to a pod for a moment after that is told to end.
        "lifecycle": {"preStop": {"sleep": {"seconds": 2}}},
    }
    spec = {"containers": [container], "volumes": host.volumes(host.PROGRAMS)}
    labels = {"app": name, "scraped": "true", "function": "true"}
    return {"metadata": {"labels": labels}, "spec": spec | {"terminationGracePeriodSeconds": 3}}


def objects(name: str, replicas: int, cpu: float, command: list[str]) -> list[Any]:
    metadata = {"name": name, "namespace": "shop", "labels": {"function": "true"}}
    service = {"selector": {"app": name}, "ports": [{"port": 8080}]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = template(name, cpu, command)
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
    ]


def deploy(sizes: dict[str, tuple[int, float, int]]) -> None:
    """New pods, with each function's replicas, CPU request and concurrency."""
    remove()
    for name, (replicas, cpu, concurrency) in sizes.items():
        command = ["python3", "serve.py", name, str(concurrency), str(WAITS_MS[name])]
        pods.apply(objects(name, replicas, cpu, command))
    for name in sizes:
        pods.kubectl("rollout", "status", f"deployment/{name}", "--timeout=120s")
    for name in sizes:
        wait_for_answer(name)


def wait_for_answer(name: str) -> None:
    def answers() -> bool:
        try:
            urllib.request.urlopen(url(name), timeout=1).close()
        except OSError:
            return False
        return True

    pods.wait(answers, f"{name} answers")


def remove() -> None:
    pods.kubectl("delete", "hpa", "--all")
    pods.kubectl("delete", "deployments,services", "--selector=function")
    pods.kubectl("delete", "pods", "--selector=function", "--force")


@contextmanager
def alone_on_the_node() -> Iterator[None]:
    # The shop's requests would take the room on the node.
    pods.kubectl("scale", "--replicas=0", *(f"deployment/{it}" for it in pods.SERVICES))
    try:
        yield
    finally:
        remove()


def url(name: str) -> str:
    return f"http://{pods.get('service', name)['spec']['clusterIP']}:8080"


def call(rates: dict[str, list[int]], seconds: int, seed: int) -> dict[str, list[float]]:
    """Each call's latency, which is infinite if it failed. Each rate lasts `seconds`."""

    def one(name: str) -> list[float]:
        own_seed = 1000 * seed + 100 * NAMES.index(name)
        flags = ["--rps", ",".join(map(str, rates[name])), "--seconds", seconds, "--seed", own_seed]
        lines = shop.run("tailfit-testbed", "call", url(name), *flags).splitlines()
        return [float("inf") if it is None else it for line in lines for it in json.loads(line)]

    with ThreadPoolExecutor() as threads:
        return dict(zip(rates, threads.map(one, rates), strict=True))


def cpu_seconds(name: str) -> float:
    """What the function's pods have used since they started."""
    used = 0.0
    for pod in pods.get("pods", f"--selector=app={name}")["items"]:
        with urllib.request.urlopen(f"http://{pod['status']['podIP']}:8080/metrics") as reply:
            lines = reply.read().decode().splitlines()
        used += sum(float(it.split()[1]) for it in lines if it.startswith("process_cpu_seconds"))
    return used


def measure_alone(calls: int) -> dict[str, Any]:
    """What a user would state of each function, from calls that never overlap.

    The functions take turns, with a pause. Calls to one function without a pause find the CPU's
    caches warm, and take less CPU than any real traffic does.
    """
    deploy(dict.fromkeys(NAMES, (1, 0.1, 1)))
    addresses, before = {it: url(it) for it in NAMES}, {it: cpu_seconds(it) for it in NAMES}
    times: dict[str, list[float]] = {name: [] for name in NAMES}
    for name in NAMES * calls:
        time.sleep(PAUSE_S)
        began = time.monotonic()
        urllib.request.urlopen(addresses[name], timeout=10).close()
        times[name].append(1000 * (time.monotonic() - began))

    def one(name: str) -> dict[str, Any]:
        cuts = statistics.quantiles(times[name], n=100, method="inclusive")
        return {
            "duration_ms": {f"p{it}": round(cuts[it - 1], 2) for it in PERCENTILES},
            "cpu_ms": 1000 * (cpu_seconds(name) - before[name]) / calls,
            "mean_ms": statistics.mean(times[name]),
        }

    return {name: one(name) for name in NAMES}


def cpu_fraction(alone: Any) -> float:
    return round(min(1.0, float(alone["cpu_ms"] / alone["mean_ms"])), 3)
