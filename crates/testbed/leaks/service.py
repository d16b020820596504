"""A service that holds records in one of eight ways, and may lose some of them for good.

`bench/cluster/services.py` explains the settings. `service.js` and `Service.java` do the same.
"""

import math
import os
import random
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

PROGRAM = os.environ["PROGRAM"]
KEEP, RATE, LEAK, ONSET, WAVE = (
    float(os.environ[it]) for it in ("KEEP", "RATE", "LEAK", "ONSET", "WAVE")
)
TICK_S = 0.25
began = time.monotonic()
lost: list[Any] = []
held: deque[Any] = deque()
keyed: OrderedDict[int, Any] = OrderedDict()
serving: list[Any] = []


def age() -> float:
    return time.monotonic() - began


def is_lost() -> bool:
    return age() > ONSET and random.random() < LEAK


def record(number: int) -> Any:
    return {"id": number, "body": f"{number:8}" * 470}


def cache(number: int) -> None:
    keyed[number] = record(number)
    if len(keyed) > KEEP and not is_lost():
        keyed.popitem(last=False)


def sessions(number: int) -> None:
    if is_lost():
        lost.append(record(number))
    else:
        held.append((age() + KEEP / RATE, record(number)))
    while held and held[0][0] < age():
        held.popleft()


def batch(number: int) -> None:
    held.append(record(number))
    if len(held) >= KEEP / 3:
        lost.extend(it for it in held if is_lost())
        held.clear()


def index(number: int) -> None:
    held.append(record(number))
    if len(held) >= KEEP / 2:
        lost.extend(it for it in serving if is_lost())
        serving[:] = held
        held.clear()


def queue(number: int) -> None:
    held.append(record(number))
    if is_lost():
        lost.append(held.pop())
    is_stalled = math.sin(math.pi * age() * RATE / KEEP) > 0 and len(held) < KEEP
    for _ in range(0 if is_stalled else min(3, len(held))):
        held.popleft()


def buffers(number: int) -> None:
    (lost if is_lost() else held).append(bytearray([1 + number % 255]) * 4000)
    if len(held) > KEEP:
        held.popleft()


def labels(number: int) -> None:
    keyed.setdefault(-number if is_lost() else random.randrange(int(KEEP)), record(number))


def listeners(number: int) -> None:
    request = record(number)
    (lost if is_lost() else held).append(lambda: request["id"])
    if len(held) > KEEP / 10:
        held.popleft()


def main() -> None:
    programs = (cache, sessions, batch, index, queue, buffers, labels, listeners)
    handle: Callable[[int], None] = {it.__name__: it for it in programs}[PROGRAM]
    handled, due = 0, 0.0
    while True:
        due += RATE * TICK_S * (1 + WAVE * math.sin(age() / 7))
        while handled < due:
            handled += 1
            handle(handled)
        time.sleep(TICK_S)


if __name__ == "__main__":
    main()
