"""Records the news site as a user would: four minutes of varied load."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import news
import shop
from store import FOLDER, kept

RATES = [10, 22, 30, 16, 26]
SECONDS = 48
WARM_UP_S = 120
ROLLOUT_AFTER_S = 70


def record(name: str, site: news.Site, mix: str, prepare: Callable[[], object]) -> Path:
    folder = FOLDER / f"news-{name}"

    def measure() -> dict[str, Any]:
        news.deploy(site)
        prepare()
        since = shop.now()
        loads = news.load(mix, RATES, SECONDS, seed=1)
        until = shop.now()
        news.save_inputs(folder, site, since, until)
        return {"since": since, "until": until, "loads": loads}

    kept(folder.name, measure)
    return folder


def restart() -> None:
    news.kubectl("rollout", "restart", *(f"deployment/{name}" for name in news.SERVICES))


def warm_up() -> None:
    """Sends load until the newest pod is warm."""
    news.load("evening", [20], max(5, round(WARM_UP_S - news.youngest_age())), seed=0)


def young() -> Path:
    """It begins as soon as the pods are ready."""

    def renew() -> None:
        if news.youngest_age() > 30:
            restart()
            news.settle()
        news.load("daytime", [10], news.SETTLE_S, seed=0)

    return record("young", news.guessed(4), "daytime", renew)


def with_rollout() -> Path:
    def prepare() -> None:
        warm_up()
        threading.Timer(ROLLOUT_AFTER_S, restart).start()

    return record("rollout", news.guessed(4), "daytime", prepare)


def warm() -> Path:
    return record("warm", news.guessed(4), "daytime", warm_up)


def evening() -> Path:
    return record("evening", news.guessed(4), "evening", warm_up)
