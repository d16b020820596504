"""Stands in for the OpenTelemetry Collector and for the metrics of ingress-nginx.

It takes OTLP over HTTP, and serves span metrics with the Collector's default buckets. It keeps the
spans for `GET /traces?since=SECONDS&until=SECONDS&share=0.25`, and for the searches of Jaeger's API
v3. nginx sends it each request's time by syslog.
"""

import base64
import json
import socketserver
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client import Counter, Histogram, disable_created_metrics, generate_latest

SPAN_BUCKETS = [2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10000, 15000]
INGRESS_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10]
ID_FIELDS = ("traceId", "spanId", "parentSpanId")
# A span arrives within this many seconds of its start.
LONGEST_EXPORT_S = 20
LABELS = ["service_name", "span_name", "span_kind", "status_code"]

disable_created_metrics()
calls = Counter("traces_span_metrics_calls", "Calls served", LABELS)
durations = Histogram(
    "traces_span_metrics_duration_milliseconds", "How long they took", LABELS, buckets=SPAN_BUCKETS
)
ingress = Histogram(
    "nginx_ingress_controller_response_duration_seconds",
    "How long the service took to answer the ingress",
    ["namespace", "ingress", "service", "status"],
    buckets=INGRESS_BUCKETS,
)
# Each is the time at which it came, and its spans.
batches: deque[tuple[float, bytes]] = deque(maxlen=20_000)
services: set[str] = set()


def from_json(body: bytes) -> Any:
    """OTLP writes ids in hexadecimal, where protobuf's own JSON has base64."""

    def with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
        ids = [key for key in ID_FIELDS if key in fields]
        return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    document = json.loads(body, object_hook=with_base64_ids)
    return json_format.ParseDict(document, ExportTraceServiceRequest())


def to_json(batch: Any) -> Any:
    def with_hexadecimal_ids(fields: dict[str, Any]) -> dict[str, Any]:
        ids = [key for key in ID_FIELDS if key in fields]
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    text = json_format.MessageToJson(batch, indent=None, use_integers_for_enums=True)
    return json.loads(text, object_hook=with_hexadecimal_ids)


def service_of(group: Any) -> str:
    attributes = group.resource.attributes
    return str(next(it.value.string_value for it in attributes if it.key == "service.name"))


def count(batch: Any) -> None:
    for group in batch.resource_spans:
        service = service_of(group)
        services.add(service)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            if span.kind == Span.SPAN_KIND_SERVER:
                status = Status.StatusCode.Name(span.status.code)
                labels = (service, span.name, "SPAN_KIND_SERVER", status)
                calls.labels(*labels).inc()
                took = span.end_time_unix_nano - span.start_time_unix_nano
                durations.labels(*labels).observe(took / 1e6)


def received(since: float, until: float) -> Any:
    """All spans that may have begun in that time. Protobuf messages in a row read as one."""
    parts = [it for at, it in list(batches) if since <= at <= until + LONGEST_EXPORT_S]
    return ExportTraceServiceRequest.FromString(b"".join(parts))


def keep(batch: Any, is_kept: Callable[[Any], bool]) -> Any:
    for scope in (scope for group in batch.resource_spans for scope in group.scope_spans):
        kept = list(filter(is_kept, scope.spans))
        del scope.spans[:]
        scope.spans.extend(kept)
    groups = [it for it in batch.resource_spans if any(scope.spans for scope in it.scope_spans)]
    return ExportTraceServiceRequest(resource_spans=groups)


def traces(since: float, until: float, share: float = 1.0) -> bytes:
    def is_kept(span: Any) -> bool:
        is_in_time = since <= span.start_time_unix_nano / 1e9 <= until
        return bool(is_in_time and span.trace_id[-1] < 256 * share)

    return bytes(keep(received(since, until), is_kept).SerializeToString())


def search(query: dict[str, str]) -> Any:
    """Whole traces that have a matching span, or `None`."""
    since, until = (
        datetime.fromisoformat(query[f"query.start_time_{end}"]).timestamp()
        for end in ("min", "max")
    )
    batch = received(since, until)
    matching = {
        span.trace_id: None
        for group in batch.resource_spans
        if service_of(group) == query["query.service_name"]
        for scope in group.scope_spans
        for span in scope.spans
        if since <= span.start_time_unix_nano / 1e9 <= until
        and query.get("query.operation_name", span.name) == span.name
    }
    wanted = set(list(matching)[-int(query["query.num_traces"]) :])
    return to_json(keep(batch, lambda span: span.trace_id in wanted)) if wanted else None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.body()
        is_json = "json" in self.headers["Content-Type"]
        batch = from_json(body) if is_json else ExportTraceServiceRequest.FromString(body)
        count(batch)
        batches.append((time.time(), batch.SerializeToString()))
        self.answer(b"")

    def body(self) -> bytes:
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        # Node's exporter sends its body in chunks.
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        match url.path:
            case "/traces":
                self.answer(traces(**{key: float(value) for key, value in query.items()}))
            case "/api/v3/services":
                self.answer(json.dumps({"services": sorted(services)}).encode())
            case "/api/v3/traces" if found := search(query):
                self.answer(json.dumps({"result": found}).encode())
            case "/metrics":
                self.answer(generate_latest())
            case _:
                self.send_error(404)

    def answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """A line for each batch would cost more CPU than the batch."""


class AccessLog(socketserver.DatagramRequestHandler):
    def handle(self) -> None:
        *_, status, seconds = self.rfile.read().decode().split()
        ingress.labels("news", "news", "web", status).observe(float(seconds))

    def finish(self) -> None:
        """Syslog expects no answer."""


if __name__ == "__main__":
    log = socketserver.UDPServer(("", 5140), AccessLog)
    threading.Thread(target=log.serve_forever, daemon=True).start()
    ThreadingHTTPServer(("", 8080), Handler).serve_forever()
