"""The articles: FastAPI on one event loop, in front of Redis."""

import json
import os
import random
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from redis.asyncio import Redis

COUNT = 300
WORDS = [f"{a}{b}{c}" for a in "bdklmprst" for b in ("a", "el", "in", "or") for c in "mnst"]

store = Redis(host=os.environ["REDIS_SERVICE_HOST"])


def invented(number: int) -> str:
    dice = random.Random(number)
    title, text = (" ".join(dice.choices(WORDS, k=k)) for k in (6, dice.randint(150, 900)))
    return json.dumps({"number": number, "title": title, "text": text})


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await store.mset({f"article:{number}": invented(number) for number in range(COUNT)})
    yield


app = FastAPI(lifespan=lifespan)


async def fetch(numbers: list[int]) -> list[dict[str, Any]]:
    stored = await store.mget([f"article:{number % COUNT}" for number in numbers])
    articles = [json.loads(each) for each in stored]
    for each in articles:
        counts = Counter(each["text"].split())
        each |= {"words": counts.total(), "tags": [word for word, _ in counts.most_common(5)]}
    return articles


@app.get("/healthz")
async def health() -> str:
    return "ok"


@app.get("/latest")
async def latest() -> list[dict[str, Any]]:
    return await fetch(random.sample(range(COUNT), 10))


@app.post("/batch")
async def batch(numbers: list[int]) -> list[dict[str, Any]]:
    return await fetch(numbers)


@app.get("/articles/{number}")
async def article(number: int) -> dict[str, Any]:
    views = await store.incr(f"views:{number}")
    # The load asks for one address, so the count of views stands in for a reader's choice.
    return (await fetch([number + views]))[0]
