"""Verdicts on containers that loop on a mistake, beside containers that fail and recover."""

import time
from dataclasses import dataclass
from typing import Any

import chart
import check
import host
import pods
import shop

WATCHED_S = 150
# A verdict is read this long after a failure, by when Prometheus has seen it.
DELAY_S = 8
SERVE = "exec sleep 3600"
GROW = {"PROGRAM": "cache", "KEEP": 1, "RATE": 300, "LEAK": 1, "ONSET": 0, "WAVE": 0}


@dataclass(frozen=True)
class Case:
    """`cause` is None for one that recovers. `kind` is `main`, `init` or `sidecar`."""

    script: str
    cause: str | None
    kind: str = "main"
    memory_mib: int = 64
    probe: bool = False


def once(failure: str) -> str:
    """The volume outlives the container, so it counts the runs."""
    return f"echo >> /state/runs; if [ `wc -l < /state/runs` -le 1 ]; then {failure}; fi"


LOAD = "python3 -c 'data = bytearray(b\"x\") * (200 << 20)'"
ABORT = "node -e 'process.abort()'"
NO_DATABASE = "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 5432))'"
CASES = {
    "wrong-command": Case("", "command"),
    "missing-program": Case("exec serve --port 8080", "command"),
    "missing-setting": Case("exec python3 -c 'import os; os.environ[\"DATABASE\"]'", "error"),
    "missing-module": Case("exec node -e 'require(\"./config.json\")'", "error"),
    "bad-record": Case("sleep 15; exec python3 -c 'import json; json.loads(\"{\")'", "error"),
    "small-limit": Case(f"sleep 2; exec {LOAD}", "memory-limit"),
    "leak": Case("exec python3 service.py", "leak"),
    "full-heap": Case("exec node --max-old-space-size=64 service.js", "heap", memory_mib=160),
    "backgrounded": Case("sleep 3600 & sleep 1", "exits"),
    "wrong-probe": Case(SERVE, "probe", probe=True),
    "bad-migration": Case("exec python3 -c 'import alembic'", "error", kind="init"),
    "bad-sidecar": Case(f"sleep 3; exec {LOAD}", "memory-limit", kind="sidecar"),
    "late-database": Case(f"{once(f'exec {NO_DATABASE}')}; {SERVE}", None),
    "one-bad-record": Case(f"{once('sleep 15; exit 1')}; {SERVE}", None),
    "one-abort": Case(f"{once(f'sleep 5; exec {ABORT}')}; {SERVE}", None),
    "one-reload": Case(f"{once('sleep 5; exit 0')}; {SERVE}", None),
    "one-late-exit": Case(f"{once('sleep 40; exit 2')}; {SERVE}", None),
    "one-spike": Case(f"{once(f'sleep 20; exec {LOAD}')}; {SERVE}", None),
    "late-migration": Case(once(f"exec {NO_DATABASE}"), None, kind="init"),
    "late-sidecar": Case(f"{once('sleep 3; exit 1')}; {SERVE}", None, kind="sidecar"),
}


def pod(name: str, case: Case) -> Any:
    command = ["sh", "-c", case.script] if case.script else ["/app/server"]
    tested = host.container("tested", command, GROW)
    tested["volumeMounts"].append({"name": "state", "mountPath": "/state"})
    limits = {"memory": f"{case.memory_mib}Mi"}
    tested["resources"] = {"requests": {"cpu": "5m"}, "limits": limits}
    if case.probe:
        tested["livenessProbe"] = {"httpGet": {"port": 8081}, "periodSeconds": 3}
    if case.kind == "sidecar":
        tested["restartPolicy"] = "Always"
    volumes = [*host.volumes(host.PROGRAMS), {"name": "state", "emptyDir": {}}]
    spec = {"containers": [tested], "volumes": volumes, "terminationGracePeriodSeconds": 1}
    if case.kind != "main":
        main = host.container("main", ["sh", "-c", SERVE], {})
        spec |= {"initContainers": [tested], "containers": [main]}
    metadata = {"name": name, "namespace": "shop", "labels": {"job": "true"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def failures() -> dict[str, int]:
    """How often each pod's tested container has ended, other than an init container's success."""

    def count(it: Any) -> int:
        status = it["status"]
        both = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
        for own in (own for own in both if own["name"] == "tested"):
            state, is_init = own["state"], CASES[it["metadata"]["name"]].kind == "init"
            has_succeeded = is_init and state.get("terminated", {}).get("exitCode") == 0
            is_down = "terminated" in state or "waiting" in state and own["lastState"] != {}
            return int(own["restartCount"] + (is_down and not has_succeeded))
        return 0

    return {it["metadata"]["name"]: count(it) for it in pods.get("pods", "--selector=job")["items"]}


def watch() -> dict[str, dict[int, float]]:
    """For each pod, when its first and its second failure were seen."""
    pods.apply([pod(name, case) for name, case in CASES.items()])
    seen: dict[str, dict[int, float]] = {name: {} for name in CASES}
    began = time.time()
    while time.time() < began + WATCHED_S:
        for name, count in failures().items():
            for number in range(1, min(count, 2) + 1):
                seen[name].setdefault(number, time.time())
        time.sleep(1)
    return seen


def source() -> list[str]:
    return ["--prometheus", shop.url("prometheus"), "--namespace=shop"]


def cause_at(name: str, moment: float) -> str | None:
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(moment, time.time())))
    said = shop.tailfit("failures", "predict", "shipped", *source(), "--until", until)
    own = (it for it in said["predictions"] if it["id"] == f"shop/{name}/tested")
    return next((str(it["cause"]) for it in own if it["cause"]), None)


def judge(seen: dict[str, dict[int, float]]) -> None:
    """To be right, it names a loop by its second failure, and never takes a recovery for one."""
    print("| Container | Truth | After the first failure | After the second | At the end |")
    print("|---|---|---|---|---|")
    right = 0
    for name, case in CASES.items():
        check.expect(len(seen[name]) == (2 if case.cause else 1), f"{name} failed", seen[name])
        early = [cause_at(name, moment + DELAY_S) for moment in seen[name].values()]
        last = cause_at(name, time.time())
        right += any(early) if case.cause else not any([*early, last])
        cells = [case.cause, *early, *[None] * (2 - len(early)), last]
        print(f"| {name} | {' | '.join(it or '' for it in cells)} |")
    check.expect(right >= 0.9 * len(CASES), f"{right} of {len(CASES)} verdicts are right", right)


def check_crash_loops() -> None:
    pods.kubectl("scale", "--replicas=0", *(f"deployment/{it}" for it in pods.SERVICES))
    chart.install(1, "failures=shipped", "watchNamespace=shop")
    try:
        judge(watch())
        events = pods.get("events", "--field-selector=reason=CrashLoopLikely")["items"]
        warned = {it["involvedObject"]["name"] for it in events}
        loops = {name for name, case in CASES.items() if case.cause}
        check.expect(loops <= warned, "the operator gave each loop an Event", loops - warned)
        scanned = shop.run("tailfit", "scan", *source(), "--since=1h", "--json")
        unlisted = [it for it in loops if f"in shop/{it} will keep failing" not in scanned]
        check.expect(not unlisted, "scan lists each loop", unlisted)
    finally:
        pods.kubectl("delete", "pods", "--selector=job")
        chart.uninstall()
