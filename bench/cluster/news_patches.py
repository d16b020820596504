"""Rolls patches out on the news site at their planned load, beside a plain restart."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import news
import news_recordings
import shop
from store import FOLDER, kept

# Each is a rate, an objective for p95 in milliseconds, and gunicorn's workers.
QUESTIONS = [
    (30, 200, 4),
    (20, 150, 1),
    (15, 300, 4),
    (25, 150, 4),
    (30, 250, 1),
    (20, 400, 4),
    (15, 120, 4),
    (25, 400, 1),
    (20, 200, 4),
    (30, 300, 4),
]
LEAD_S = 10
# Long enough for the rollout, a minute for the pods to warm up, and a minute that is judged.
LOAD_S = 150
RESTART_LOAD_S = 70
SETTLING_S = 60
SMALLER = 0.7
SMALLER_S = 25


def today(workers: int) -> news.Site:
    """Limits equal requests, so that a patch lowers both."""
    site = news.guessed(workers)
    equal = {name: news.Size(1, it.request, it.request) for name, it in site.sizes.items()}
    return site.sized(**equal)


def plan(recording: Path, rate: int, objective: int, workers: int) -> list[Any]:
    manifests = FOLDER / "news-today.json"
    manifests.write_text(news.manifests(today(workers)))
    asked = ["--manifests", manifests, "--rps", rate, "--slo", f"p95={objective}ms"]
    return ["plan", *news.files(recording), *asked]


def under_load(rate: int, seconds: int, change: Callable[[], None]) -> dict[str, Any]:
    """The load's result, and when in it the rollout had ended."""
    with news.start_load("daytime", rate, seconds, seed=2) as load:
        began = time.monotonic()
        time.sleep(LEAD_S)
        change()
        news.wait_for_rollouts()
        ended = time.monotonic() - began
        result: dict[str, Any] = json.loads(load.communicate()[0])
    return result | {"rolled_out_s": ended}


def apply(patch: str) -> None:
    """As the manual says to."""
    for document in patch.split("\n---\n"):
        part = FOLDER / "news-part.yaml"
        part.write_text(document)
        shop.run("kubectl", "patch", "--filename", part, "--patch-file", part)


def measure(recording: Path, rate: int, objective: int, workers: int) -> dict[str, Any]:
    arguments = plan(recording, rate, objective, workers)
    planned, patch = shop.tailfit(*arguments), shop.run("tailfit", *arguments, "--output", "patch")
    news.deploy(today(workers))
    patched = under_load(rate, LOAD_S, lambda: apply(patch))
    cut = {
        it["name"]: (it["replicas"], round(it["cpu"] * SMALLER, 3)) for it in planned["services"]
    }
    sizes = {name: news.Size(replicas, cpu, cpu) for name, (replicas, cpu) in cut.items()}
    news.resize(sizes)
    smaller = news.load("daytime", [rate], SMALLER_S, seed=3, warm_up=3)[0]
    restart = None
    # A patch that fails no request cannot be worse than a restart.
    if patched["failed"]:
        news.deploy(today(workers))
        restart = under_load(rate, RESTART_LOAD_S, news_recordings.restart)
    return {
        "cores": planned["total_cpu"],
        "smaller_sizes": {name: asdict(size) for name, size in sizes.items()},
        "restart": restart,
        "patched": patched,
        "smaller": smaller,
    }


def settled_p95(result: dict[str, Any]) -> float:
    """Of the requests that arrived from a minute after the rollout. A failed one is the slowest."""
    start = result["rolled_out_s"] + SETTLING_S
    latencies = sorted(took or math.inf for at, took in result["requests_s_ms"] if at >= start)
    return float(latencies[math.ceil(0.95 * len(latencies)) - 1])


def report() -> None:
    print("| req/s | Objective | Workers | Cores | Failed | In a restart | p95 | With 30% less |")
    with news.brought_up():
        recording = news_recordings.warm()
        for question in QUESTIONS:
            print(row(recording, *question))


def row(recording: Path, rate: int, objective: int, workers: int) -> str:
    name = f"news-patch-{rate}-{objective}-{workers}"
    found = kept(name, lambda: measure(recording, rate, objective, workers))
    # Both are shares of the longer run, since the rollout causes the failures.
    runs, requests = [found["patched"], found["restart"]], found["patched"]["requests"]
    failed = [f"{run['failed'] / requests:.1%}" if run else "" for run in runs]
    latencies = [settled_p95(found["patched"]), found["smaller"]["latency_ms"]["p95"] or math.inf]
    cells = [rate, objective, workers, found["cores"], *failed]
    return f"| {' | '.join(map(str, [*cells, *(f'{it:.0f}' for it in latencies)]))} |"
