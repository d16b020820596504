"""What the operator does while things fail around it."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import chart
import pods
import shop
from store import kept

TARGET = "p95=150ms"
RATE = 30
SETTING = dict.fromkeys(pods.SERVICES, pods.Scaled(cpu=0.1, target=0.6, replicas=1))
# Longer than the operator watches before it shrinks anything.
SETTLING_S = 170


def signal(instance: Any, name: str) -> None:
    container = chart.container_id(instance)
    shop.run("ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={name}", container)


@contextmanager
def cut_off(service: str) -> Iterator[None]:
    """Its data stays, and connections that are open break too."""
    (pod,) = pods.get("pods", f"--selector=app={service}")["items"]
    with blocked(["--destination", pod["status"]["podIP"], "--dport", shop.PORTS[service]]):
        yield


@contextmanager
def blocked(match: list[object]) -> Iterator[None]:
    """Drops what the operator's pods send there."""
    sources = ",".join(it["status"]["podIP"] for it in chart.instances())
    rule = ["--source", sources, "--protocol", "tcp", *match, "--jump", "DROP"]
    for chain in ("INPUT", "FORWARD"):
        shop.run("iptables", "--insert", chain, *rule)
    try:
        yield
    finally:
        for chain in ("INPUT", "FORWARD"):
            shop.run("iptables", "--delete", chain, *rule)


def acts_on_all() -> bool:
    leaders = chart.leaders()
    acting = [it for it in "".join(map(chart.metrics, leaders)).splitlines() if "_acting{" in it]
    return len(leaders) == 1 and [it[-1] for it in acting] == ["1"] * len(pods.SERVICES)


def recovery() -> float:
    return pods.wait(acts_on_all, "one operator leads, and acts on every service")


def killed() -> float:
    (leader,) = chart.leaders()
    chart.ask(TARGET, "ReplicasAndSize", takeOver=True)
    while not pods.get("deployments", "--selector=tailfit.dev/claimed")["items"]:
        time.sleep(0.05)
    signal(leader, "SIGKILL")
    print(f"Killed with {len(chart.hpa_specs())} of the HPAs not yet deleted.")
    return recovery()


def stalled() -> float:
    (leader,) = chart.leaders()
    signal(leader, "SIGSTOP")
    seconds = recovery()
    signal(leader, "SIGCONT")
    time.sleep(6)
    events = [it["event"] for it in chart.log(leader)]
    if events[-1] != "NotLeading" or not acts_on_all():
        raise SystemExit(f"the old leader did not stand down: {events}")
    return seconds


def without_jaeger() -> float:
    with cut_off("jaeger"):
        chart.wait_for("TracesFresh", expected=False)
        recovery()
    return chart.wait_for("TracesFresh")


def without_api_server() -> float:
    with blocked(["--dport", 6443]):
        time.sleep(60)
    return recovery()


def under_load(fault: Callable[[], float]) -> dict[str, Any]:
    with pods.watched() as looks:
        seconds = fault()
    least = min(it["ready"][name] / looks[0]["ready"][name] for it in looks for name in SETTING)
    return {"recovery_s": seconds, "least_capacity": least}


def doubled() -> dict[str, Any]:
    """Two minutes of as much load again."""
    with pods.watched() as looks:
        (load,) = shop.load([RATE], 120, seed=2)
    before, after = (sum(looks[at]["ready"].values()) for at in (0, -1))
    return {"before": before, "after": after, "windows": load["each_15s_p95_ms"]}


def note(name: str, result: dict[str, Any]) -> dict[str, Any]:
    print(name, json.dumps(result), file=sys.stderr)
    return {name: result}


def while_acting() -> dict[str, Any]:
    chart.ask(TARGET)
    chart.wait_for("ModelReady")
    results = note("The operator killed in a take-over", under_load(killed))
    time.sleep(SETTLING_S)
    results |= note("The leader stalled", under_load(stalled))
    results |= note("Jaeger down", under_load(without_jaeger))
    results |= note("The API server unreachable for a minute", under_load(without_api_server))
    with cut_off("prometheus"):
        chart.wait_for("MetricsFresh", expected=False)
        return results | note("Load doubles with Prometheus down", doubled())


def with_floors() -> dict[str, Any]:
    chart.ask(TARGET, "Floor")
    recovery()
    time.sleep(SETTLING_S)
    chart.scale(0)
    return note("Load doubles in Floor mode with the operator dead", doubled())


def from_scratch(measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    pods.deploy(SETTING)
    pods.add_hpas(SETTING)
    hpas = chart.hpa_specs()
    try:
        with pods.loaded(RATE):
            chart.install(2)
            time.sleep(60)
            results = measure()
    finally:
        chart.uninstall()
    if chart.hpa_specs() != hpas:
        raise SystemExit(f"the HPAs are not as they were: {chart.hpa_specs()}")
    pods.deploy(None)
    return results


def report() -> None:
    for part in (with_floors, while_acting):
        print(json.dumps(kept(f"faults-{part.__name__}", partial(from_scratch, part)), indent=1))
