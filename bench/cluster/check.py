"""A short check of every live command against a real cluster, Prometheus and Jaeger.

It holds on a busy machine, since it checks what is read and changed rather than how fast it runs.
"""

import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import accuracy
import prometheus
import recording
import shop

RATES = [20, 40, 30]
SECONDS = 20
THROTTLED = "pricing"
# The share of its limit that it uses at the highest rate.
BUSY = 0.8
SHARES = {"GET /books/{id}": 0.6, "GET /search": 0.3, "POST /checkout": 0.1}
EDGES = "orders>mailer orders>pricing storefront>catalog storefront>orders storefront>pricing "
EDGES += "storefront>search"


def expect(holds: bool, claim: str, seen: object) -> None:
    if not holds:
        raise SystemExit(f"not true: {claim}\n{seen}")
    print(f"ok: {claim}")


def state() -> dict[str, Any]:
    """Each workload's replicas and template, and the size in force of each of its pods."""
    listed = shop.run("kubectl", "--namespace=shop", "get", "deployments,pods", "--output=json")
    found: dict[str, Any] = {}
    for it in json.loads(listed)["items"]:
        if it["kind"] == "Deployment":
            found.setdefault(it["metadata"]["name"], []).append(it["spec"])
        elif "deletionTimestamp" not in it["metadata"] and it["status"]["phase"] != "Failed":
            sizes = [each.get("resources") for each in it["status"].get("containerStatuses", [])]
            found.setdefault(it["metadata"]["labels"]["app"], []).append(sizes)
    return found


def throttle() -> float:
    """Returns the limit. It follows the measured use, since a call costs less on a fast machine."""
    shop.load([max(RATES)], 25, seed=0)
    used = prometheus.cores_used(shop.url("prometheus"), [THROTTLED], 15)[THROTTLED]
    limit = round(used / BUSY, 3)
    shop.apply([shop.Pods(name=THROTTLED, replicas=1, cpu=limit)])
    return limit


def check_sources(folder: Path) -> None:
    limit = throttle()
    shop.load(RATES[:1], 10, seed=0)
    since = shop.now()
    shop.load(RATES, SECONDS, seed=1)
    live = shop.live_input(since, shop.now())
    time.sleep(recording.SETTLE_S)

    doctor = shop.tailfit("doctor", *live, "--kubernetes")
    expect(all(it["status"] == "ok" for it in doctor["checks"]), "doctor finds no fault", doctor)
    graph = shop.tailfit("graph", *live)
    edges = sorted(f"{it['from']}>{it['to']}" for it in graph["repaired_edges"])
    expect(edges == EDGES.split(), "the graph is the shop's", edges)
    shares = {it["name"].removeprefix("storefront "): it["share"] for it in graph["apis"]}
    is_mix = all(abs(shares[name] - share) < 0.05 for name, share in SHARES.items())
    expect(is_mix, "routes traced at 10%, 20% and 50% get their real shares", shares)
    throttled = [it["name"] for it in graph["services"] if it["throttled"]]
    expect(THROTTLED in throttled, f"the service that is throttled at {limit} is named", throttled)

    plan = shop.tailfit("plan", *live, "--slo", "p95=5s", "--save-inputs", folder)
    today = {it["name"]: it["current_cpu"] for it in plan["services"]}
    is_read = abs(today[THROTTLED] - limit) < 0.0015 and today["storefront"] == 0.4
    expect(is_read, "today's pods are read", today)
    expect(31 < plan["rps"] < 55, "the plan is for the peak", plan["rps"])
    expect(plan["accuracy"]["measured_ms"] is not None, "the twin is compared", plan["accuracy"])
    files = [*recording.files(folder), "--manifests", folder / "manifests.yaml"]
    again = shop.tailfit("plan", *files, "--slo", "p95=5s")
    is_same = all(again[key] == plan[key] for key in ("services", "objectives", "accuracy"))
    expect(is_same, "the saved files give the same plan", again)
    shop.apply(None)


def check_sampling(folder: Path) -> None:
    # Without a limit, a pod cannot be resized in place, so the other way is checked as well.
    unlimited = [{"op": "remove", "path": "/spec/template/spec/containers/0/resources/limits"}]
    patch = ["kubectl", "--namespace=shop", "patch", "deployment/mailer", "--type=json", "--patch"]
    settled = ["kubectl", "--namespace=shop", "rollout", "status", "deployment/mailer"]
    shop.run(*patch, json.dumps(unlimited))
    shop.run(*settled)
    before, samples = state(), folder / "live.csv"
    words = ["tailfit", "sample", *recording.files(folder), "--rps", 50, "--slo", "p50=100ms"]
    words += ["--live", "--namespace", "shop", "--target", shop.url("storefront"), "--count", 3]
    words += [*accuracy.REQUESTS, "--measure-for", "2s", "--warm-up", "1s", "--save", samples]
    command = [str(word) for word in words]

    unasked = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    expect(unasked.returncode == 1 and state() == before, "nothing starts unasked", unasked)
    for ending, is_restored in ((signal.SIGINT, True), (signal.SIGKILL, False)):
        with subprocess.Popen([*command, "--yes"], stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr is not None
            next(line for line in process.stderr if line.startswith("Sample "))
            process.send_signal(ending)
            said = process.stderr.read()
        claim = f"{ending.name} leaves the pods {'as they were' if is_restored else 'changed'}"
        expect((state() == before) == is_restored, claim, said)
    taken = samples.read_text()
    shop.run(*command, "--yes")
    rows = samples.read_text()
    expect(rows.startswith(taken) and rows.count("\n") == 4, "the run goes on where it was", rows)
    expect(state() == before, "it puts back what the killed run had changed", state())
    shop.run(*patch, json.dumps([unlimited[0] | {"op": "add", "value": {"cpu": "1"}}]))
    shop.run(*settled)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        check_sources(Path(folder))
        check_sampling(Path(folder))
