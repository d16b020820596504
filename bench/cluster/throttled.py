"""Traces that are recorded while one service is throttled."""

import json
from typing import Any

import accuracy
import recording
import shop
from store import FOLDER, kept, undisturbed

RATE = 60
SECONDS = 60
SERVICES = ("storefront", "catalog", "pricing", "search", "orders", "mailer")
# One with short calls, and one with long ones. Each is then about 75% busy.
STARVED = {"pricing": 0.09, "search": 0.1}
AMPLE = [shop.Pods(name=name, replicas=1, cpu=1.0) for name in SERVICES]


def named(graph: Any) -> str:
    return ", ".join(it["name"] for it in graph["services"] if it["throttled"]) or "none"


def with_ample_cpu() -> dict[str, Any]:
    shop.apply(None)
    return undisturbed(lambda: shop.load([RATE], SECONDS, seed=2)[0])


def recordings() -> dict[str, Any]:
    return {
        name: recording.record(
            f"throttled-{name}", [shop.Pods(name=name, replicas=1, cpu=cpu)], [RATE], SECONDS
        )
        for name, cpu in STARVED.items()
    }


def report() -> None:
    folders, real = recordings(), kept("ample", with_ample_cpu)["latency_ms"]["p95"]
    print(f"With ample CPU, the measured p95 is {real:.1f} ms.\n")
    print("| Throttled | p95 then | Named from traces alone | With counters | Predicted | Error |")
    print("|---" * 6 + "|")
    for name, folder in folders.items():
        then = json.loads((FOLDER / f"{folder.name}.json").read_text())["loads"][0]
        alone = named(shop.tailfit("graph", folder / "traces.jsonl"))
        counted = named(shop.tailfit("graph", *recording.files(folder)))
        predicted = accuracy.simulate(folder, RATE, AMPLE)["latency_ms"]["p95"]
        print(
            f"| {name} | {then['latency_ms']['p95']:.0f} ms | {alone} | {counted} "
            f"| {predicted:.1f} ms | {predicted / real - 1:+.1%} |"
        )
