"""Measures the time and peak memory of whole commands. Its argument is the data folder."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TAILFIT = "target/release/tailfit"
GIGABYTE = 10**9
# The peer only parses the file, and keeps nothing.
PARSE_LINES = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def measure(label: str, command: list[str]) -> str:
    """Prints a row for the command, and returns its output."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    print(f"| {label} | {time.perf_counter() - started:.2f} s | {usage.ru_maxrss / 1024:.0f} MB |")
    return output


def write_traces(source: Path, target: Path, size: int) -> int:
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


def main() -> None:
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    traces = data / "traces/boutique.otlp.jsonl.gz"
    subprocess.run(["cargo", "build", "--quiet", "--release"], check=True)
    print("| Command | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        plan = [TAILFIT, "plan", str(traces), "--usage", str(data / "usage/boutique.csv")]
        plan += ["--manifests", str(data / "manifests/boutique.yaml"), "--rps", "300"]
        plan += ["--slo", "p95=300ms", "--cache-dir", folder, "--json"]
        measure("`plan` on Boutique, training its model", plan)
        solve_ms = json.loads(measure("The same with the model cached", plan))["solve_ms"]

        large = Path(folder) / "large.jsonl"
        command = [TAILFIT, "graph", str(large), "--json"]
        write_traces(traces, large, GIGABYTE // 10)
        measure("`graph` on 100 MB of OTLP JSON Lines", command)
        count = write_traces(traces, large, GIGABYTE)
        os.sync()
        graph = json.loads(measure("The same on 1 GB", command))
        measure("Python's `json` on that file", [sys.executable, "-c", PARSE_LINES, str(large)])
    if graph["traces"] != count:
        raise SystemExit(f"counted {graph['traces']} traces of {count}")
    print(f"\nsolve_ms: {solve_ms:.1f}. The large file has {count} traces, {graph['spans']} spans.")


if __name__ == "__main__":
    main()
