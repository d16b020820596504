"""Three real functions that compete for the node, under a FunctionPool and under the real HPA."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chart
import check
import functions
import pods
import prometheus
import shop
import store
from functions import NAMES

POOL_CPU = 1.5
POD_CPU = 0.1
MOST_PODS = 8
# An objective is this many times the p99 of a call that comes alone, which is tailfit's default.
OBJECTIVE_MULTIPLE = 2
WARM_UP_S = 30
STEP_S = 25
RATES = {
    "sentiment": [10, 10, 20, 30, 30, 15],
    "markdown": [25, 40, 50, 35, 20, 20],
    "thumbnail": [10, 10, 10, 20, 30, 20],
}
RUNS = range(3)
# The HPA's targets to try, from the cheapest. It gets the first that keeps this share in time.
HPA_TARGETS = (1.5, 1.0, 0.7, 0.5)
IN_TIME = 0.97
TUNING_SEED = 9


def ask(alone: dict[str, Any], mode: str) -> None:
    stated = [
        {
            "name": name,
            "durationMs": alone[name]["duration_ms"],
            "cpuFraction": functions.cpu_fraction(alone[name]),
            "minCpu": str(POD_CPU),
            "maxReplicas": MOST_PODS,
        }
        for name in NAMES
    ]
    spec = {"cpu": str(POOL_CPU), "mode": mode, "functions": stated}
    head = {"apiVersion": "tailfit.dev/v1alpha1", "kind": "FunctionPool"}
    pods.apply([head | {"metadata": {"name": "three", "namespace": "shop"}, "spec": spec}])


def look() -> dict[str, Any]:
    """By function, the request in force of each pod."""
    sizes: dict[str, list[float]] = {name: [] for name in NAMES}
    for pod in pods.get("pods", "--selector=function")["items"]:
        if "deletionTimestamp" not in pod["metadata"]:
            container = (pod["status"].get("containerStatuses") or [{}])[0]
            resources = container.get("resources") or pod["spec"]["containers"][0]["resources"]
            sizes[pod["metadata"]["labels"]["app"]].append(pods.cores(resources["requests"]["cpu"]))
    return {"time": time.time(), "sizes": sizes}


def play(rates: dict[str, list[int]], seconds: int, seed: int) -> dict[str, Any]:
    with pods.watched(look) as looks:
        return {"latencies": functions.call(rates, seconds, seed), "looks": looks}


def totals(played: dict[str, Any]) -> list[float]:
    return [sum(map(sum, it["sizes"].values())) for it in played["looks"]]


def expect_shielded(played: dict[str, Any]) -> None:
    check.expect(max(totals(played)) <= POOL_CPU + 1e-9, "requests fit the pool", totals(played))
    each = [sizes for it in played["looks"] for sizes in it["sizes"].values()]
    is_bounded = all(1 <= len(it) <= MOST_PODS and POD_CPU <= min(it) for it in each)
    check.expect(is_bounded, "every function keeps to its bounds", each)


def start() -> None:
    pods.kubectl("delete", "functionpools", "--all")
    functions.deploy(dict.fromkeys(NAMES, (1, POD_CPU, 1)))


def contest(target: float | None, alone: dict[str, Any], seed: int) -> dict[str, Any]:
    """Under HPAs with this target, or else under a pool."""
    start()
    if target is None:
        ask(alone, "Replicas")
    else:
        hpas = [pods.hpa(name, target) for name in NAMES]
        pods.apply([it | {"spec": it["spec"] | {"maxReplicas": MOST_PODS}} for it in hpas])
    functions.call({name: it[:1] for name, it in RATES.items()}, WARM_UP_S, seed + 50)
    played = play(RATES, STEP_S, seed)
    seconds = STEP_S * len(RATES["markdown"])
    return played | {"used": prometheus.cores_used(shop.url("prometheus"), NAMES, seconds)}


def kept(target: float | None, alone: dict[str, Any], seed: int) -> Any:
    return store.kept(f"pool-{target}-{seed}", lambda: contest(target, alone, seed))


def in_time(played: dict[str, Any], alone: dict[str, Any]) -> float:
    def of(name: str) -> float:
        objective = OBJECTIVE_MULTIPLE * alone[name]["duration_ms"]["p99"]
        return float(statistics.mean(it <= objective for it in played["latencies"][name]))

    return statistics.mean(map(of, NAMES))


def row(name: str, played: dict[str, Any], alone: dict[str, Any]) -> str:
    requested, used = statistics.mean(totals(played)), sum(played["used"].values())
    return f"| {name} | {requested:.2f} | {used:.2f} | {in_time(played, alone):.1%} |"


@contextmanager
def staged() -> Iterator[None]:
    chart.install(1)
    try:
        with functions.alone_on_the_node():
            yield
    finally:
        pods.kubectl("delete", "functionpools", "--all")
        chart.uninstall()


def report() -> None:
    print("| Controller | Cores requested | Cores used | In time |\n|---|---|---|---|")
    with staged():
        alone = store.kept("functions-alone", lambda: functions.measure_alone(800))
        for target in HPA_TARGETS:
            trial = kept(target, alone, TUNING_SEED)
            print(row(f"Tuning the HPA: {target:.0%}", trial, alone))
            if in_time(trial, alone) >= IN_TIME:
                break
        for seed in RUNS:
            ours = kept(None, alone, seed)
            expect_shielded(ours)
            print(row("tailfit", ours, alone))
            print(row(f"The HPA at {target:.0%}", kept(target, alone, seed), alone))


def check_pool() -> None:
    with staged():
        ask(functions.measure_alone(50), "ReplicasAndSize")
        played = play({"sentiment": [2], "markdown": [2], "thumbnail": [30]}, 60, seed=0)
        expect_shielded(played)
        status, last = pods.get("functionpool/three")["status"], played["looks"][-1]["sizes"]
        check.expect(status["state"] == "Acting", "the pool acts", status)
        check.expect(len(last["thumbnail"]) > 1, "a function that mostly waits gets pods", last)
