"""The twin and the latency model against real pods, on allocations that neither was fitted to."""

import csv
import statistics
from pathlib import Path
from typing import Any

import allocations
import recording
import shop
from plot import Point, plot
from store import FOLDER, kept, undisturbed

CASES = 30
SECONDS = 25
WARM_UP = 3
# What a request that failed counts as, in milliseconds.
TIME_OUT = 10_000.0
SAMPLING = ["--rps", "64", "--slo", "p95=400ms"]
KERNEL = ["--kernel-hz", "250"]
LIVE_SAMPLES = 20
REQUESTS = ["--request", "/books=GET /books/7", "--request", "/checkout=POST /checkout"]


def measured() -> list[dict[str, Any]]:
    cases = allocations.draw(recording.ordinary() / "usage.csv", CASES, "test")
    return [measure(index, *case) for index, case in enumerate(cases)]


def measure(index: int, rate: int, services: list[shop.Pods]) -> dict[str, Any]:
    def take() -> dict[str, Any]:
        shop.apply(services)
        result = undisturbed(lambda: shop.load([rate], SECONDS, 1000 + index, WARM_UP)[0])
        return result | {"services": services}

    case: dict[str, Any] = kept(f"case-{index}", take)
    return case | {"p95": case["latency_ms"]["p95"] or TIME_OUT}


def live_samples() -> Path:
    path = FOLDER / "live.csv"
    if not path.exists() or path.with_suffix(".csv.journal").exists():
        shop.apply(None)
        live = ["--live", "--yes", "--namespace", "shop", "--target", shop.url("storefront")]
        live += [*REQUESTS, "--measure-for", "20s", "--warm-up", "3s"]
        files = recording.files(recording.ordinary())
        shop.tailfit("sample", *files, *SAMPLING, *live, "--count", LIVE_SAMPLES, "--save", path)
    return path


def simulate(folder: Path, rate: int, services: list[shop.Pods], *flags: object) -> Any:
    plan = shop.write_plan(FOLDER / "simulated.json", services)
    case = ["--allocation", plan, "--rps", rate]
    return shop.tailfit("simulate", *recording.files(folder), *case, *flags)


def write_samples(cases: list[dict[str, Any]], simulations: list[Any]) -> Path:
    path = FOLDER / "cases.csv"
    rows = [
        {"latency_ms": case["p95"], "percentile": 95}
        | {
            f"{service['name']}:{column}": service[column]
            for service in simulation["services"]
            for column in ("rps", "replicas", "cpu")
        }
        for case, simulation in zip(cases, simulations, strict=True)
    ]
    with path.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def models(cases: Path) -> dict[str, list[float]]:
    folder = recording.ordinary()
    simulated, base, model = FOLDER / "twin.csv", FOLDER / "base", FOLDER / "model"
    shop.tailfit("sample", *recording.files(folder), *SAMPLING, "--count", 400, "--save", simulated)
    traces = ["--traces", folder / "traces.jsonl", *recording.measurements(folder)]
    predictions = {}
    for method in ("queueing-gnn", "graf"):
        shop.tailfit("model", "train", simulated, *traces, "--method", method, "--save", base)
        shop.tailfit("model", "train", live_samples(), *traces, "--from", base, "--save", model)
        for name, file in ((f"{method}, on twin samples", base), (f"{method}, fine-tuned", model)):
            predictions[name] = shop.tailfit("model", "eval", file, cases)["predictions_ms"]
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
    cases = measured()
    live_samples()
    truth = [case["p95"] for case in cases]
    print(f"{len(cases)} cases, with a measured p95 from {min(truth):.0f} to {max(truth):.0f} ms.")
    print(f"Taken again for stolen time: {sum(bool(it['disturbed']) for it in cases)}.\n")
    columns = "Median error | Mean error | Cases over 20% too low"
    print(f"| Recording | Stolen | {columns} | {columns}, with `{' '.join(KERNEL)}` |")
    for folder in recording.every():
        cells = [errors(twin(cases, folder, *flags), truth) for flags in ([], KERNEL)]
        print(f"| {folder.name} | {recording.stolen(folder):.1%} | {' | '.join(cells)} |")

    simulations = [simulate(recording.ordinary(), it["rps"], it["services"]) for it in cases]
    predictions = models(write_samples(cases, simulations))
    print(f"\n| Model | {columns} |")
    for name, predicted in predictions.items():
        print(f"| {name} | {errors(predicted, truth)} |")
    predictions["twin"] = [it["latency_ms"]["p95"] for it in simulations]
    shown = {"Twin": "twin", "Fine-tuned model": "queueing-gnn, fine-tuned"}
    series = {label: list(map(Point, truth, predictions[name])) for label, name in shown.items()}
    picture.write_text(plot(series))
