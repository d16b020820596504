"""Healthy and leaking services in Python, Node and the JVM, and a recording of how they end.

The programs, and which of them are held out, were fixed before any model was trained. A service
has these settings:

    KEEP    the records of 4 kB that it holds at most when it is healthy
    RATE    the records that it makes in a second
    LEAK    the share of them that it never frees
    ONSET   the seconds before the leak begins
    WAVE    how far its load swings around RATE
"""

import random
from typing import Any

import containers
import host
import shop
import store
from jobs import between

PROGRAMS = ("cache", "sessions", "batch", "index", "queue", "buffers", "labels", "listeners")
RUNTIMES = ("python", "node", "jvm")
COUNT = 264
RECORDS_IN_A_MIB = 250
HEALTHY_S = 190
# A leak that has not ended its service by then is stopped, and its end is unknown.
LEAKING_S = 330
RECORDING = store.FOLDER / "services.csv"


def sized(runtime: str, dice: random.Random) -> tuple[list[str], int, float]:
    """The command, the memory limit, and about how many MiB are left for records."""
    if runtime == "python":
        limit = between(dice, 64, 256)
        return ["python3", "service.py"], limit, limit - 8
    limit = between(dice, 192, 384)
    if runtime == "node":
        heap = round(limit * dice.uniform(0.5, 0.85))
        command = ["node", f"--max-old-space-size={heap}", "service.js"]
        return command, limit, min(heap - 8, limit - 70)
    share, collector = dice.choice([25, 50, 75]), dice.choice(["Serial", "G1"])
    flags = [f"-Xmx{limit * share // 100}m", f"-XX:+Use{collector}GC", "-XX:TieredStopAtLevel=1"]
    command = ["java", *flags, "-XX:+ExitOnOutOfMemoryError", "Service"]
    return command, limit, 0.9 * min(limit * share / 100, limit - 55)


def drawn(number: int) -> Any:
    dice = random.Random(f"service {number}")
    runtime, program = RUNTIMES[number % len(RUNTIMES)], PROGRAMS[number % len(PROGRAMS)]
    command, limit, room = sized(runtime, dice)
    keep, leaks = room * dice.uniform(0.15, 0.75), dice.random() < 0.45
    # These two hold only a part of KEEP, so they have more room to fill.
    held = keep * {"batch": 1 / 3, "listeners": 1 / 10}.get(program, 1)
    leaked = (room - held) / between(dice, 60, 200) * leaks
    rate = max(keep / between(dice, 15, 120), leaked)
    settings = {
        "PROGRAM": program,
        "KEEP": round(keep * RECORDS_IN_A_MIB),
        "RATE": rate * RECORDS_IN_A_MIB,
        "LEAK": leaked / rate,
        "ONSET": dice.choice([0, 0, between(dice, 20, 60)]),
        "WAVE": dice.choice([0, 0.3, 0.8]),
    }
    container = host.container("service", command, settings)
    limits = {"memory": f"{limit}Mi", "cpu": "500m"}
    container["resources"] = {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": limits}
    spec: dict[str, Any] = {"containers": [container], "volumes": host.volumes(host.PROGRAMS)}
    spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 6}
    metadata = {
        "name": f"{runtime}-{program}-{number}",
        "namespace": "shop",
        "labels": {"job": "true"} | ({"scraped": "true"} if runtime == "jvm" else {}),
        "annotations": {containers.WATCHED: str(LEAKING_S if leaks else HEALTHY_S)},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def record() -> None:
    containers.prepare([])
    ran = store.kept("services", lambda: containers.run_all(COUNT, drawn, at_once=56))
    source = ["--prometheus", shop.url("prometheus"), "--namespace=shop", "--container=service"]
    times = ["--since", ran["since"], "--until", ran["until"], "--slot=2s", "--whole-runs"]
    print(shop.run("tailfit", "failures", "record", *source, *times, "--save", RECORDING))
