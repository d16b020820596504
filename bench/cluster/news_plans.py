"""One question planned from three recordings of the news site, and its check with wrong usage."""

from pathlib import Path

import news
import news_patches
import news_recordings
import self_check
import shop

RATE = 30
OBJECTIVE = 200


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
        asked = ["--manifests", recording / "deployed.json", "--rps", RATE]
        plan = ["plan", *news.files(recording), *asked, "--slo", f"p95={OBJECTIVE}ms"]
        print(f"| {name} | {cores} | {self_check.verdicts(plan)} |")
