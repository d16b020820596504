"""Checks which crates may use which, as docs/architecture.md describes."""

import json
import subprocess
import sys
from typing import Any

MAY_USE: dict[str, set[str]] = {
    "core": set(),
    "learn": set(),
    "inputs": {"core"},
    "traces": {"core"},
    "twin": {"core"},
    "report": {"core"},
    "sizing": {"core"},
    "sources": {"core", "inputs"},
    "services": {"core", "traces", "twin", "learn"},
    "replay": {"core", "traces", "twin", "learn", "services", "sizing"},
    "functions": {"core", "learn"},
    "failures": {"core", "learn"},
    "k8s": {"core", "inputs", "sources"},
    "pipeline": {
        "core",
        "inputs",
        "traces",
        "services",
        "sizing",
        "replay",
        "failures",
        "report",
        "sources",
        "k8s",
    },
    "operator": {
        "core",
        "inputs",
        "traces",
        "services",
        "functions",
        "failures",
        "sources",
        "k8s",
        "pipeline",
    },
}
MAY_USE_ANY = {"tailfit", "bench", "testbed"}
MAY_REACH_OUT = {"sources", "k8s", "pipeline", "operator"}
# The inner crates must stay deterministic, so none of these may be among their dependencies.
OUTSIDE_WORLD = {"tokio", "reqwest", "hyper", "axum", "kube", "indicatif", "chrono"}
CLOCKS = r"\b(Instant|SystemTime)\b|std::net"


def short(name: str) -> str:
    return name.removeprefix("tailfit-")


def faults(package: dict[str, Any]) -> list[str]:
    name = short(package["name"])
    if name in MAY_USE_ANY:
        return []
    if name not in MAY_USE:
        return [f"{name} has no entry in MAY_USE"]
    used = [it for it in package["dependencies"] if it["kind"] != "dev"]
    barred = set() if name in MAY_REACH_OUT else OUTSIDE_WORLD
    found = [
        f"{name} may not use {it['name']}"
        for it in used
        if it["name"] in barred or ("path" in it and short(it["name"]) not in MAY_USE[name])
    ]
    if name in MAY_REACH_OUT:
        return found
    search = ["grep", "--recursive", "--line-number", "-E", CLOCKS, f"crates/{name}/src"]
    lines = subprocess.run(search, capture_output=True, text=True, check=False).stdout.splitlines()
    return found + [f"{name} may not use a clock or the network: {line}" for line in lines]


def main() -> int:
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    found = [fault for package in packages for fault in faults(package)]
    print("\n".join(found) or f"{len(packages)} crates keep to their layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
