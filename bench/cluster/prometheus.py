"""What a testbed's Prometheus measured."""

import json
import urllib.parse
import urllib.request
from collections.abc import Iterable


def cores_used(url: str, services: Iterable[str], seconds: int) -> dict[str, float]:
    """By the pods of each service, in the last `seconds`."""

    def of(name: str) -> float:
        series = f'container_cpu_usage_seconds_total{{pod=~"{name}-.*",container!=""}}'
        query = urllib.parse.urlencode({"query": f"sum(deriv({series}[{seconds}s]))"})
        with urllib.request.urlopen(f"{url}/api/v1/query?{query}") as reply:
            return float(json.load(reply)["data"]["result"][0]["value"][1])

    return {name: of(name) for name in services}
