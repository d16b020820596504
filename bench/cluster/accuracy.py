"""The twin and the latency model against real pods, on allocations that neither was fitted to."""

import csv
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any

import allocations
import prometheus
import recording
import self_check
import shop
from plot import Point, plot
from store import FOLDER, kept, undisturbed

CASES = 30
SECONDS = 20
WARM_UP = 3
# What a request that failed counts as, in milliseconds.
TIME_OUT = 10_000.0
# Samples are drawn around an objective, so it takes two to reach from ample to starved.
OBJECTIVES = ("p95=400ms", "p95=80ms")
KERNEL = ["--kernel-hz", "250"]
# For each objective. Live ones are taken before the cases and again after, as the machine drifts.
TWIN_SAMPLES = 200
LIVE_SAMPLES = 25
REQUESTS = ["--request", "/books=GET /books/7", "--request", "/checkout=POST /checkout"]


def measured() -> list[dict[str, Any]]:
    cases = allocations.draw(recording.ordinary() / "usage.csv", CASES, "unseen")
    return [measure(index, *case) for index, case in enumerate(cases)]


def measure(index: int, rate: int, services: list[shop.Pods]) -> dict[str, Any]:
    def take() -> dict[str, Any]:
        shop.apply(services)
        # The first call after a change sometimes gets no answer, and the generator then gives up.
        with suppress(RuntimeError):
            shop.load([1], 1, seed=0)
        result = undisturbed(lambda: shop.load([rate], SECONDS, 1000 + index, WARM_UP)[0])
        names = [it["name"] for it in services]
        used = prometheus.cores_used(shop.url("prometheus"), names, SECONDS)
        return result | {"services": services, "used": used}

    case: dict[str, Any] = kept(f"case-{index}", take)
    return case | {"p95": case["latency_ms"]["p95"] or TIME_OUT}


def sample(objective: str, count: int, path: Path, *flags: object) -> Path:
    asked = ["--rps", 64, "--slo", objective, "--count", count, "--save", path]
    shop.tailfit("sample", *recording.files(recording.ordinary()), *asked, *flags)
    return path


def live_samples(turn: int) -> list[Path]:
    live = ["--live", "--yes", "--namespace", "shop", "--target", shop.url("storefront")]
    live += [*REQUESTS, "--measure-for", "8s", "--warm-up", "2s"]
    paths = []
    for index, objective in enumerate(OBJECTIVES):
        seed = turn * len(OBJECTIVES) + index
        path = FOLDER / f"live-{seed}.csv"
        if not path.exists() or path.with_suffix(".csv.journal").exists():
            shop.apply(None)
            sample(objective, LIVE_SAMPLES, path, *live, "--seed", seed)
        paths.append(path)
    return paths


def joined(parts: list[Path], name: str) -> Path:
    """One table of all the rows in `parts`, which have the same columns."""
    tables = [part.read_text().splitlines(keepends=True) for part in parts]
    path = FOLDER / name
    path.write_text("".join([tables[0][0], *(row for table in tables for row in table[1:])]))
    return path


def simulate(folder: Path, rate: int, services: list[shop.Pods], *flags: object) -> Any:
    plan = shop.write_plan(FOLDER / "simulated.json", services)
    case = ["--allocation", plan, "--rps", rate]
    return shop.tailfit("simulate", *recording.files(folder), *case, *flags)


def costs(case: dict[str, Any], simulation: Any) -> dict[str, float]:
    """The columns that say what a call cost in this case."""
    with (recording.ordinary() / "usage.csv").open() as file:
        idle = {row["service"]: float(row["idle_cpu"] or 0) for row in csv.DictReader(file)}

    def cost(service: Any) -> float:
        working = case["used"][service["name"]] - idle[service["name"]] * service["replicas"]
        return float(max(0, 1000 * working / service["rps"]))

    return {f"{it['name']}:cpu_ms_per_request": cost(it) for it in simulation["services"]}


def write_samples(cases: list[dict[str, Any]], simulations: list[Any], has_costs: bool) -> Path:
    path = FOLDER / f"cases{'-with-costs' * has_costs}.csv"
    rows = [
        {"latency_ms": case["p95"], "percentile": 95}
        | {
            f"{service['name']}:{column}": service[column]
            for service in simulation["services"]
            for column in ("rps", "replicas", "cpu")
        }
        | (costs(case, simulation) if has_costs else {})
        for case, simulation in zip(cases, simulations, strict=True)
    ]
    with path.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def print_drift(model: Path) -> None:
    """Shows how the machine changes from one campaign of live samples to the next."""
    ratios = []
    for path in sorted(FOLDER.glob("live-?.csv")):
        with path.open() as file:
            measured = [float(row["latency_ms"]) for row in csv.DictReader(file)]
        predicted = shop.tailfit("model", "eval", model, path)["predictions_ms"]
        ratios.append(statistics.median(a / b for a, b in zip(measured, predicted, strict=True)))
    print(f"\nMeasured over predicted, by campaign: {', '.join(f'{it:.2f}' for it in ratios)}")


def models(cases: Path, with_costs: Path, live: Path) -> dict[str, list[float]]:
    folder, base, model = recording.ordinary(), FOLDER / "base", FOLDER / "model"
    parts = [
        sample(objective, TWIN_SAMPLES, FOLDER / f"twin-{seed}.csv", "--seed", seed)
        for seed, objective in enumerate(OBJECTIVES)
    ]
    simulated = joined(parts, "twin.csv")
    traces = ["--traces", folder / "traces.jsonl", *recording.measurements(folder)]
    predictions = {}
    for method in ("queueing-gnn", "graf"):
        shop.tailfit("model", "train", simulated, *traces, "--method", method, "--save", base)
        if method == "queueing-gnn":
            print_drift(base)
        shop.tailfit("model", "train", live, *traces, "--from", base, "--save", model)
        for name, file in ((f"{method}, on twin samples", base), (f"{method}, fine-tuned", model)):
            predictions[name] = shop.tailfit("model", "eval", file, cases)["predictions_ms"]
            told = shop.tailfit("model", "eval", file, with_costs)
            predictions[f"{name}, given each case's CPU per call"] = told["predictions_ms"]
    return predictions


def twin(cases: list[dict[str, Any]], folder: Path, *flags: object) -> list[float]:
    simulations = [simulate(folder, it["rps"], it["services"], *flags) for it in cases]
    return [it["latency_ms"]["p95"] for it in simulations]


def errors(predicted: list[float], truth: list[float]) -> str:
    signed = [guess / real - 1 for guess, real in zip(predicted, truth, strict=True)]
    sizes = [abs(error) for error in signed]
    cells = [f"{statistics.median(sizes):.1%}", f"{statistics.mean(sizes):.1%}"]
    return " | ".join([*cells, str(sum(error < -0.2 for error in signed))])


def report(picture: Path) -> None:
    before = live_samples(turn=0)
    cases = measured()
    live = joined(before + live_samples(turn=1), "live.csv")
    truth = [case["p95"] for case in cases]
    print(f"{len(cases)} cases, with a measured p95 from {min(truth):.0f} to {max(truth):.0f} ms.")
    print(f"Taken again for stolen time: {sum(bool(it['disturbed']) for it in cases)}.\n")
    columns = "Median error | Mean error | Cases over 20% too low"
    print(f"| Recording | Stolen | {columns} | {columns}, with `{' '.join(KERNEL)}` |")
    for folder in recording.every():
        cells = [errors(twin(cases, folder, *flags), truth) for flags in ([], KERNEL)]
        print(f"| {folder.name} | {recording.stolen(folder):.1%} | {' | '.join(cells)} |")

    plan = ["plan", *recording.files(recording.ordinary()), "--slo", "p95=150ms"]
    at = plan.index("--traffic") + 1
    plan[at] = self_check.with_default_buckets(Path(plan[at]))
    print(f"\nThe check with the usage as measured, halved, doubled: {self_check.verdicts(plan)}")

    simulations = [simulate(recording.ordinary(), it["rps"], it["services"]) for it in cases]
    plain, with_costs = (write_samples(cases, simulations, it) for it in (False, True))
    predictions = models(plain, with_costs, live)
    print(f"\n| Model | {columns} |")
    for name, predicted in predictions.items():
        print(f"| {name} | {errors(predicted, truth)} |")
    predictions["twin"] = [it["latency_ms"]["p95"] for it in simulations]
    shown = {"Twin": "twin", "Fine-tuned model": "queueing-gnn, fine-tuned"}
    series = {label: list(map(Point, truth, predictions[name])) for label, name in shown.items()}
    picture.write_text(plot(series))
