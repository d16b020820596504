"""Three functions that compete for the node, under a FunctionPool and under the real HPA."""

import json
import statistics
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import chart
import check
import pods
import shop
import store

POOL_CPU = 1.25
POD_CPU = 0.1
MOST_PODS = 10
HPA_TARGET = 0.5
OBJECTIVE_MULTIPLE = 2
WARM_UP_S = 45


@dataclass(frozen=True)
class Function:
    burn_ms: int
    pause_ms: int
    # One for each minute.
    rates: tuple[int, ...]


FUNCTIONS = {
    "thumbnail": Function(40, 10, (5, 5, 10, 16, 16, 10, 5, 3, 3, 5)),
    "markdown": Function(12, 3, (15, 25, 35, 35, 25, 15, 15, 25, 35, 25)),
    "lookup": Function(5, 120, (6, 6, 6, 6, 12, 20, 20, 12, 6, 6)),
}


def objects(name: str, it: Function, cpu: float, replicas: int) -> list[Any]:
    command = ["tailfit-testbed", "function", name]
    container = {
        "name": "app",
        "image": "local.test/testbed:local",
        "imagePullPolicy": "Never",
        "command": [*command, f"--burn={it.burn_ms}", f"--pause={it.pause_ms}"],
        "resources": {"requests": {"cpu": str(cpu)}},
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1},
        # A Service leads to a pod for a moment after that is told to end.
        "lifecycle": {"preStop": {"sleep": {"seconds": 2}}},
    }
    labels = {"app": name, "scraped": "true", "function": "true"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    metadata = {"name": name, "namespace": "shop", "labels": {"function": "true"}}
    service = {"selector": {"app": name}, "ports": [{"port": 8080}]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
    ]


def deploy() -> None:
    remove()
    for name, it in FUNCTIONS.items():
        pods.apply(objects(name, it, POD_CPU, replicas=2))
    for name in FUNCTIONS:
        pods.kubectl("rollout", "status", f"deployment/{name}", "--timeout=120s")
        wait_for_answer(name)


def wait_for_answer(name: str) -> None:
    trial = ["tailfit-testbed", "call", url(name), "--rps=5", "--seconds=1"]
    pods.wait(lambda: shop.run(*trial, statuses=(0, 1)), f"{name} answers")


def remove() -> None:
    pods.kubectl("delete", "hpa,functionpools", "--all")
    pods.kubectl("delete", "deployments,services", "--selector=function", "--cascade=foreground")


def url(name: str) -> str:
    return f"http://{pods.get('service', name)['spec']['clusterIP']}:8080"


def call(name: str, rates: tuple[int, ...], seconds: int) -> list[float]:
    """Each call's latency, which is infinite if it failed."""
    flags = ["--rps", ",".join(map(str, rates)), "--seconds", seconds]
    lines = shop.run("tailfit-testbed", "call", url(name), *flags).splitlines()
    return [float("inf") if it is None else it for line in lines for it in json.loads(line)]


def durations(calls: int) -> dict[str, dict[str, float]]:
    """Of calls that come one after another, so that none waits."""

    def percentiles(name: str) -> dict[str, float]:
        address, times = url(name), []
        for _ in range(calls):
            began = time.monotonic()
            urllib.request.urlopen(address, timeout=10).close()
            times.append(1000 * (time.monotonic() - began))
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        return {f"p{it}": round(cuts[it - 1], 1) for it in (1, 25, 50, 75, 99)}

    return {name: percentiles(name) for name in FUNCTIONS}


def ask(controller: str, measured: dict[str, dict[str, float]]) -> None:
    functions = [
        {
            "name": name,
            "durationMs": measured[name],
            "cpuFraction": it.burn_ms / (it.burn_ms + it.pause_ms),
            "minCpu": str(POD_CPU),
            "maxReplicas": MOST_PODS,
        }
        for name, it in FUNCTIONS.items()
    ]
    spec = {"cpu": str(POOL_CPU), "mode": "ReplicasAndSize", "functions": functions}
    spec["controller"] = controller
    head = {"apiVersion": "tailfit.dev/v1alpha1", "kind": "FunctionPool"}
    pods.apply([head | {"metadata": {"name": "three", "namespace": "shop"}, "spec": spec}])


def look() -> dict[str, Any]:
    """By function, the request in force of each pod."""
    sizes: dict[str, list[float]] = {name: [] for name in FUNCTIONS}
    for pod in pods.get("pods", "--selector=function")["items"]:
        if "deletionTimestamp" not in pod["metadata"]:
            container = (pod["status"].get("containerStatuses") or [{}])[0]
            resources = container.get("resources") or pod["spec"]["containers"][0]["resources"]
            sizes[pod["metadata"]["labels"]["app"]].append(pods.cores(resources["requests"]["cpu"]))
    return {"time": time.time(), "sizes": sizes}


def play(rates: dict[str, tuple[int, ...]], seconds: int) -> dict[str, Any]:
    with pods.watched(look) as looks, ThreadPoolExecutor() as threads:
        latencies = threads.map(lambda name: call(name, rates[name], seconds), FUNCTIONS)
        return {"latencies": dict(zip(FUNCTIONS, latencies, strict=True)), "looks": looks}


def totals(played: dict[str, Any]) -> list[float]:
    return [sum(map(sum, it["sizes"].values())) for it in played["looks"]]


def expect_shielded(played: dict[str, Any]) -> None:
    check.expect(max(totals(played)) <= POOL_CPU + 1e-9, "requests fit the pool", totals(played))
    each = [sizes for it in played["looks"] for sizes in it["sizes"].values()]
    is_bounded = all(1 <= len(it) <= MOST_PODS and POD_CPU <= min(it) for it in each)
    check.expect(is_bounded, "every function keeps to its bounds", each)


def contest(controller: str, measured: dict[str, dict[str, float]]) -> dict[str, Any]:
    deploy()
    if controller != "hpa":
        ask(controller, measured)
    else:
        hpas = [pods.hpa(name, HPA_TARGET) for name in FUNCTIONS]
        pods.apply([it | {"spec": it["spec"] | {"maxReplicas": MOST_PODS}} for it in hpas])
    play({name: it.rates[:1] for name, it in FUNCTIONS.items()}, WARM_UP_S)
    return play({name: it.rates for name, it in FUNCTIONS.items()}, 60)


def score(controller: str, measured: dict[str, dict[str, float]]) -> str:
    played = store.kept(f"pool-{controller}", lambda: contest(controller, measured))
    if controller != "hpa":
        expect_shielded(played)
    met = [
        statistics.mean(it <= OBJECTIVE_MULTIPLE * measured[name]["p99"] for it in latencies)
        for name, latencies in played["latencies"].items()
    ]
    cpu = f"{statistics.mean(totals(played)):.2f} | {max(totals(played)):.2f}"
    shares = " | ".join(f"{100 * it:.1f}%" for it in [statistics.mean(met), *met])
    return f"| {controller} | {cpu} | {shares} |"


@contextmanager
def staged() -> Iterator[None]:
    # The shop's requests would take the room on the node.
    pods.kubectl("scale", "--replicas=0", *(f"deployment/{it}" for it in pods.SERVICES))
    chart.install(1)
    try:
        deploy()
        yield
    finally:
        remove()
        chart.uninstall()


def report() -> None:
    with staged():
        measured = store.kept("pool-durations", lambda: durations(200))
        rows = [score(controller, measured) for controller in ("ma-ppo", "hpa")]
    print(f"| Controller | Mean cores | Most cores | In time | {' | '.join(FUNCTIONS)} |")
    print("|---" * (4 + len(FUNCTIONS)) + "|", *rows, sep="\n")


def check_pool() -> None:
    with staged():
        ask("queueing", durations(20))
        played = play({name: (max(it.rates) // 2,) for name, it in FUNCTIONS.items()}, 60)
        expect_shielded(played)
        status, last = pods.get("functionpool/three")["status"], played["looks"][-1]["sizes"]
        check.expect(status["state"] == "Acting", "the pool acts", status)
        check.expect(len(last["lookup"]) > 2, "a function that mostly waits gets pods", last)
