"""The twin against what the news site's clients measure, on allocations drawn without its help."""

import csv
import random
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import news
import news_recordings
import shop
from store import FOLDER, kept, undisturbed

SECONDS = 25
WARM_UP = 3
# A new pod gets load for this long before it is measured.
NEW_POD_S = 30
RATES = (14, 32)
# The share of its limit that the busiest service uses.
BUSIEST = (0.25, 0.8)
SMALLEST_LIMIT = 0.1
# Requests are kept small, so that every allocation fits the node.
REQUEST = 0.1
TIME_OUT_MS = 10_000.0


@dataclass(frozen=True)
class Group:
    """Cases that differ only in their load and their limits, so that the pods can stay."""

    count: int
    workers: int
    web_replicas: int = 1
    has_limits: bool = True


TUNING = [Group(5, workers=4), Group(4, workers=1)]
UNSEEN = [
    Group(8, workers=4),
    Group(4, workers=4, web_replicas=2),
    Group(5, workers=1, web_replicas=2),
    Group(6, workers=1),
    Group(4, workers=1, has_limits=False),
    Group(3, workers=4, has_limits=False),
]


def draw(group: Group, recording: Path, dice: random.Random, level: float) -> tuple[int, news.Site]:
    with (recording / "metrics/usage.csv").open() as file:
        rows = {row["service"]: row for row in csv.DictReader(file)}
    rate, busiest = dice.randint(*RATES), dice.choice(news.SERVICES)
    sizes = {}
    for name in news.SERVICES:
        row, replicas = rows[name], group.web_replicas if name == "web" else 1
        calls = rate * float(row["rps"]) / float(rows["web"]["rps"]) / replicas
        used = calls * float(row["cpu_ms_per_request"]) / 1000 + float(row["idle_cpu"] or 0)
        busy = level if name == busiest else level * dice.uniform(0.3, 1.0)
        limit = min(1.0, max(SMALLEST_LIMIT, round(used / busy, 3)))
        sizes[name] = news.Size(replicas, REQUEST, limit if group.has_limits else None)
    return rate, news.Site(group.workers, sizes)


def measured(name: str, groups: list[Group], recording: Path, mix: str) -> list[dict[str, Any]]:
    dice, cases = random.Random(name), list[dict[str, Any]]()
    for group in groups:
        span = BUSIEST[1] - BUSIEST[0]
        levels = [BUSIEST[0] + span * step / (group.count - 1) for step in range(group.count)]
        # So that neither drift nor warming up can pass for an effect of the allocation.
        dice.shuffle(levels)
        deployed: list[Group] = []
        for level in levels:
            rate, site = draw(group, recording, dice, level)
            case = Case(f"news-{name}-{len(cases)}", 1000 + len(cases), mix, rate, site)
            cases.append(case.measure(group, deployed))
    return cases


@dataclass(frozen=True)
class Case:
    name: str
    seed: int
    mix: str
    rate: int
    site: news.Site

    def measure(self, group: Group, deployed: list[Group]) -> dict[str, Any]:
        def load() -> Any:
            return news.load(self.mix, [self.rate], SECONDS, self.seed, WARM_UP)[0]

        def take() -> dict[str, Any]:
            if not deployed:
                deploy(group)
                deployed.append(group)
            news.resize(self.site.sizes)
            return undisturbed(load) | {"site": asdict(self.site)}

        case: dict[str, Any] = kept(self.name, take)
        return case | {"p95": case["latency_ms"]["p95"] or TIME_OUT_MS}


def deploy(group: Group) -> None:
    site = news.guessed(group.workers)
    if not group.has_limits:
        site = site.sized(**{name: news.Size(1, REQUEST, None) for name in news.SERVICES})
    web = site.sizes["web"]
    news.deploy(site.sized(web=news.Size(group.web_replicas, web.request, web.limit)))
    if news.youngest_age() < NEW_POD_S:
        news.load("evening", [25], NEW_POD_S, seed=0)


def predicted(recording: Path, case: dict[str, Any]) -> float:
    sizes = {name: news.Size(**size) for name, size in case["site"]["sizes"].items()}
    manifests = FOLDER / "news-simulated.json"
    manifests.write_text(news.manifests(news.Site(case["site"]["workers"], sizes)))
    flags = ["--allocation", manifests, "--rps", case["rps"]]
    return float(shop.tailfit("simulate", *news.files(recording), *flags)["latency_ms"]["p95"])


def print_errors(name: str, recording: Path, cases: list[dict[str, Any]]) -> None:
    errors = [predicted(recording, case) / case["p95"] - 1 for case in cases]
    truth, sizes = [case["p95"] for case in cases], [abs(error) for error in errors]
    cells = [f"{len(cases)}", f"{min(truth):.0f} to {max(truth):.0f} ms"]
    cells += [f"{statistics.median(sizes):.1%}", f"{statistics.mean(sizes):.1%}"]
    print(f"| {name} | {' | '.join(cells)} | {sum(error < -0.3 for error in errors)} |")


def report() -> None:
    with news.brought_up():
        young = news_recordings.young()
        warm, evening = news_recordings.warm(), news_recordings.evening()
        tuning = measured("tuning", TUNING, young, "daytime")
        unseen = measured("unseen", UNSEEN, evening, "evening")
    print("| Cases | Count | Measured p95 | Median error | Mean error | Over 30% too low |")
    print_errors("Used in tuning", warm, tuning)
    print_errors("Unseen", evening, unseen)
