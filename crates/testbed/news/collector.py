"""Stands in for the OpenTelemetry Collector and for the metrics of ingress-nginx.

It takes OTLP over HTTP, and serves span metrics with the Collector's default buckets. It keeps the
spans for `GET /traces?since=SECONDS&until=SECONDS&share=0.25`. nginx sends it each request's time
by syslog.
"""

import base64
import json
import socketserver
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client import Counter, Histogram, disable_created_metrics, generate_latest

SPAN_BUCKETS = [2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10000, 15000]
INGRESS_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10]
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
batches: deque[bytes] = deque(maxlen=20_000)


def from_json(body: bytes) -> Any:
    """OTLP writes ids in hexadecimal, where protobuf's own JSON has base64."""

    def with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
        ids = [key for key in ("traceId", "spanId", "parentSpanId") if key in fields]
        return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}

    document = json.loads(body, object_hook=with_base64_ids)
    return json_format.ParseDict(document, ExportTraceServiceRequest())


def count(batch: Any) -> None:
    for group in batch.resource_spans:
        service = next(it.value for it in group.resource.attributes if it.key == "service.name")
        for span in (span for scope in group.scope_spans for span in scope.spans):
            if span.kind == Span.SPAN_KIND_SERVER:
                status = Status.StatusCode.Name(span.status.code)
                labels = (service.string_value, span.name, "SPAN_KIND_SERVER", status)
                calls.labels(*labels).inc()
                took = span.end_time_unix_nano - span.start_time_unix_nano
                durations.labels(*labels).observe(took / 1e6)


def traces(since: float, until: float, share: float = 1.0) -> bytes:
    """Protobuf messages that follow one another read as one message."""
    parts = []
    for batch in map(ExportTraceServiceRequest.FromString, list(batches)):
        scopes = [scope for group in batch.resource_spans for scope in group.scope_spans]
        for scope in scopes:
            kept = [
                span
                for span in scope.spans
                if since <= span.start_time_unix_nano / 1e9 <= until
                and span.trace_id[-1] < 256 * share
            ]
            del scope.spans[:]
            scope.spans.extend(kept)
        if any(scope.spans for scope in scopes):
            parts.append(batch.SerializeToString())
    return b"".join(parts)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.body()
        is_json = "json" in self.headers["Content-Type"]
        batch = from_json(body) if is_json else ExportTraceServiceRequest.FromString(body)
        count(batch)
        batches.append(batch.SerializeToString())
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
        query = {key: float(value) for key, value in parse_qsl(url.query)}
        self.answer(traces(**query) if url.path == "/traces" else generate_latest())

    def answer(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: object) -> None:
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
