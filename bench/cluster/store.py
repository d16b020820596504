"""Keeps each measurement as soon as it is taken, so that a long run can be resumed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).absolute().parents[2] / "target/bench/cluster"
# A measurement is taken again if the hypervisor took more than this share of the machine.
MOST_STOLEN = 0.04
TRIES = 2


def kept(name: str, measure: Callable[[], Any]) -> Any:
    path = FOLDER / f"{name}.json"
    if not path.exists():
        partial = path.with_suffix(".part")
        partial.write_text(json.dumps(measure()))
        partial.replace(path)
    return json.loads(path.read_text())


def undisturbed(measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The first try with little stolen time, or else the last. The result is never looked at."""
    disturbed: list[dict[str, Any]] = []
    while True:
        before = ticks()
        result = measure()
        result["stolen"] = stolen_since(before)
        if result["stolen"] <= MOST_STOLEN or len(disturbed) + 1 == TRIES:
            return result | {"disturbed": disturbed}
        disturbed.append(result)


def stolen_since(before: list[int]) -> float:
    """The share of the machine's time since those ticks that the hypervisor took."""
    spent = [now - then for then, now in zip(before, ticks(), strict=True)]
    return spent[-1] / sum(spent)


def ticks() -> list[int]:
    """The machine's time in each state, of which the last is stolen time."""
    return [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
