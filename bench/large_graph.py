"""Invents traces and usage for a graph in the form of Jaeger's /api/dependencies."""

import gzip
import json
import random
from collections import Counter, defaultdict, deque
from pathlib import Path
from typing import Any

TRACES = 4000
DEEPEST = 10
MOST_VISITS = 60
# The mean calls of one visit. The counts of a sample can say far more, most of all around cycles.
MOST_FAN_OUT = 4.0

Calls = dict[str, dict[str, int]]


def read_graph(path: Path, size: int) -> tuple[Calls, dict[str, int]]:
    """The calls among the `size` busiest services, and the requests that begin at each."""
    edges = json.loads(gzip.decompress(path.read_bytes()))
    busy: Counter[str] = Counter()
    for edge in edges:
        busy.update({edge["parent"]: edge["callCount"], edge["child"]: edge["callCount"]})
    calls: Calls = {name: {} for name, _ in busy.most_common(size)}
    for edge in edges:
        if edge["parent"] in calls and edge["child"] in calls and edge["parent"] != edge["child"]:
            calls[edge["parent"]][edge["child"]] = edge["callCount"]
    called = {child for children in calls.values() for child in children}
    roots = {name: sum(calls[name].values()) + 1 for name in calls if name not in called}
    # A cycle that nothing else calls needs a way in.
    while unreached := calls.keys() - paths_from(roots, calls).keys():
        roots[min(unreached)] = 1
    return calls, roots


def paths_from(roots: dict[str, int], calls: Calls) -> dict[str, list[str]]:
    paths, waiting = {root: [root] for root in roots}, deque(roots)
    while waiting:
        parent = waiting.popleft()
        for child in calls[parent]:
            if child not in paths:
                paths[child] = [*paths[parent], child]
                waiting.append(child)
    return paths


class Tracer:
    """Walks the graph at random, with each call as likely as its count says."""

    def __init__(self, calls: Calls, roots: dict[str, int]) -> None:
        self.calls, self.dice = calls, random.Random(0)
        self.cpu_ms = {name: self.dice.lognormvariate(0, 0.7) for name in calls}
        self.visits: dict[str, int] = defaultdict(int, roots)
        for children in calls.values():
            for child, count in children.items():
                self.visits[child] += count
        self.spans: list[dict[str, Any]] = []

    def callees(self, name: str) -> list[str]:
        children = self.calls[name]
        calls = min(sum(children.values()) / self.visits[name], MOST_FAN_OUT)
        count = int(calls + self.dice.random())
        return self.dice.choices(list(children), list(children.values()), k=count) if count else []

    def visit(self, path: list[str], parent: str | None, start: float, depth: int) -> float:
        """Visits the first of `path`, which calls the next. Times are in microseconds."""
        name, own = path[0], f"{len(self.spans) + 1:016x}"
        span = {"id": own, "parentId": parent, "kind": "SERVER", "name": "serve"}
        self.spans.append(span | {"localEndpoint": {"serviceName": name}, "timestamp": int(start)})
        index = len(self.spans) - 1
        end = start + 1500 * self.cpu_ms[name] * self.dice.gammavariate(2, 0.5)
        chosen = self.callees(name) if depth < DEEPEST else []
        for rest in [path[1:], *([child] for child in chosen)]:
            if rest and (rest == path[1:] or len(self.spans) < MOST_VISITS):
                end = self.visit(rest, own, end, depth + 1)
        self.spans[index]["duration"] = int(end - start) + 2
        return end + 3

    def trace(self, number: int, path: list[str]) -> list[dict[str, Any]]:
        self.spans = []
        self.visit(path, None, 1.7e15 + number * 10_007, 0)
        return [span | {"traceId": f"{number:032x}"} for span in self.spans]


def write(graph: Path, size: int, folder: Path) -> list[str]:
    """Writes files that have every service, and returns the arguments that read them."""
    calls, roots = read_graph(graph, size)
    tracer = Tracer(calls, roots)
    drawn = tracer.dice.choices(list(roots), list(roots.values()), k=TRACES)
    traces = [tracer.trace(number, [root]) for number, root in enumerate(drawn, 1)]
    seen = {span["localEndpoint"]["serviceName"] for trace in traces for span in trace}
    for name, path in reversed(paths_from(roots, calls).items()):
        if name not in seen:
            traces.append(tracer.trace(len(traces) + 1, path))
            seen.update(span["localEndpoint"]["serviceName"] for span in traces[-1])
    trace_file, usage_file = folder / f"traces-{size}.json", folder / f"usage-{size}.csv"
    trace_file.write_text(json.dumps(traces))
    rows = "".join(f"{name},{cpu:.3f}\n" for name, cpu in tracer.cpu_ms.items())
    usage_file.write_text("service,cpu_ms_per_request\n" + rows)
    return [str(trace_file), "--usage", str(usage_file)]
