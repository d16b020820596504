"""The operator against the real HPA and `usage-target`, on the news site with a surge."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import chart
import news
import news_operator
import news_patches
import news_recordings
import pods
import shop
import usage_target
from store import FOLDER, kept, stolen_since, ticks

STAGE_S = 60
# A rise, a step that doubles the load, and a fall.
RATES = [10, 12, 14, 15, 30, 30, 27, 21, 15, 12]
# New pods become warm in this time, and tailfit must watch before it cuts.
WARM_UP_S = 150
ROUNDS = 3
# What the node has room for, beside the monitoring. The rivals' pods are held to it by the node.
MOST_CPU = "1800m"
TODAY = news_patches.today(workers=4)


def condition(name: str) -> str:
    status = pods.get("latencyobjective/news", namespace=news.NAMESPACE).get("status", {})
    return next((it["status"] for it in status.get("conditions", []) if it["type"] == name), "")


def ask(mode: str) -> None:
    objective = news_operator.objective()
    objective["spec"] |= {"mode": mode, "maxCpu": MOST_CPU}
    pods.apply([objective])


def train() -> Path:
    """Trains the operator, and returns a recording of the same minutes."""
    # The operator trains on this cluster's metrics, so a recording that was kept is of no use.
    (FOLDER / "news-duel.json").unlink(missing_ok=True)
    recording = news_recordings.record("duel", TODAY, "daytime", news_recordings.warm_up)
    chart.install(1, f"prometheus={news.url('prometheus')}", f"traces={news.url('collector')}")
    ask("Recommend")
    pods.wait(lambda: condition("ModelReady") == "True", "the operator has a model", 600)
    print("TwinConfirmed:", condition("TwinConfirmed"))
    chart.scale(0)
    return recording


def tune(recording: Path) -> Any:
    """Each controller's result on the twin, where the rivals are tuned with hindsight."""
    workload = FOLDER / "news-duel-workload.csv"
    rows = [f"{at * STAGE_S},{rate}\n" for at, rate in enumerate(RATES)]
    workload.write_text("time_s,rps\n" + "".join(rows))
    inputs = [*news.files(recording), "--manifests", recording / "deployed.json"]
    objective = f"p95={news_operator.OBJECTIVE}ms"
    flags = ["--workload", workload, "--slo", objective, "--against", "hpa-best,usage-target"]
    replay = shop.tailfit("replay", *inputs, *flags, "--fast-scrape", 5)
    return {it["name"]: it for it in replay["controllers"]}


@contextmanager
def under_tailfit(_: Any) -> Iterator[dict[str, Any]]:
    # The rivals begin with new pods, since their templates change.
    news_recordings.restart()
    news.deploy(TODAY)
    # What it learned in another run is no help in this one.
    uid = pods.get("latencyobjective/news", namespace=news.NAMESPACE)["metadata"]["uid"]
    state = f"configmap/tailfit-{uid}-state"
    pods.kubectl("delete", state, "--ignore-not-found", namespace=chart.HOME)
    ask("ReplicasAndSize")
    chart.scale(1)
    extra: dict[str, Any] = {}
    yield extra
    extra["log"] = chart.log(chart.instances()[0])
    chart.scale(0)


@contextmanager
def under_usage_target(tuned: Any) -> Iterator[dict[str, Any]]:
    window_s, percent = map(int, re.findall(r"\d+", tuned["setting"]))
    news.deploy(TODAY)
    with usage_target.running(window_s, percent / 100):
        yield {}


@contextmanager
def under_hpas(tuned: Any) -> Iterator[dict[str, Any]]:
    def size(service: Any) -> news.Size:
        replicas = math.floor(service["mean_replicas"] * RATES[0] / mean(RATES))
        return news.Size(max(replicas, 1), service["hpa"]["cpu"], service["hpa"]["cpu"])

    services = [it for it in tuned["services"] if it["name"] in news.SERVICES]
    news.deploy(TODAY.sized(**{it["name"]: size(it) for it in services}))
    pods.apply([pods.hpa(it["name"], it["hpa"]["target"], news.NAMESPACE) for it in services])
    yield {}
    news.kubectl("delete", "hpa", "--all")


CONTROLLERS = {"tailfit": under_tailfit, "hpa-best": under_hpas, "usage-target": under_usage_target}


def play(name: str, tuned: Any, seed: int) -> dict[str, Any]:
    with CONTROLLERS[name](tuned) as extra:
        news.load("daytime", RATES[:1], WARM_UP_S, seed=0)
        before = ticks()
        with pods.watched(partial(pods.look, news.NAMESPACE, news.SERVICES)) as looks:
            stages = news.load("daytime", RATES, STAGE_S, seed=100 * seed)
        stolen = stolen_since(before)
    return {"stages": stages, "looks": looks, "stolen": stolen} | extra


def cores(run: Any) -> float:
    return float(mean(sum(it["requested"].values()) for it in run["looks"]))


def row(name: str, runs: list[Any]) -> str:
    """Each cell has a figure for each run."""
    minutes = [[it["latency_ms"]["p95"] or math.inf for it in run["stages"]] for run in runs]
    limit = news_operator.OBJECTIVE
    columns = [
        [f"{cores(run):.2f}" for run in runs],
        [f"{mean(map(cores, runs)):.2f}"],
        [str(sum(it <= limit for it in own)) for own in minutes],
        [f"{max(own):.0f}" for own in minutes],
        [f"{run['stolen']:.1%}" for run in runs],
        [str(sum(it["pending"] > 0 for it in run["looks"])) for run in runs],
    ]
    return f"| {name} | {' | '.join(map(', '.join, columns))} |"


def play_all() -> dict[str, list[Any]]:
    tuned = kept("news-duel-tuned", partial(tune, train()))
    for name, it in tuned.items():
        print("Simulated:", name, it["setting"], it["mean_cpu"], it["attainment"], flush=True)
    runs: dict[str, list[Any]] = {name: [] for name in CONTROLLERS}
    for seed in range(1, ROUNDS + 1):
        for name, own in runs.items():
            own.append(kept(f"news-duel-{name}-{seed}", partial(play, name, tuned[name], seed)))
    return runs


def report() -> None:
    with news.brought_up():
        try:
            runs = play_all()
        finally:
            chart.uninstall()
    print("| Controller | Cores | Mean | Minutes met | Worst p95, ms | Stolen | Times pending |")
    for name, own in runs.items():
        print(row(name, own))
