"""Loads and allocations from ample to starved, drawn with no help from the twin or a model."""

import csv
import math
import random
from pathlib import Path

from shop import Pods

RATES = (45, 90)
# The share of its limit that the busiest service uses.
BUSIEST = (0.15, 0.92)
SMALLEST_POD = 0.05
# No request waits for it, so it cannot be the one that starves them.
OFF_PATH = "mailer"


def draw(usage: Path, count: int, seed: str) -> list[tuple[int, list[Pods]]]:
    with usage.open() as file:
        rows = {row["service"]: row for row in csv.DictReader(file)}
    dice = random.Random(seed)
    cases = []
    for step in range(count):
        rate = dice.randint(*RATES)
        level = BUSIEST[0] + (BUSIEST[1] - BUSIEST[0]) * step / (count - 1)
        busiest = dice.choice(sorted(set(rows) - {OFF_PATH}))
        services = []
        for name, row in sorted(rows.items()):
            calls = rate * float(row["rps"]) / float(rows["storefront"]["rps"])
            busy = level if name == busiest else level * dice.uniform(0.3, 1.0)
            load = calls * float(row["cpu_ms_per_request"]) / 1000
            replicas = min(dice.choice([1, 1, 1, 2, 2, 3]), max(1, int(load / busy / SMALLEST_POD)))
            cpu = (load / replicas + float(row["idle_cpu"] or 0)) / busy
            cpu = min(1.0, max(SMALLEST_POD, math.ceil(cpu * 1000) / 1000))
            services.append(Pods(name=name, replicas=replicas, cpu=cpu))
        cases.append((rate, services))
    # So that a drift in the machine cannot pass for an effect of the allocation.
    dice.shuffle(cases)
    return cases
