"""Records the shop as a user would: some minutes of traffic, fetched by tailfit."""

import shutil
import time
from pathlib import Path
from typing import Any

import shop
from store import FOLDER, MOST_STOLEN, kept, undisturbed

# Long enough for spans to be sent and for metrics to be scraped.
SETTLE_S = 6
MOST_RECORDINGS = 3


def record(name: str, services: list[shop.Pods] | None, rates: list[int], seconds: int) -> Path:
    folder = FOLDER / name

    def measure() -> dict[str, Any]:
        shutil.rmtree(folder, ignore_errors=True)
        shop.apply(services)
        # A first stretch that is left out gives every counter a series.
        shop.load(rates[:1], SETTLE_S, seed=0)
        since = shop.now()
        loads = shop.load(rates, seconds, seed=1)
        live = shop.live_input(since, shop.now())
        time.sleep(SETTLE_S)
        return {"loads": loads, "graph": shop.tailfit("graph", *live, "--save-inputs", folder)}

    kept(name, lambda: undisturbed(measure))
    return folder


def ordinary() -> Path:
    """The first undisturbed recording of the pods as they were deployed."""
    for number in range(1, MOST_RECORDINGS + 1):
        folder = record(f"recording-{number}", None, [15, 60, 90, 45, 75], 48)
        if stolen(folder) <= MOST_STOLEN:
            return folder
    raise SystemExit("the machine is too busy to measure on")


def every() -> list[Path]:
    return sorted(path.parent for path in FOLDER.glob("*/traffic.json"))


def stolen(folder: Path) -> float:
    return float(kept(folder.name, dict)["stolen"])


def files(folder: Path) -> list[Any]:
    return [folder / "traces.jsonl", *measurements(folder)]


def measurements(folder: Path) -> list[Any]:
    return ["--usage", folder / "usage.csv", "--traffic", folder / "traffic.json"]
