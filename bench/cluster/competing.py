"""Two services with no limits that compete for the node, beside what the twin predicts."""

import json
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import functions
import pods
import shop
from store import FOLDER, kept, ticks

# Each is the mean milliseconds that a call computes.
SERVICES = {"short": 8, "long": 24}
REPLICAS = 2
NODE_CORES = 2
# Each is the request of a pod of each service, and the cores that both are to use together.
CASES = [
    (requests, cores)
    for cores in (1.3, 1.6)
    for requests in ((0.15, 0.45), (0.25, 0.25), (0.45, 0.15))
]
QUIET_CORES = 0.25
QUIET_S = 10
LOADED_S = 35
# The kubelet's figures are this old at most.
STATS_AGE_S = 4


def deploy(requests: tuple[float, float]) -> None:
    functions.remove()
    for (name, burn), request in zip(SERVICES.items(), requests, strict=True):
        command = ["tailfit-testbed", "function", name, f"--burn={burn}", "--pause=0"]
        pods.apply(functions.objects(name, REPLICAS, request, command))
    for name in SERVICES:
        pods.kubectl("rollout", "status", f"deployment/{name}", "--timeout=120s")
        functions.wait_for_answer(name)


def cpu_seconds() -> dict[str, float]:
    """What the pods of each service have used."""
    time.sleep(STATS_AGE_S)
    node = pods.get("nodes")["items"][0]["metadata"]["name"]
    stats = json.loads(pods.kubectl("get", "--raw", f"/api/v1/nodes/{node}/proxy/stats/summary"))
    used = dict.fromkeys(SERVICES, 0.0)
    for pod in stats["pods"]:
        if (name := pod["podRef"]["name"].split("-")[0]) in used:
            used[name] += pod.get("cpu", {}).get("usageCoreNanoSeconds", 0) / 1e9
    return used


def call(name: str, rate: int, seconds: int) -> list[float]:
    flags = [f"--rps={rate}", f"--seconds={seconds}", f"--seed={SERVICES[name]}"]
    took = json.loads(shop.run("tailfit-testbed", "call", functions.url(name), *flags))
    return [it or math.inf for it in took]


def load(cores: float, seconds: int, cost_ms: dict[str, float]) -> dict[str, Any]:
    """Each service gets the calls that use half of `cores`."""
    rates = {name: max(1, round(500 * cores / cost_ms[name])) for name in SERVICES}
    used, before = cpu_seconds(), ticks()
    with ThreadPoolExecutor() as threads:
        calls = {name: threads.submit(call, name, rates[name], seconds) for name in SERVICES}
        took = {name: it.result() for name, it in calls.items()}
    spent = [now - then for then, now in zip(before, ticks(), strict=True)]
    used = {name: now - used[name] for name, now in cpu_seconds().items()}
    return {
        "rates": rates,
        "took_ms": took,
        "cost_ms": {name: 1000 * used[name] / len(took[name]) for name in SERVICES},
        "busy": 1 - (spent[3] + spent[4]) / sum(spent),
        "own": sum(used.values()) / seconds / NODE_CORES,
    }


def measure(requests: tuple[float, float], cores: float) -> dict[str, Any]:
    deploy(requests)
    quiet = load(QUIET_CORES, QUIET_S, {name: float(burn) for name, burn in SERVICES.items()})
    return {"quiet": quiet, "loaded": load(cores, LOADED_S, quiet["cost_ms"])}


def write_inputs(folder: Path, requests: tuple[float, float], case: Any) -> None:
    """The quiet calls as Zipkin's spans, in the mix of the load, and what they cost."""
    quiet, spans = case["quiet"], list[Any]()
    for name, rate in case["loaded"]["rates"].items():
        took = quiet["took_ms"][name]
        for index in range(20 * rate):
            identity = f"{len(spans) + 1:016x}"
            head = {"traceId": identity, "id": identity, "name": "call", "kind": "SERVER"}
            times = {"timestamp": 10**15 + 10**6 * len(spans)}
            times["duration"] = round(1000 * took[index % len(took)])
            spans.append(head | times | {"localEndpoint": {"serviceName": name}})
    folder.mkdir(exist_ok=True)
    (folder / "spans.json").write_text(json.dumps(spans))
    rows = [f"{name},{cost},1\n" for name, cost in quiet["cost_ms"].items()]
    (folder / "usage.csv").write_text("service,cpu_ms_per_request,slots\n" + "".join(rows))
    sized = zip(SERVICES, requests, strict=True)
    planned = [{"name": n, "replicas": REPLICAS, "cpu": cpu, "burst_cpu": 1} for n, cpu in sized]
    (folder / "plan.json").write_text(json.dumps({"services": planned}))


def predicted(requests: tuple[float, float], case: Any, is_shared: bool) -> dict[str, float]:
    folder, loaded = FOLDER / "competing", case["loaded"]
    write_inputs(folder, requests, case)
    flags = ["--usage", folder / "usage.csv", "--allocation", folder / "plan.json"]
    flags += ["--rps", sum(loaded["rates"].values()), *(f"--entry={name}" for name in SERVICES)]
    others = round(max(0, loaded["busy"] - loaded["own"]), 2)
    node = [f"--node-load={others}", f"--node-cores={NODE_CORES}", "--node-count=1"]
    result = shop.tailfit("simulate", folder / "spans.json", *flags, *(node if is_shared else []))
    return {it["name"].split()[0]: it["latency_ms"]["p95"] for it in result["apis"]}


def print_result() -> None:
    errors: dict[bool, list[float]] = {True: [], False: []}
    print("| Service | Request | Node busy | Measured p95 | The twin | With a free core always |")
    for number, (requests, cores) in enumerate(CASES):
        case = kept(f"competing-{number}", partial(measure, requests, cores))
        twin = {is_shared: predicted(requests, case, is_shared) for is_shared in errors}
        for name, request in zip(SERVICES, requests, strict=True):
            took = sorted(case["loaded"]["took_ms"][name])
            p95 = took[math.ceil(0.95 * len(took)) - 1]
            for is_shared, own in errors.items():
                own.append(twin[is_shared][name] / p95 - 1)
            times = " | ".join(f"{it:.0f}" for it in (p95, twin[True][name], twin[False][name]))
            print(f"| {name} | {request} | {case['loaded']['busy']:.0%} | {times} |", flush=True)
    for is_shared, own in errors.items():
        median, near = statistics.median(map(abs, own)), sum(abs(it) <= 0.25 for it in own)
        title = "The twin" if is_shared else "With a free core always"
        print(f"{title}: a median error of {median:.1%}, and {near} of {len(own)} within 25%.")


def report() -> None:
    pods.kubectl("scale", "deployments", "--all", "--replicas=0")
    try:
        print_result()
    finally:
        functions.remove()
        pods.kubectl("scale", "deployments", "--all", "--replicas=1")
        pods.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=120s")
