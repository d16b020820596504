"""Measures the time and peak memory of whole commands. Its argument is the data folder."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

TAILFIT = "target/release/tailfit"
BOUTIQUE = "traces/boutique.otlp.jsonl.gz"
GIGABYTE = 10**9
ROUNDS = 7
# The peer only parses the file.
PARSE_LINES = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PARSE_WHOLE = "import json, sys\njson.load(open(sys.argv[1]))"


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str


def run(command: list[str]) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def print_row(label: str, runs: Sequence[Run]) -> None:
    seconds = median(it.seconds for it in runs)
    print(f"| {label} | {seconds:.2f} s | {max(it.megabytes for it in runs):.0f} MB |")


def measure(label: str, command: list[str]) -> str:
    """Prints a row for one run of the command, and returns its output."""
    only = run(command)
    print_row(label, [only])
    return only.output


def write_lines(source: Path, target: Path, size: int) -> int:
    """Repeats the traces under new ids, and returns how many there are."""
    lines = gzip.decompress(source.read_bytes()).decode().splitlines(keepends=True)
    ids = [json.loads(it)["resourceSpans"][0]["scopeSpans"][0]["spans"][0] for it in lines]
    count = 0
    with target.open("w") as file:
        while file.tell() < size:
            for line, span in zip(lines, ids, strict=True):
                count += 1
                file.write(line.replace(span["traceId"], f"{count:032x}"))
    return count


def write_download(source: Path, target: Path, size: int) -> int:
    """The same as one document, which is what Jaeger's UI downloads."""
    traces = json.loads(gzip.decompress(source.read_bytes()))["data"]
    texts = [(it["traceID"], json.dumps(it, separators=(",", ":"))) for it in traces]
    count = 0
    with target.open("w") as file:
        while file.tell() < size:
            for old_id, text in texts:
                file.write("," if count else '{"data":[')
                count += 1
                file.write(text.replace(old_id, f"{count:016x}"))
        file.write("]}")
    return count


def check_count(graph: str, count: int) -> None:
    if (counted := json.loads(graph)["traces"]) != count:
        raise SystemExit(f"counted {counted} traces of {count}")


def time_plan(data: Path, folder: str) -> str:
    plan = [TAILFIT, "plan", str(data / BOUTIQUE), "--usage", str(data / "usage/boutique.csv")]
    plan += ["--manifests", str(data / "manifests/boutique.yaml"), "--rps", "300"]
    plan += ["--slo", "p95=300ms", "--cache-dir", folder, "--json"]
    measure("`plan` on Boutique, training its model", plan)
    solve_ms = json.loads(measure("The same with the model cached", plan))["solve_ms"]
    return f"The longest solve takes {solve_ms:.1f} ms."


def time_lines(data: Path, folder: str) -> str:
    small, large = f"{folder}/small.jsonl", f"{folder}/large.jsonl"
    write_lines(data / BOUTIQUE, Path(small), GIGABYTE // 10)
    count = write_lines(data / BOUTIQUE, Path(large), GIGABYTE)
    os.sync()
    commands = [[TAILFIT, "graph", it, "--json"] for it in (small, large)]
    commands.append([sys.executable, "-c", PARSE_LINES, large])
    # In turn, since the machine's speed drifts.
    rounds = [[run(it) for it in commands] for _ in range(ROUNDS)]
    tenth, ours, peer = zip(*rounds, strict=True)
    check_count(ours[0].output, count)
    print_row("`graph` on 100 MB of OTLP JSON Lines", tenth)
    print_row(f"The same on 1 GB, which is {count:,} traces", ours)
    print_row("Python's `json` on that file", peer)
    ratios = [theirs.seconds / own.seconds for _, own, theirs in rounds]
    return f"Times faster: {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}."


def time_download(data: Path, folder: str) -> str:
    path = f"{folder}/download.json"
    count = write_download(data / "traces/hotel.jaeger.json.gz", Path(path), GIGABYTE)
    os.sync()
    graph = measure("`graph` on one Jaeger document of 1 GB", [TAILFIT, "graph", path, "--json"])
    check_count(graph, count)
    measure("Python's `json` on that file", [sys.executable, "-c", PARSE_WHOLE, path])
    return f"The document has {count:,} traces."


def main() -> None:
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    subprocess.run(["cargo", "build", "--quiet", "--release"], check=True)
    print("| Command | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        notes = [part(data, folder) for part in (time_plan, time_lines, time_download)]
    print("\n" + "\n".join(notes))


if __name__ == "__main__":
    main()
