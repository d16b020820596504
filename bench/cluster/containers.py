"""Runs the jobs, and records how they end. Start the cluster with CLUSTER_STATS_INTERVAL=1s."""

import os
import shlex
import shutil
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import jobs
import pods
import shop
import store

COUNT = 720
# With many more, two cores cannot both run and measure them.
AT_ONCE = 46
STARTED_TOGETHER = 3
# An ended pod stays this long, so that its reason is scraped.
LINGER_S = 8
# A pod with this annotation is stopped after that many seconds.
WATCHED = "watched-s"
RECORDING = store.FOLDER / "containers.csv"
TRIAL = store.FOLDER / "two-leaks.csv"


def prepare(names: list[str]) -> None:
    """The jobs' image, and a Prometheus that scrapes every two seconds."""
    if missing := [it for it in names if not shutil.which(it)]:
        raise SystemExit(f"The jobs need these programs on the path: {', '.join(missing)}")
    programs = [shutil.which(it) or it for it in names]
    shop.run(*shlex.split(os.environ["TESTBED_IMPORT"]), "jobs", *programs)
    pods.kubectl("scale", "--replicas=0", *(f"deployment/{it}" for it in pods.SERVICES))
    config = pods.get("configmap/prometheus")
    text = config["data"]["prometheus.yml"].replace("scrape_interval: 5s", "scrape_interval: 2s")
    if text != config["data"]["prometheus.yml"]:
        metadata = {"name": "prometheus", "namespace": "shop"}
        pods.apply([config | {"metadata": metadata, "data": {"prometheus.yml": text}}])
        # It must scrape on time, however busy the jobs keep the node. This also restarts it.
        pods.kubectl("set", "resources", "deployment/prometheus", "--requests=cpu=200m")
        pods.kubectl("rollout", "status", "deployment/prometheus")


def is_over(pod: Any) -> bool:
    state = (pod["status"].get("containerStatuses") or [{}])[0].get("state", {})
    ended, began = state.get("terminated", {}), state.get("running", {})
    if not (moment := ended.get("finishedAt") or began.get("startedAt")):
        return False
    age = time.time() - datetime.fromisoformat(moment).timestamp()
    watched = int(pod["metadata"].get("annotations", {}).get(WATCHED, jobs.WATCHED_S))
    return bool(age > (LINGER_S if ended else watched))


def run_all(count: int, drawn: Callable[[int], Any], at_once: int) -> dict[str, Any]:
    """The range of time, and each pod's reason as Kubernetes gave it."""
    since, started = shop.now(), 0
    reasons: dict[str, str] = {}
    while True:
        listed = pods.get("pods", "--selector=job")["items"]
        alive = [it for it in listed if "deletionTimestamp" not in it["metadata"]]
        if not listed and started == count:
            return {"since": since, "until": shop.now(), "reasons": reasons}
        if over := {it["metadata"]["name"]: it["status"] for it in alive if is_over(it)}:
            for name, status in over.items():
                state = status["containerStatuses"][0]["state"]
                reasons[name] = state.get("terminated", {}).get("reason", "Running")
            pods.kubectl("delete", "pods", "--wait=false", *over)
        if more := min(STARTED_TOGETHER, at_once - len(listed), count - started):
            pods.apply([drawn(number) for number in range(started, started + more)])
            started += more
        time.sleep(4)


def record() -> None:
    prepare(jobs.PROGRAMS)
    ran = store.kept("containers", lambda: run_all(COUNT, jobs.drawn, AT_ONCE))
    source = ["--prometheus", shop.url("prometheus"), "--namespace=shop", "--container=job"]
    times = ["--since", ran["since"], "--until", ran["until"], "--slot=2s", "--lead=20s"]
    print(shop.run("tailfit", "failures", "record", *source, *times, "--save", RECORDING))
    reasons = list(ran["reasons"].values())
    print("Kubernetes said:", {it: reasons.count(it) for it in sorted(set(reasons))})
