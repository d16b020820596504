"""The three kinds of function in the MA-PPO paper. Usage: serve.py NAME CONCURRENCY WAIT_MS

A call waits for a free slot, does its work on an input of random size, and then waits as if for
a store. The metrics are named as OpenTelemetry's span metrics connector names them.
"""

import io
import random
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client as prometheus

WORDS = "the release was not very good but support is great and nobody hates this slow page".split()
Work = Callable[[float], object]


def sentence() -> str:
    return " ".join(random.choices(WORDS, k=14)) + "."


def sentiment() -> Work:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    scores = SentimentIntensityAnalyzer().polarity_scores
    return lambda size: [scores(sentence()) for _ in range(round(150 * size))]


def markdown() -> Work:
    from markdown import markdown as to_html

    def section() -> str:
        return f"## {sentence()}\n\n*{sentence()}* [more](/more)\n\n- {sentence()}\n- `code`\n\n"

    return lambda size: to_html("".join(section() for _ in range(round(20 * size))))


def thumbnail() -> Work:
    from PIL import Image

    photo = Image.effect_mandelbrot((2000, 1500), (-2, -1, 1, 1), 20).convert("RGB")

    def resize(size: float) -> None:
        part = (0, 0, min(2000, round(900 * size**0.5)), min(1500, round(700 * size**0.5)))
        photo.resize((320, 240), Image.Resampling.LANCZOS, part).save(io.BytesIO(), "JPEG")

    return resize


def main(name: str, concurrency: int, wait_ms: float) -> None:
    work = {it.__name__: it for it in (sentiment, markdown, thumbnail)}[name]()
    slots = threading.Semaphore(concurrency)
    labels = {"service_name": name, "span_name": "GET /", "span_kind": "SPAN_KIND_SERVER"}
    labels["status_code"] = "STATUS_CODE_UNSET"
    calls = prometheus.Counter("traces_span_metrics_calls", "Calls", labels).labels(**labels)
    buckets = [2 * 1.5**it for it in range(22)]
    durations = prometheus.Histogram(
        "traces_span_metrics_duration_milliseconds", "Durations", labels, buckets=buckets
    ).labels(**labels)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            began = time.monotonic()
            if self.path == "/":
                with slots:
                    work(random.lognormvariate(0, 0.4))
                    time.sleep(wait_ms / 1000 * random.uniform(0.5, 1.5))
                calls.inc()
                durations.observe(1000 * (time.monotonic() - began))
            body = prometheus.generate_latest() if self.path == "/metrics" else b""
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 512
    ThreadingHTTPServer(("", 8080), Handler).serve_forever()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
