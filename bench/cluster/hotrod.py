"""Jaeger's own HotROD application, read from the live Jaeger, with the CPU that it really used."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import shop

# What its source says that one dispatch does. Redis fails one call in five, which is tried again.
CALLS = {"frontend": 1, "customer": 1, "driver": 1, "route": 10}
EDGES = {
    ("frontend", "customer"),
    ("frontend", "driver"),
    ("frontend", "route"),
    ("customer", "mysql"),
    ("driver", "redis"),
}
# Its one database connection takes 300 ms a query, so more load only queues for that.
PAUSE_S = 0.6
SETTLE_S = 12


def start() -> str:
    importer = shlex.split(os.environ["TESTBED_IMPORT"])
    shop.run(*importer, "hotrod", shutil.which("example-hotrod"))
    collector = shop.url("jaeger").replace(str(shop.PORTS["jaeger"]), "14268") + "/api/traces"
    containers = [
        {
            "name": name,
            "image": "local.test/hotrod:local",
            "command": ["example-hotrod", name],
            "env": [{"name": "JAEGER_ENDPOINT", "value": collector}],
        }
        for name in CALLS
    ]
    spec = {"containers": containers, "enableServiceLinks": False}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hotrod"}, "spec": spec}
    subprocess.run(["kubectl", "create", "-f", "-"], input=json.dumps(pod), text=True, check=True)
    shop.run("kubectl", "wait", "--for=condition=Ready", "pod/hotrod", "--timeout=120s")
    address = shop.run("kubectl", "get", "pod/hotrod", "--output=jsonpath={.status.podIP}")
    return f"http://{address}:8080"


def get(url: str) -> Any:
    with urllib.request.urlopen(url, timeout=30) as reply:
        return json.load(reply)


def cpu_seconds() -> dict[str, float]:
    time.sleep(SETTLE_S)
    query = urllib.parse.quote('container_cpu_usage_seconds_total{pod="hotrod",container!=""}')
    series = get(f"{shop.url('prometheus')}/api/v1/query?query={query}")["data"]["result"]
    return {it["metric"]["container"]: float(it["value"][1]) for it in series}


def measure(requests: int, usage: Path) -> list[str]:
    """Writes the usage, and gives the arguments that fetch the traces."""
    try:
        front_door = start()
        before, since = cpu_seconds(), shop.now()
        with ThreadPoolExecutor(8) as senders:
            replies = []
            for _ in range(requests):
                replies.append(senders.submit(get, f"{front_door}/dispatch?customer=123"))
                time.sleep(PAUSE_S)
        for reply in replies:
            reply.result()
        after = cpu_seconds()
    finally:
        shop.run("kubectl", "delete", "pod/hotrod", "--ignore-not-found", "--grace-period=1")
    rows = [
        f"{name},{(after[name] - before[name]) * 1000 / requests / calls:.3f}\n"
        for name, calls in CALLS.items()
    ]
    usage.write_text("service,cpu_ms_per_request\n" + "".join(rows))
    return [shop.url("jaeger"), "--service", "frontend", "--since", since, "--until", shop.now()]


def report(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder, "usage.csv")
        traces = measure(requests, usage)
        graph = shop.tailfit("graph", *traces)
        goal = ["--usage", usage, "--rps", 1, "--slo", "p95=300ms"]
        plan = shop.tailfit("plan", *traces, *goal, statuses=(3,))
        print(usage.read_text())
    edges = {(it["from"], it["to"]) for it in graph["repaired_edges"]}
    visits = graph["apis"][0]["visits"]
    print(f"{graph['traces']} traces of {requests} requests. Visits: {visits}")
    print(f"p95 is {plan['least_latency_ms']:.0f} ms, {plan['waiting_share']:.1%} of it waiting.")
    print("\n".join(plan["causes"]))
    is_right = edges == EDGES and all(visits[name] == calls for name, calls in CALLS.items())
    if not is_right or graph["traces"] != requests or plan["waiting_share"] < 0.9:
        raise SystemExit(f"HotROD was misread: {sorted(edges)}")
