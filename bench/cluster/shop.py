"""The testbed's shop, as benchmarks and checks drive it."""

import json
import subprocess
import tempfile
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

PORTS = {"storefront": 8080, "prometheus": 9090, "jaeger": 16686}


class Pods(TypedDict):
    name: str
    replicas: int
    cpu: float


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        raise RuntimeError(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def tailfit(*arguments: object, statuses: tuple[int, ...] = (0,)) -> Any:
    return json.loads(run("tailfit", *arguments, "--json", statuses=statuses))


@cache
def url(service: str) -> str:
    query = "--output=jsonpath={.spec.clusterIP}"
    address = run("kubectl", "--namespace=shop", "get", "service", service, query)
    return f"http://{address}:{PORTS[service]}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def live_input(since: str, until: str) -> list[str]:
    metrics = ["--prometheus", url("prometheus"), "--namespace", "shop"]
    return [url("jaeger"), *metrics, "--since", since, "--until", until]


def write_plan(path: Path, services: list[Pods]) -> Path:
    path.write_text(json.dumps({"services": services}))
    return path


def apply(services: list[Pods] | None) -> None:
    """With no pods, as the shop was deployed."""
    with tempfile.TemporaryDirectory() as folder:
        plan = [write_plan(Path(folder, "plan.json"), services)] if services else []
        run("tailfit-testbed", "apply", *plan)


def load(rates: list[int], seconds: int, seed: int, warm_up: int = 0) -> list[Any]:
    flags = ["--rps", ",".join(map(str, rates)), "--seconds", seconds, "--warm-up", warm_up]
    lines = run("tailfit-testbed", "load", url("storefront"), *flags, "--seed", seed)
    return [json.loads(line) for line in lines.splitlines()]


def windows_met(stages: list[Any], key: str, limit_ms: float) -> list[bool]:
    """`stages` are what `load` returned, and `key` names a list of windows in each."""
    return [it is not None and it <= limit_ms for stage in stages for it in stage[key]]


def settling_s(stages: list[Any], limit_ms: float) -> int | None:
    """From the start of `stages` to the first minute in which every 10 s window is met."""
    windows = windows_met(stages, "each_10s_p95_ms", limit_ms)
    calm = (at for at in range(len(windows) - 5) if all(windows[at : at + 6]))
    return next((10 * at for at in calm), None)
