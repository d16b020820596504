"""The operator against the real HPA controller, on one load with a surge."""

import json
import math
import re
from functools import partial
from statistics import mean
from typing import Any

import chart
import pods
import recording
import shop
from store import FOLDER, kept, stolen_since, ticks

LIMIT_MS = 150
TARGET = f"p95={LIMIT_MS}ms"
STAGE_S = 60
# A rise, a step that doubles the load, and a fall.
RATES = [20, 25, 32, 40, 45, 45, 90, 90, 90, 70, 50, 35, 25, 20, 20]
SURGE = 6
ONE_THRESHOLD = re.compile(r"(\d+)% CPU, pods of 1/(\d) of the peak's need")
LEAST_POD_CPU = 0.05
# HPAs start on the pods at which they settle. tailfit takes over from them, and must watch first.
WARM_UP_S = {"hpa": 30, "tailfit": 180}
AFTER_RELEASE_S = 45
RUNS = [
    ("ReplicasAndSize", 1),
    ("best", 1),
    ("neighbour", 1),
    ("Replicas", 1),
    ("best", 2),
    ("neighbour", 2),
]


def prepare() -> Any:
    """Records the shop, trains the operator on the same minutes, and tunes the HPAs on the twin."""
    pods.deploy(None)
    folder = recording.record("recording-duel", None, [20, 60, 40, 30], 60)
    chart.ask(TARGET)
    chart.scale(1)
    chart.wait_for("ModelReady")
    chart.scale(0)
    rows = [f"{at * STAGE_S},{rate}\n" for at, rate in enumerate(RATES)]
    workload = FOLDER / "duel-workload.csv"
    workload.write_text("time_s,rps\n" + "".join(rows))
    inputs = [*recording.files(folder), "--manifests", folder / "manifests.yaml"]
    flags = ["--workload", workload, "--slo", TARGET, "--guaranteed", "--kernel-hz", 250]
    simulated = shop.tailfit("replay", *inputs, *flags, "--against", "hpa-best")
    plan = shop.tailfit("plan", *inputs, "--rps", RATES[0], "--slo", TARGET, "--kernel-hz", 250)
    used = {it["name"]: it["utilization"] * it["cpu"] * it["replicas"] for it in plan["services"]}
    return {"controllers": simulated["controllers"], "used": used}


def pods_at_peak(setting: str) -> int:
    return int(setting.split("pods of 1/")[1][0])


def neighbour(best: Any) -> Any:
    """The cheapest setting with pods of the next size that misses one minute at most."""
    count = pods_at_peak(best["setting"])
    tried = [it for it in best["sweep"] if ONE_THRESHOLD.match(it["setting"])]
    beside = [it for it in tried if pods_at_peak(it["setting"]) == (1 if count == 2 else 2)]
    return min(beside, key=lambda it: (it["attainment"] < 1 - 1.5 / len(RATES), it["core_hours"]))


def setting(prepared: Any, name: str) -> dict[str, pods.Scaled]:
    best = prepared["controllers"][1]

    def scaled(service: Any) -> pods.Scaled:
        cpu, target = service["hpa"]["cpu"], service["hpa"]["target"]
        if name == "neighbour":
            other = neighbour(best)["setting"]
            cpu *= pods_at_peak(best["setting"]) / pods_at_peak(other)
            cpu = max(math.ceil(100 * cpu - 1e-9) / 100, LEAST_POD_CPU)
            target = int(other.split("%")[0]) / 100
        return pods.Scaled(cpu, target, math.ceil(prepared["used"][service["name"]] / cpu / target))

    return {it["name"]: scaled(it) for it in best["services"]}


def play(prepared: Any, name: str, seed: int) -> dict[str, Any]:
    hpas = setting(prepared, name)
    is_ours = name not in ("best", "neighbour")
    pods.deploy(hpas)
    pods.add_hpas(hpas)
    if is_ours:
        # What it learned in another run is no help in this one.
        uid = pods.get("latencyobjective/shop")["metadata"]["uid"]
        state = f"configmap/tailfit-{uid}-state"
        pods.kubectl("delete", state, "--ignore-not-found", namespace=chart.HOME)
        chart.ask(TARGET, name, takeOver=True)
        chart.scale(1)
    (taking,) = shop.load(RATES[:1], WARM_UP_S["tailfit" if is_ours else "hpa"], seed=0)
    before = ticks()
    with pods.watched() as looks:
        stages = shop.load(RATES, STAGE_S, seed=100 * seed)
    result = {"stages": stages, "looks": looks, "stolen": stolen_since(before)}
    if is_ours:
        result |= {"taking": taking, "log": chart.log(chart.instances()[0]), "leaving": leave()}
        chart.scale(0)
    return result


def leave() -> Any:
    words = ["tailfit", "release", "--namespace=shop"]
    with pods.started(words) as release:
        (load,) = shop.load(RATES[:1], AFTER_RELEASE_S, seed=1)
        if release.wait() != 0 or len(chart.hpa_specs()) != len(pods.SERVICES):
            raise SystemExit("release did not hand everything back")
    return load


def met(stages: list[Any]) -> list[bool]:
    return shop.windows_met(stages, "each_15s_p95_ms", LIMIT_MS)


def row(name: str, run: Any) -> str:
    cpu = mean(sum(it["requested"].values()) for it in run["looks"])
    windows, pending = met(run["stages"]), sum(bool(it["pending"]) for it in run["looks"])
    settled = shop.settling_s(run["stages"][SURGE:], LIMIT_MS)
    cells = [name, f"{cpu:.3f}", f"{sum(windows)} of {len(windows)}", settled]
    cells += [f"{run['stolen']:.1%}", "void: a pod was Pending" if pending else ""]
    for key in ("taking", "leaving") if "taking" in run else ():
        cells[-1] = f"{cells[-1]} {key} {sum(met([run[key]]))} of {len(met([run[key]]))}"
    return f"| {' | '.join(map(str, cells))} |"


def report() -> None:
    chart.install(0, "extraArgs={--kernel-hz=250}")
    prepared = kept("duel-prepared", prepare)
    for it in prepared["controllers"]:
        keys = ("name", "setting", "mean_cpu", "attainment", "settle_s")
        print("Simulated:", *(it[key] for key in keys), "peak", max(it["timeline"]["cpu"]))
    print("Simulated: neighbour", neighbour(prepared["controllers"][1]))
    for name in ("best", "neighbour"):
        print(name, json.dumps({key: vars(it) for key, it in setting(prepared, name).items()}))
    print("| Controller | Cores | Windows met | Settled, s | Stolen | |\n" + "|---" * 6 + "|")
    for name, seed in RUNS:
        run = kept(f"duel-{name}-{seed}", partial(play, prepared, name, seed))
        print(row(name, run), flush=True)
    chart.uninstall()
    pods.deploy(None)
