"""The operator's memory and calls to the API server, with more and more objectives."""

import time
from pathlib import Path
from typing import Any

import chart
import pods
import shop
from store import kept

TARGET = "p95=150ms"
COUNTS = (10, 100)
SETTLING_S = 45
MEASURED_S = 60


def add_copies(count: int) -> None:
    """Each gets the first one's model, since training them all would take most of an hour."""
    names = [f"copy-{index}" for index in range(1, count)]
    pods.apply([chart.objective(TARGET, name=name) for name in names])
    uids = {it["metadata"]["name"]: it["metadata"]["uid"] for it in pods.get("lo")["items"]}
    model = pods.get(f"configmap/tailfit-{uids['shop']}-model", namespace=chart.HOME)

    def copy(uid: str) -> Any:
        labels = model["metadata"]["labels"] | {"tailfit.dev/objective-uid": uid}
        place = {"name": f"tailfit-{uid}-model", "namespace": chart.HOME}
        return model | {"metadata": place | {"labels": labels}}

    pods.apply([copy(uids[name]) for name in names])


def calls(instance: Any) -> float:
    lines = chart.metrics(instance).splitlines()
    return next(float(it.split()[1]) for it in lines if it.startswith("tailfit_api_calls_total"))


def measure(count: int) -> dict[str, Any]:
    chart.scale(0)
    add_copies(count)
    chart.scale(1)
    if count == COUNTS[-1]:
        # So that the peak includes a training.
        pods.apply([chart.objective("p95=170ms", name="copy-1")])
    time.sleep(SETTLING_S)
    (instance,) = chart.leaders()
    before = calls(instance)
    time.sleep(MEASURED_S)
    made = calls(instance) - before
    states = [it["status"].get("recommendedCpu") for it in pods.get("lo")["items"]]
    tasks = shop.run("ctr", "--namespace=k8s.io", "tasks", "list").splitlines()
    pid = next(it.split()[1] for it in tasks if it.startswith(chart.container_id(instance)))
    process = Path(f"/proc/{pid}/status").read_text()
    peak = next(int(it.split()[1]) for it in process.splitlines() if it.startswith("VmHWM"))
    return {"recommending": sum(map(bool, states)), "calls": made, "peak_mb": peak * 1024 / 1e6}


def report() -> None:
    def run() -> list[dict[str, Any]]:
        try:
            with pods.loaded(30):
                chart.install(1)
                chart.ask(TARGET)
                chart.wait_for("ModelReady")
                return [measure(count) for count in COUNTS]
        finally:
            chart.uninstall()

    print("| Objectives | Peak memory, MB | API calls a minute |\n|---|---|---|")
    for it in kept("many", run):
        print(f"| {it['recommending']} | {it['peak_mb']:.0f} | {it['calls']:.0f} |")
