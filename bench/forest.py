"""A random forest on the real samples of Boutique, with each run left out of training in turn.

It is the rival of `tailfit-bench real` that needs scikit-learn, and has that library's defaults.
"""

import csv
import math
import statistics
from pathlib import Path

from sklearn.ensemble import RandomForestRegressor

SAMPLES = Path(__file__).absolute().parents[2] / "shared/data/samples"


def read(name: str) -> list[dict[str, str]]:
    with (SAMPLES / f"boutique-{name}.csv").open() as file:
        return list(csv.DictReader(file))


def features(rows: list[dict[str, str]]) -> list[list[float]]:
    return [[float(value) for column, value in row.items() if ":" in column] for row in rows]


def log_latencies(rows: list[dict[str, str]]) -> list[float]:
    return [math.log(float(row["latency_ms"])) for row in rows]


def mean_log_error(rows: list[dict[str, str]], run: str) -> float:
    training, test = ([it for it in rows if (it["run"] == run) == held] for held in (False, True))
    forest = RandomForestRegressor(random_state=0).fit(features(training), log_latencies(training))
    pairs = zip(forest.predict(features(test)), log_latencies(test), strict=True)
    return float(statistics.mean(abs(predicted - measured) for predicted, measured in pairs))


def main() -> None:
    rows = read("train") + read("test")
    errors = [mean_log_error(rows, run) for run in sorted({row["run"] for row in rows})]
    cells = [f"{error:.3f}" for error in (*errors, statistics.mean(errors))]
    print(f"| Random forest | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
