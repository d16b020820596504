"""The check of the twin, with the usage as measured, halved and doubled."""

import csv
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import shop
from store import FOLDER

FACTORS = (1.0, 0.5, 2.0)
SCALED = ("cpu_ms_per_request", "idle_cpu")
# The Collector's, in milliseconds.
DEFAULT_BUCKETS = [2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10000, 15000]


def with_default_buckets(traffic: Path) -> Path:
    """A copy of a traffic file whose histograms are finer than the Collector's."""

    def share_within(bound: float, histogram: list[list[float]]) -> float:
        for (low, below), (high, within) in pairwise([[0.0, 0.0], *histogram]):
            if bound < high:
                return below + (within - below) * (bound - low) / (high - low)
        return histogram[-1][1]

    def coarsened(fields: dict[str, Any]) -> dict[str, Any]:
        if fine := fields.get("latency"):
            fields["latency"] = [[bound, share_within(bound, fine)] for bound in DEFAULT_BUCKETS]
        return fields

    path = FOLDER / "coarse-traffic.json"
    path.write_text(json.dumps(json.loads(traffic.read_text(), object_hook=coarsened)))
    return path


def scaled_usage(usage: Path, factor: float) -> Path:
    with usage.open() as file:
        rows = list(csv.DictReader(file))
    path = FOLDER / "scaled.csv"
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            writer.writerow(row | {it: float(row[it]) * factor for it in SCALED if row.get(it)})
    return path


def verdict(plan: list[Any], factor: float) -> str:
    """`plan` has the arguments of a plan with `--usage`."""
    at = plan.index("--usage") + 1
    accuracy = shop.tailfit(*plan[:at], scaled_usage(plan[at], factor), *plan[at + 1 :])["accuracy"]
    if accuracy["confirms"]:
        return "Confirms"
    if accuracy["agrees"]:
        return "Confirms nothing"
    return "Fails" if accuracy["error"] is not None else "Fails, with no latency to compare"


def verdicts(plan: list[Any]) -> str:
    return " | ".join(verdict(plan, factor) for factor in FACTORS)
