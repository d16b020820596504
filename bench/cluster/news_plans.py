"""One question planned from three recordings of the news site, and its check with wrong usage."""

import csv
from pathlib import Path
from typing import Any

import news
import news_patches
import news_recordings
import shop
from store import FOLDER

RATE = 30
OBJECTIVE = 200
FACTORS = (1.0, 0.5, 2.0)
SCALED = ("cpu_ms_per_request", "idle_cpu")


def scaled_usage(recording: Path, factor: float) -> Path:
    with (recording / "metrics/usage.csv").open() as file:
        rows = list(csv.DictReader(file))
    path = FOLDER / "news-scaled.csv"
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            writer.writerow(row | {it: float(row[it]) * factor for it in SCALED if row.get(it)})
    return path


def verdict(recording: Path, factor: float) -> str:
    files = news.files(recording)
    files[files.index("--usage") + 1] = scaled_usage(recording, factor)
    asked = ["--manifests", recording / "deployed.json", "--rps", RATE]
    accuracy: Any = shop.tailfit("plan", *files, *asked, "--slo", f"p95={OBJECTIVE}ms")["accuracy"]
    if accuracy["confirms"]:
        return "Confirms"
    if accuracy["agrees"]:
        return "Confirms nothing"
    return "Fails" if accuracy["error"] is not None else "Fails, with no latency to compare"


def report() -> None:
    with news.brought_up():
        recordings = {
            "From the pods' start": news_recordings.young(),
            "Warm": news_recordings.warm(),
            "With a rollout": news_recordings.with_rollout(),
        }
    print_table(recordings)


def print_table(recordings: dict[str, Path]) -> None:
    print("| Recording | Planned cores | Usage as measured | Halved | Doubled |")
    for name, recording in recordings.items():
        cores = shop.tailfit(*news_patches.plan(recording, RATE, OBJECTIVE, workers=4))["total_cpu"]
        print(f"| {name} | {cores} | {' | '.join(verdict(recording, it) for it in FACTORS)} |")
