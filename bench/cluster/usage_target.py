"""The rival `usage-target` on the news site: the peak use of a window over a target, in place."""

import json
import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import news
import pods

PERIOD_S = 15
LEAST_CPU = 0.05
MOST_CPU = 1.0


def size(used: float, target: float) -> news.Size:
    cpu = min(max(math.ceil(100 * used / target) / 100, LEAST_CPU), MOST_CPU)
    return news.Size(1, cpu, cpu)


def counters() -> dict[str, tuple[float, float]]:
    """By service: when the kubelet read its pod's counter, and the CPU seconds in that."""
    node = pods.get("nodes")["items"][0]["metadata"]["name"]
    stats = json.loads(pods.kubectl("get", "--raw", f"/api/v1/nodes/{node}/proxy/stats/summary"))
    found = {}
    for pod in (it for it in stats["pods"] if it["podRef"]["namespace"] == news.NAMESPACE):
        if (name := pod["podRef"]["name"].split("-")[0]) in news.SERVICES and pod["containers"]:
            cpu = pod["containers"][0]["cpu"]
            read = datetime.fromisoformat(cpu["time"]).timestamp()
            found[name] = (read, cpu["usageCoreNanoSeconds"] / 1e9)
    return found


@contextmanager
def running(window_s: int, target: float) -> Iterator[None]:
    """Each service has one pod, which holds the peak of this site."""
    ended = threading.Event()

    def control() -> None:
        uses = {name: deque[float](maxlen=window_s // PERIOD_S) for name in news.SERVICES}
        before, sizes = counters(), dict[str, news.Size]()
        while not ended.wait(PERIOD_S):
            now = counters()
            for name in now.keys() & before.keys():
                seconds, used = (a - b for a, b in zip(now[name], before[name], strict=True))
                if seconds > 0 and used >= 0:
                    uses[name].append(used / seconds)
            wanted = {name: size(max(own), target) for name, own in uses.items() if own}
            news.ask_resize({name: it for name, it in wanted.items() if sizes.get(name) != it})
            before, sizes = now, wanted

    thread = threading.Thread(target=control)
    thread.start()
    try:
        yield
        if not thread.is_alive():
            raise SystemExit("usage-target stopped before the load did")
    finally:
        ended.set()
        thread.join()
