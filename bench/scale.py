"""Times plans and replays of large graphs and long workloads. Its argument is the data folder."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import large_graph
from resources import TAILFIT, measure

SIZES = (100, 1000, 1238)
OBJECTIVE = ["--slo", "p95=400ms"]


def write_week(path: Path) -> Path:
    """A daily wave, which is lower at the weekend."""
    rows = []
    for minute in range(7 * 1440):
        wave = 0.6 - 0.4 * math.cos(math.tau * minute / 1440)
        rows.append(f"{60 * minute},{wave * (0.7 if minute >= 5 * 1440 else 1):.4f}\n")
    path.write_text("time_s,rps\n" + "".join(rows))
    return path


def replay(label: str, arguments: list[str]) -> str:
    result = json.loads(measure(label, [TAILFIT, "replay", *arguments]))
    scores = [
        f"{it['name']} {it['mean_cpu']:.1f} cores and {it['attainment']:.1%}"
        for it in result["controllers"]
    ]
    played = f"{len(result['windows'])} window(s) at {result['load_scale']:.0%} of the load"
    return f"{label}: {', '.join(scores)}; {played}."


def main() -> None:
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    graph, diurnal = data / "graphs/large.dependencies.json.gz", str(data / "workloads/diurnal.csv")
    subprocess.run(["cargo", "build", "--quiet", "--release"], check=True)
    print("| Command | Time | Peak memory |\n|---|---|---|")
    notes = []
    with tempfile.TemporaryDirectory() as name:
        folder, common = Path(name), ["--cache-dir", name, "--json"]
        boutique = [str(data / "traces/boutique.otlp.jsonl.gz"), "--slo", "p95=300ms", *common]
        boutique += ["--usage", str(data / "usage/boutique.csv"), "--workload", diurnal]
        boutique += ["--manifests", str(data / "manifests/boutique.yaml"), "--peak-rps", "400"]
        replay("`replay` of an hour of Boutique, training its model", boutique)
        replay("The same with the model cached", boutique)

        for size in SIZES:
            files = [*large_graph.write(graph, size, folder), *OBJECTIVE, *common]
            command = [TAILFIT, "plan", *files, "--rps", "1000"]
            plan = json.loads(measure(f"`plan` of {size} services", command))
            notes.append(f"{len(plan['services'])} services: solve_ms is {plan['solve_ms']:.0f}.")
        hour = ["--workload", diurnal, "--peak-rps", "1000"]
        notes.append(replay(f"`replay` of an hour of {SIZES[-1]} services", files + hour))

        files = [*large_graph.write(graph, 60, folder), *OBJECTIVE, *common]
        week = ["--workload", str(write_week(folder / "week.csv")), "--peak-rps", "5000"]
        notes.append(replay("`replay` of a week of 60 services, up to 5,000 req/s", files + week))
    print("\n" + "\n".join(notes))


if __name__ == "__main__":
    main()
