"""The simulated platform's p99 against that of real functions, on settings drawn at random."""

import json
import math
import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

import functions
import shop
import store
from functions import NAMES

# The platform was mended on the first settings, and is judged on the others.
SEEN, UNSEEN = range(4), range(4, 20)
SECONDS = 30
# The cores that the functions use together, in even settings and in odd ones. The node has two,
# and Kubernetes and the load generator use some too.
LIGHT, CONTENDED = (0.4, 0.8), (1.1, 1.4)
# A pod is at most this busy, so that no queue grows without end.
MOST_BUSY = 0.55


def drawn(number: int, alone: dict[str, Any]) -> dict[str, Any]:
    dice = random.Random(f"setting {number}")
    cores, weights = (
        dice.uniform(*(LIGHT, CONTENDED)[number % 2]),
        [dice.uniform(1, 2.5) for _ in NAMES],
    )

    def one(name: str, weight: float) -> dict[str, Any]:
        rate = round(1000 * cores * weight / sum(weights) / alone[name]["cpu_ms"])
        concurrency = dice.choice([1, 1, 4])
        busy = rate * alone[name]["mean_ms" if concurrency == 1 else "cpu_ms"] / 1000
        replicas = math.ceil(busy / MOST_BUSY) + dice.randrange(3)
        cpu = dice.choice([0.025, 0.05, 0.1])
        return {"rate": rate, "replicas": replicas, "cpu": cpu, "concurrency": concurrency}

    return {name: one(name, weight) for name, weight in zip(NAMES, weights, strict=True)}


def measure(number: int, alone: dict[str, Any]) -> dict[str, Any]:
    setting = drawn(number, alone)
    functions.deploy(
        {name: (it["replicas"], it["cpu"], it["concurrency"]) for name, it in setting.items()}
    )
    rates = {name: [it["rate"]] for name, it in setting.items()}
    functions.call(rates, 2, seed=100 + number)
    before, ticks = {name: functions.cpu_seconds(name) for name in NAMES}, store.ticks()
    latencies = functions.call(rates, SECONDS, seed=number)
    spent = [now - then for then, now in zip(ticks, store.ticks(), strict=True)]
    used = {name: functions.cpu_seconds(name) - before[name] for name in NAMES}
    return {"setting": setting, "latencies": latencies, "cpu_s": used, "ticks": spent}


def simulated(setting: dict[str, Any], alone: dict[str, Any]) -> dict[str, float]:
    """Each function's p99, as a user gets it from `functions replay`."""
    stated = [
        {
            "name": name,
            "duration_ms": alone[name]["duration_ms"],
            "cpu_fraction": functions.cpu_fraction(alone[name]),
            "concurrency": it["concurrency"],
            # Pillow lets other threads run while it resizes.
            "cores": 2 if name == "thumbnail" else 1,
            **dict.fromkeys(["min_containers", "max_containers"], it["replicas"]),
            **dict.fromkeys(["min_cpu", "max_cpu"], it["cpu"]),
        }
        for name, it in setting.items()
    ]
    nodes = {"node_cpu": 2, "node_memory_mib": 8192, "gateway": False}
    rates = ",".join(str(it["rate"]) for it in setting.values())
    with tempfile.TemporaryDirectory() as folder:
        pool, load = Path(folder, "pool.json"), Path(folder, "load.csv")
        pool.write_text(json.dumps({"version": 1, "pool": nodes, "functions": stated}))
        load.write_text(f"time_s,{','.join(setting)}\n0,{rates}\n300,{rates}\n")
        flags = ["--workload", load, "--thrift=0.04", "--against=ma-ppo"]
        played = shop.tailfit("functions", "replay", pool, *flags)["controllers"][0]
    return {it["name"]: it["p99_ms"] for it in played["functions"]}


def p99(latencies: list[float]) -> float:
    return sorted(latencies)[math.ceil(0.99 * len(latencies)) - 1]


def record() -> tuple[dict[str, Any], dict[int, Any]]:
    def kept(number: int) -> Any:
        return store.kept(f"function-setting-{number}", lambda: measure(number, alone))

    with functions.alone_on_the_node():
        alone = store.kept("functions-alone", lambda: functions.measure_alone(800))
        return alone, {number: kept(number) for number in (*SEEN, *UNSEEN)}


def print_errors(alone: dict[str, Any], measured: dict[int, Any]) -> None:
    def errors(number: int) -> list[float]:
        predicted = simulated(measured[number]["setting"], alone)
        return [predicted[name] / p99(measured[number]["latencies"][name]) - 1 for name in NAMES]

    each = {number: errors(number) for number in measured}
    print("| Settings | Functions | Median error of p99 | Median of the signed error |")
    print("|---|---|---|---|")
    groups = {"Seen": SEEN, "Unseen": UNSEEN, "Light": UNSEEN[::2], "Contended": UNSEEN[1::2]}
    for title, numbers in groups.items():
        own = [it for number in numbers for it in each[number]]
        size, sign = statistics.median(map(abs, own)), statistics.median(own)
        print(f"| {title} | {len(own)} | {size:.1%} | {sign:+.1%} |")


def report() -> None:
    print_errors(*record())
