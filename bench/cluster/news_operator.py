"""The operator on the news site at a steady load, beside a plan for that load."""

import json
import math
import statistics
import time
from collections import Counter
from itertools import pairwise
from typing import Any

import chart
import news
import news_patches
import news_recordings
import pods
import shop
from store import kept

RATE = 22
OBJECTIVE = 200
# It trains on this time, which holds an overload and a rollout.
HISTORY_S = 240
OVERLOAD_S = 25
# By this time it has come down from the manifests' sizes.
SETTLING_S = HISTORY_S + 180
MEASURED_S = 1800
LOOK_EVERY_S = 10


def objective() -> Any:
    spec = {"entry": "web", "objectives": [f"p95={OBJECTIVE}ms"], "mode": "ReplicasAndSize"}
    sources = {"sources": {"history": f"{HISTORY_S}s"}}
    return news.resource("tailfit.dev/v1alpha1", "LatencyObjective", "news", spec | sources)


def requests() -> dict[str, list[float]]:
    """By service, the CPU that each of its pods requests."""
    found: dict[str, list[float]] = {name: [] for name in news.SERVICES}
    for pod in pods.get("pods", namespace=news.NAMESPACE)["items"]:
        if (name := pod["metadata"]["labels"]["app"]) in found:
            resources = pod["spec"]["containers"][0]["resources"]
            found[name].append(pods.cores(resources["requests"]["cpu"]))
    return found


def disturb() -> None:
    time.sleep(OVERLOAD_S)
    news.resize({"web": news.Size(1, 0.15, 0.15)})
    time.sleep(OVERLOAD_S)
    news_recordings.restart()
    news.wait_for_rollouts()


def measure() -> dict[str, Any]:
    news.deploy(news_patches.today(workers=4))
    chart.install(1, f"prometheus={news.url('prometheus')}", f"traces={news.url('collector')}")
    try:
        with news.start_load("daytime", RATE, SETTLING_S + MEASURED_S, seed=4) as load:
            began, looks = time.monotonic(), []
            disturb()
            time.sleep(max(0, began + HISTORY_S - time.monotonic()))
            pods.apply([objective()])
            for second in range(SETTLING_S, SETTLING_S + MEASURED_S, LOOK_EVERY_S):
                time.sleep(max(0, began + second - time.monotonic()))
                looks.append(requests())
            result = json.loads(load.communicate()[0])
        return {"looks": looks, "load": result, "log": chart.log(chart.instances()[0])}
    finally:
        news.kubectl("delete", "latencyobjectives", "--all")
        chart.uninstall()


def minutes_met(load: dict[str, Any]) -> list[bool]:
    def is_met(start: int) -> bool:
        own = [took or math.inf for at, took in load["requests_s_ms"] if start <= at < start + 60]
        return sum(took <= OBJECTIVE for took in own) >= 0.95 * len(own)

    return [is_met(start) for start in range(SETTLING_S, SETTLING_S + MEASURED_S, 60)]


def print_result() -> None:
    found, recording = kept("news-operator", measure), news_recordings.warm()
    looks, met = found["looks"], minutes_met(found["load"])
    held = statistics.mean(sum(map(sum, look.values())) for look in looks)
    planned = shop.tailfit(*news_patches.plan(recording, RATE, OBJECTIVE, workers=4))["total_cpu"]
    changes = Counter(name for a, b in pairwise(looks) for name in a if a[name] != b[name])
    print(f"It held {held:.2f} cores, and the plan has {planned}.")
    print(f"Clients met the objective in {sum(met)} of {len(met)} minutes.")
    print(f"Changes of size: {dict(changes) or 'none'}.")


def report() -> None:
    with news.brought_up():
        print_result()
