"""Two pods that leak, under the shipped model. Only one of them allows its memory to grow."""

import time
from datetime import datetime
from typing import Any

import chart
import check
import containers
import jobs
import pods
import shop

LIMIT_MIB = 64
FIGURES: dict[str, object] = {"RECORDS": 80_000, "LIFETIME": 140, "KEYS": 1_000_000}
# It is none of the recorded families.
LEAK = f"{jobs.FEED} | busybox sort"


def leaking(name: str, annotations: dict[str, str]) -> Any:
    pod = jobs.pod(name, jobs.shell(LEAK), FIGURES, {"memory": f"{LIMIT_MIB}Mi", "cpu": "200m"})
    pod["metadata"]["annotations"] = annotations
    return pod


def end(pod: str) -> Any:
    statuses = pods.get("pod", pod)["status"].get("containerStatuses") or [{}]
    return statuses[0].get("state", {}).get("terminated")


def events(pod: str, reason: str) -> list[Any]:
    selector = f"--field-selector=involvedObject.name={pod},reason={reason}"
    return list(pods.get("events", selector)["items"])


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def watch() -> None:
    since = shop.now()
    pods.apply([leaking("doomed", {}), leaking("helped", {"tailfit.dev/max-memory": "256Mi"})])
    pods.wait(lambda: events("doomed", "FailureLikely") or end("doomed"), "the leak is seen")
    source = ["--prometheus", shop.url("prometheus"), "--namespace=shop", "--container=job"]
    said = shop.tailfit("failures", "predict", "shipped", *source)["predictions"]
    check.expect("shop/doomed/job" in [it["id"] for it in said], "predict sees it", said)
    pods.wait(lambda: end("doomed") and end("helped"), "both have ended", 300)
    killed, warnings = end("doomed"), events("doomed", "FailureLikely")
    check.expect(killed["reason"] == "OOMKilled", "the one is killed", killed)
    check.expect(len(warnings) == 1, "it drew one warning", warnings)
    lead = seconds(killed["finishedAt"]) - seconds(warnings[0]["eventTime"])
    check.expect(lead > 0, f"that came {lead:.0f} s before", warnings)
    check.expect(end("helped")["reason"] == "Completed", "the other survives", end("helped"))
    for event in warnings + events("helped", "MemoryRaised"):
        print(event["message"])

    time.sleep(containers.LINGER_S)
    times = ["--since", since, "--slot=4s", "--lead=20s", "--save", containers.TRIAL]
    classes = shop.tailfit("failures", "record", *source, *times)["classes"]
    counts = {it["label"]: it["containers"] for it in classes}
    check.expect(counts["OOMKilled"] == counts["Completed"] == 1, "both are recorded", classes)


def check_failures() -> None:
    containers.prepare(["tailfit-testbed", "bash"])
    chart.install(1, "failures=shipped", "watchNamespace=shop")
    try:
        watch()
    finally:
        pods.kubectl("delete", "pods", "--selector=job")
        chart.uninstall()
