"""Repeats a few measured minutes over a week, in a VictoriaMetrics that the cluster can find."""

import json
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pods

# The node's own address, where the API server's proxy reaches a process beside the cluster.
HOST, PORT = "10.200.0.1", 8428
MINUTES = 7 * 1440 + 120
COPIED = "|".join(
    [
        "container_(cpu_(usage_seconds|cfs_(throttled_)?periods)_total|memory_working_set_bytes)",
        "kube_(pod_owner|replicaset_owner|pod_container_resource_.*|deployment_spec_replicas)",
        "traces_span_metrics_.*|nginx_ingress_controller_response_duration_seconds_.*",
    ]
)
COUNTERS = ("_total", "_bucket", "_sum", "_count")


def measured(prometheus: str, seconds: int) -> list[Any]:
    query = urllib.parse.urlencode({"query": f'{{__name__=~"{COPIED}",id!="/"}}[{seconds}s]'})
    with urllib.request.urlopen(f"{prometheus}/api/v1/query?{query}") as reply:
        found = json.load(reply)["data"]["result"]
    is_wanted = [it for it in found if it["metric"].get("container") or "id" not in it["metric"]]
    return [it for it in is_wanted if len(it["values"]) > 1]


def repeated(series: Any) -> list[float]:
    """A value for each minute. A gauge has the highest of that minute."""
    points = [(at, float(value)) for at, value in series["values"]]
    length = points[-1][0] - points[0][0]
    count = max(1, round(length / 60))
    size = (len(points) - 1) / count
    parts = [points[round(at * size) : round((at + 1) * size) + 1] for at in range(count)]
    if not series["metric"]["__name__"].endswith(COUNTERS):
        peaks = [max(value for _, value in part) for part in parts]
        return [peaks[minute % count] for minute in range(MINUTES)]
    rises = [60 * max(0, it[-1][1] - it[0][1]) / (it[-1][0] - it[0][0]) for it in parts]
    return [sum(rises) * (at // count) + sum(rises[: at % count]) for at in range(MINUTES)]


def fill(prometheus: str, seconds: int) -> None:
    now = int(time.time())
    times = [1000 * (now - 60 * (MINUTES - 1 - minute)) for minute in range(MINUTES)]
    lines = (
        json.dumps({"metric": it["metric"], "values": repeated(it), "timestamps": times}) + "\n"
        for it in measured(prometheus, seconds)
    )
    request = urllib.request.Request(f"http://{HOST}:{PORT}/api/v1/import", map(str.encode, lines))
    request.add_header("Content-Type", "application/json")
    urllib.request.urlopen(request).close()
    urllib.request.urlopen(f"http://{HOST}:{PORT}/internal/force_flush").close()
    # New series reach its index a moment later.
    time.sleep(3)


def is_up() -> bool:
    with suppress(OSError):
        urllib.request.urlopen(f"http://{HOST}:{PORT}/health").close()
        return True
    return False


@contextmanager
def week_of(prometheus: str, seconds: int) -> Iterator[None]:
    """From the last `seconds` that `prometheus` has."""
    head = {"apiVersion": "v1", "metadata": {"name": "vmsingle", "namespace": "default"}}
    labels = {"app": "vmsingle"}
    service = head | {"kind": "Service", "spec": {"selector": labels, "ports": [{"port": PORT}]}}
    # The API server's proxy reaches only pods, so an idle one lends the Service the node's address.
    idle = {"name": "idle", "image": "local.test/testbed:local", "command": ["sleep", "3600"]}
    spec = {"hostNetwork": True, "terminationGracePeriodSeconds": 0, "containers": [idle]}
    metadata = {"name": "vmsingle", "namespace": "default", "labels": labels}
    pods.apply([service, head | {"kind": "Pod", "metadata": metadata, "spec": spec}])
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-storageDataPath={folder}", f"-httpListenAddr={HOST}:{PORT}"]
        with pods.started(["victoria-metrics", *flags, "-loggerLevel=ERROR"]):
            pods.wait(is_up, "VictoriaMetrics answers")
            fill(prometheus, seconds)
            pods.kubectl("wait", "--for=condition=Ready", "pod/vmsingle", namespace="default")
            try:
                yield
            finally:
                pods.kubectl("delete", "service,pod", "vmsingle", namespace="default")
