"""`tailfit scan` on 5,000 containers over 14 days, against one query for each container and metric.

It fills a real Prometheus or VictoriaMetrics on loopback with invented samples, a minute apart.
The server keeps its default limits. It needs NumPy, and tailfit on the PATH.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

ADDRESS = "127.0.0.1:19090"
CONTAINERS = 5000
# The first namespace has a fifth of the containers, and the rest have 100 each.
NAMESPACES = [f"team-{max(0, at // 100 - 9)}" for at in range(CONTAINERS)]
HOURS = 14 * 24
METRICS = ("container_cpu_usage_seconds_total", "container_memory_working_set_bytes")
SERVERS = {
    "prometheus": "prometheus --config.file=/dev/null --web.enable-remote-write-receiver"
    f" --web.listen-address={ADDRESS} --storage.tsdb.path=",
    "victoria-metrics": f"victoria-metrics -httpListenAddr={ADDRESS} -storageDataPath=",
}
# A Sample message of the remote write protocol, whose time takes six bytes.
SAMPLE = np.dtype([("head", "S3"), ("value", "<f8"), ("tag", "u1"), ("time", "u1", 6)])
# The rival is timed on one container in this many, with as many queries at once as KRR makes.
RIVAL_EVERY = 10
RIVAL_WORKERS = 10


def get(path: str, **query: object) -> bytes:
    url = f"http://{ADDRESS}{path}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
    with urllib.request.urlopen(request, timeout=120) as reply:
        body: bytes = reply.read()
        return gzip.decompress(body) if reply.headers["Content-Encoding"] == "gzip" else body


@contextmanager
def running(server: str, folder: Path) -> Iterator[None]:
    command = (SERVERS[server] + str(folder / "data")).split()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(300):
                time.sleep(0.2)
                with suppress(OSError):
                    get("/api/v1/query", query=1)
                    break
            yield
        finally:
            process.kill()


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, content: bytes) -> bytes:
    return bytes([tag]) + varint(len(content)) + content


def labels(metric: str, at: int) -> dict[str, str]:
    pod = f"app-{at}-6d4cf56db6-x7k2p"
    return {"__name__": metric, "container": "app", "namespace": NAMESPACES[at], "pod": pod}


def series_head(metric: str, at: int) -> bytes:
    pairs = labels(metric, at).items()
    own = b"".join(field(10, field(10, a.encode()) + field(18, b.encode())) for a, b in pairs)
    return b"\n" + varint(len(own) + 60 * SAMPLE.itemsize) + own


def backfill(end: int) -> None:
    random = np.random.default_rng(0)
    heads = [series_head(metric, at) for metric in METRICS for at in range(CONTAINERS)]
    cores, sizes = (random.lognormal(mean, 0.8, (CONTAINERS, 1)) for mean in (-2.5, 19.3))
    samples, used = np.zeros((len(heads), 60), SAMPLE), np.zeros((CONTAINERS, 1))
    samples["head"], samples["tag"] = b"\x12\x10\x09", 16
    for hour in range(HOURS):
        seconds = end - 3600 * (HOURS - hour) + 60 * np.arange(1, 61)
        daily, noise = np.sin(seconds * 2 * np.pi / 86400), random.random((CONTAINERS, 60))
        counters = used + np.cumsum(60 * cores * (1 + 0.4 * daily + 0.4 * noise), axis=1)
        used, pages = counters[:, -1:], sizes * (1 + 0.05 * daily + 0.02 * noise) // 4096
        samples["value"] = np.vstack([counters.round(2), 4096 * pages])
        samples["time"] = [list(varint(1000 * int(it))) for it in seconds]
        body = b"".join(head + row.tobytes() for head, row in zip(heads, samples, strict=True))
        # This is Snappy's format for one literal.
        packed = varint(len(body)) + b"\xfc" + (len(body) - 1).to_bytes(4, "little") + body
        urllib.request.urlopen(f"http://{ADDRESS}/api/v1/write", packed).close()
    with suppress(OSError):
        get("/internal/force_flush")


def wait_until_idle() -> None:
    """The server compacts what it was given for a while."""

    def idle_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[4])

    for _ in range(400):
        before = idle_ticks()
        time.sleep(3)
        if idle_ticks() - before > 0.8 * 300 * (os.cpu_count() or 1):
            return


def manifests() -> str:
    resources = {"requests": {"cpu": "500m", "memory": "1Gi"}}
    spec = {"template": {"spec": {"containers": [{"name": "app", "resources": resources}]}}}
    workloads = [
        {"kind": "Deployment", "metadata": {"name": f"app-{at}", "namespace": it}, "spec": spec}
        for at, it in enumerate(NAMESPACES)
    ]
    status = {"allocatable": {"cpu": "16", "memory": "64Gi"}}
    nodes = [
        {"kind": "Node", "metadata": {"name": f"n{at}"}, "status": status} for at in range(200)
    ]
    return json.dumps({"kind": "List", "items": workloads + nodes})


def queries_so_far() -> int:
    names = ("prometheus_http_requests_total", "vm_http_requests_total")
    lines = get("/metrics").decode().splitlines()
    return sum(int(it.split()[-1]) for it in lines if it.startswith(names) and "/v1/query" in it)


def scan(folder: Path, report: Path) -> tuple[float, float, Any]:
    """Its seconds, its peak memory in MB, and its result."""
    (folder / "manifests.json").write_text(manifests())
    command = f"tailfit scan --prometheus http://{ADDRESS} --manifests manifests.json --json"
    began = time.monotonic()
    with (folder / "scan.json").open("w") as out:
        process = subprocess.Popen([*command.split(), f"--report={report}"], cwd=folder, stdout=out)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1000
    return time.monotonic() - began, peak, json.loads((folder / "scan.json").read_text())


def rival_seconds(end: int, steps: tuple[int, int]) -> float:
    """Only the queries are timed: their replies are not even parsed."""

    def ask(at: int) -> None:
        for metric, function, step in zip(METRICS, ("rate", "max_over_time"), steps, strict=True):
            selector = (
                f'{metric}{{namespace="{NAMESPACES[at]}",pod=~"app-{at}-.*",container="app"}}'
            )
            query = f"max by (pod, container) ({function}({selector}[{step}s]))"
            get("/api/v1/query_range", query=query, start=end - 3600 * HOURS, end=end, step=step)

    began = time.monotonic()
    with ThreadPoolExecutor(RIVAL_WORKERS) as pool:
        list(pool.map(ask, range(0, CONTAINERS, RIVAL_EVERY)))
    return (time.monotonic() - began) * RIVAL_EVERY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=SERVERS)
    parser.add_argument("--report", type=Path, default=Path("target/bench/scan.html"))
    arguments, end = parser.parse_args(), int(time.time()) // 60 * 60
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, running(arguments.server, Path(folder)):
        backfill(end)
        wait_until_idle()
        before = queries_so_far()
        seconds, peak, result = scan(Path(folder), arguments.report.absolute())
        sized = sum(it["basis"] == "usage" for it in result["workloads"])
        queries = queries_so_far() - before
        print(f"scan sized {sized} in {seconds:.0f} s and {peak:.0f} MB, with {queries} queries.")
        rival = rival_seconds(end, (300, 1800))
        print(
            f"One query for each container and metric: {rival:.0f} s, {rival / seconds:.1f} times"
        )


if __name__ == "__main__":
    main()
